"""A model's support vectors, a page at a time."""

from itertools import pairwise
from typing import Any

from pydantic import BaseModel, Field

from svmcore.arrays import Matrix, is_dense
from svmcore.errors import InputError
from svmcore.params import SvmType
from svmcore.prediction import Machine
from svmcore.preprocessing import Encoder
from svmcore.report import Label, Report


class SparseRow(BaseModel):
    indices: list[int]
    values: list[float]


class SupportVectors(BaseModel):
    """With one score a row, that score is sum(dual_coef[0][i] * K(vectors[i], x)) + intercept[0] over all pages."""

    type: SvmType
    classes: list[Label] | None
    total: int
    offset: int
    indices: list[int] | None = Field(description="Rows of the training data, from 0; null if they are not known.")
    vectors: list[list[float]] | list[SparseRow] = Field(description="As the kernel sees them.")
    instances: list[Any] = Field(description="The same rows in the training data's own columns and units.")
    dual_coef: list[list[float]] = Field(description="This page's columns of scikit-learn's dual_coef_.")
    at_bound: list[bool] | None = Field(description="Whether each coefficient is at its bound; null if not known.")
    intercept: list[float]
    n_support: list[int] = Field(description="How many vectors each class has. They are grouped by class.")
    kernel: dict[str, Any]
    margin: list[float | None]
    encoder: dict[str, Any] = Field(description="How a row becomes the x that the kernel sees.")
    coef: list[list[float]] | list[SparseRow] | None = Field(description="The weights, if the kernel is linear.")


def support_page(encoder: Encoder, machine: Machine, report: Report, offset: int, limit: int | None) -> SupportVectors:
    if offset < 0 or (limit is not None and limit < 0):
        raise InputError(f"offset={offset}, limit={limit}: use whole numbers that are not negative")
    total = report.support_vectors
    page = slice(min(offset, total), total if limit is None else min(total, offset + limit))
    vectors = machine.vectors[page]
    assert machine.kernel is not None
    return SupportVectors(
        type=report.type,
        classes=report.classes,
        total=total,
        offset=offset,
        indices=None if report.source == "libsvm" else machine.support[page].tolist(),
        vectors=_json_rows(vectors),
        instances=encoder.decode(vectors),
        dual_coef=machine.dual_coef[:, page].tolist(),
        at_bound=machine.at_bound[page].tolist() if machine.certificate else None,
        intercept=machine.intercept.tolist(),
        n_support=machine.n_support.tolist(),
        kernel=machine.kernel.describe(),
        margin=report.margin,
        encoder=encoder.describe(),
        coef=None if machine.coef is None else _json_rows(machine.coef),
    )


def _json_rows(X: Matrix) -> Any:
    if is_dense(X):
        return X.tolist()
    return [SparseRow(indices=X.indices[a:b].tolist(), values=X.data[a:b].tolist()) for a, b in pairwise(X.indptr)]
