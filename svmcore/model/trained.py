"""A trained model: an encoder, a machine and the account of both. Every interface scores through `Model.score`."""

import os
import warnings
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats
from svmcore.data import DEFAULT_LIMITS, Encoder, Limits
from svmcore.errors import InputError, ModelFileError
from svmcore.model import file as modelfile
from svmcore.model.evaluation import evaluate
from svmcore.model.support import SupportVectors, support_page
from svmcore.prediction import Machine
from svmcore.report import Label, Metrics, Report
from svmcore.spec import TrainSpec

Output = Literal["predict", "decision_function", "predict_proba"]
Shape = Literal["ovr", "ovo"]


@dataclass(slots=True)
class Scored:
    """The answers for some rows. The arrays hold a guess for the rows in `empty`; the lists hold None."""

    predicted: NDArray[Any] | None
    """Class codes, numbers, or -1 and 1; None for decision_function."""
    values: Floats | None
    """Scores or probabilities; None for predict."""
    classes: list[Label] | None
    warnings: tuple[str, ...]
    empty: tuple[int, ...]

    def predictions(self) -> list[Any]:
        """Each row's label, in the type it was trained with, or its number."""
        assert self.predicted is not None
        answers, classes = self.predicted.tolist(), self.classes
        if classes is not None:
            answers = [classes[code] for code in answers]
        return self._blanked(answers)

    def numbers(self) -> list[Any]:
        """Each row's score, or its list of scores or probabilities."""
        assert self.values is not None
        return self._blanked(self.values.tolist())

    def _blanked(self, answers: list[Any]) -> list[Any]:
        for row in self.empty:
            answers[row] = None
        return answers


class Model:
    """`rows` is anything that `train` reads: a file, an array, a sparse matrix, a frame or a list of JSON rows."""

    def __init__(self, spec: TrainSpec, report: Report, encoder: Encoder, machine: Machine) -> None:
        self.spec, self.report, self.encoder, self.machine = spec, report, encoder, machine
        self.classes = report.classes
        # Other libraries label by the margin even where they have probabilities, and an import keeps that rule.
        by_margin = machine.certificate is None and self.has_probabilities
        self.labeller = replace(machine, platt=None) if by_margin else machine

    def __repr__(self) -> str:
        report = self.report
        return f"<Model {report.type}, {report.parameters.kernel}, {report.support_vectors} support vectors>"

    def score(self, rows: Any, output: Output = "predict", shape: Shape = "ovr") -> Scored:
        encoded = self.encoder.encode(rows)
        X, notes, empty = encoded.X, encoded.warnings, encoded.empty
        if output == "predict":
            return Scored(self.labeller.predict(X), None, self.classes, notes, empty)
        if output == "decision_function":
            if shape not in ("ovr", "ovo"):
                raise InputError(f"shape={shape!r}: use ovr or ovo")
            return Scored(None, self.machine.decision(X, shape), self.classes, notes, empty)
        if output != "predict_proba":
            raise InputError(f"output={output!r}: use predict, decision_function or predict_proba")
        if not self.has_probabilities:
            raise InputError("this model has no probabilities: train a classifier with probability=true")
        probabilities, codes = self.machine.probabilities(X)
        return Scored(codes, probabilities, self.classes, notes, empty)

    def predict(self, rows: Any) -> NDArray[Any]:
        """Labels, numbers, or -1 for an anomaly. A row with no value at all gets None as a label, else NaN."""
        scored = self._score_aloud(rows, "predict")
        assert scored.predicted is not None
        if self.classes is None:
            return _blanked(scored.predicted, scored.empty)
        if scored.empty:
            return np.array(scored.predictions(), object)
        return np.array(self.classes, object if isinstance(self.classes[0], str) else None).take(scored.predicted)

    def decision_function(self, rows: Any, shape: Shape = "ovr") -> Floats:
        """One score a row; with more than two classes, one for each class (ovr) or each of `pairs` (ovo)."""
        scored = self._score_aloud(rows, "decision_function", shape)
        return _blanked(scored.values, scored.empty)

    def predict_proba(self, rows: Any) -> Floats:
        scored = self._score_aloud(rows, "predict_proba")
        return _blanked(scored.values, scored.empty)

    def _score_aloud(self, rows: Any, output: Output, shape: Shape = "ovr") -> Scored:
        scored = self.score(rows, output, shape)
        for text in scored.warnings:
            warnings.warn(text, stacklevel=3)
        return scored

    def evaluate(
        self,
        source: Any,
        y: Any = None,
        *,
        target: str | int | None = None,
        header: bool | None = None,
        name: str | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> Metrics:
        """The metrics of `report.validation` on labelled rows. `target` defaults to the column trained on."""
        return evaluate(self, source, y, target, header, name, limits)

    def support_vectors(self, offset: int = 0, limit: int | None = None) -> SupportVectors:
        return support_page(self, offset, limit)

    @property
    def has_probabilities(self) -> bool:
        return self.machine.platt is not None

    @property
    def pairs(self) -> list[tuple[Label, Label]]:
        """The classes that each `ovo` score sets against each other."""
        return list(combinations(self.classes or (), 2))

    def width(self, output: Output, shape: Shape = "ovr") -> int:
        """How many values one row's answer holds."""
        k = self.machine.n_classes
        if output == "predict" or k == 0 or (k == 2 and output == "decision_function"):
            return 1
        return k * (k - 1) // 2 if output == "decision_function" and shape == "ovo" else k

    def example(self) -> Any:
        """A JSON row that this model accepts. It is made up, so it gives away no training row."""
        return self.encoder.example()

    def describe(self) -> dict[str, Any]:
        """As JSON: the input `schema`, an `example` row, the `options` and the `report`."""
        return {
            "schema": [
                {"name": column.name, "kind": column.kind, "levels": list(column.levels)}
                for column in self.encoder.schema
            ],
            "example": self.example(),
            "options": self.spec.model_dump(mode="json"),
            "report": self.report.model_dump(mode="json"),
        }

    @property
    def nbytes(self) -> int:
        return int(self.machine.nbytes + self.encoder.nbytes)

    def to_bytes(self) -> bytes:
        document = {"options": self.spec.model_dump(mode="json"), "report": self.report.model_dump(mode="json")}
        arrays: modelfile.Arrays = {}
        for name, (meta, own) in {"encoder": self.encoder.to_parts(), "machine": self.machine.to_parts()}.items():
            document[name] = meta
            arrays |= {f"{name}.{key}": array for key, array in own.items()}
        return modelfile.pack(document, arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Model":
        """The model in a file's content, checked whole before any compiled code sees it."""
        document, arrays = modelfile.unpack(content)

        def parts(name: str) -> tuple[Any, modelfile.Arrays]:
            prefix = name + "."
            return document[name], {
                key[len(prefix) :]: array for key, array in arrays.items() if key.startswith(prefix)
            }

        try:
            spec, report = TrainSpec.parse(dict(document["options"])), Report.model_validate(document["report"])
            encoder, machine = Encoder.from_parts(*parts("encoder")), Machine.from_parts(*parts("machine"))
        except ModelFileError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise ModelFileError(f"the model file's description is not valid: {error!s:.300}") from None
        classes = report.classes or []
        agreements = {
            "the SVM type": report.type == machine.type,
            "the number of features": report.n_features == encoder.n_features == machine.n_features,
            "probabilities": spec.probability == (machine.platt is not None),
            "the support vectors": report.support_vectors == len(machine.support),
            "the classes": len(set(classes)) == len(classes) == machine.n_classes and report.classes != [],
            "the labels' type": len(set(map(type, classes))) <= 1,
        }
        for subject, holds in agreements.items():
            if not holds:
                raise ModelFileError(f"the parts of the model file disagree about {subject}: save the model again")
        return cls(spec, report, encoder, machine)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. A failure leaves whatever was at `path` as it was."""
        modelfile.write_whole(Path(path), self.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_bytes, (self.to_bytes(),)


def load(path: str | os.PathLike[str]) -> Model:
    try:
        return Model.from_bytes(Path(path).read_bytes())
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None


def _blanked(values: NDArray[Any] | None, empty: tuple[int, ...]) -> NDArray[Any]:
    assert values is not None
    if empty:
        values = values.astype(np.float64)
        values[list(empty)] = np.nan
    return values
