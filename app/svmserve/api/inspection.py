"""What a model is made of, and how it does on new labelled rows."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from svmcore.model.support import SupportVectors
from svmcore.report import Label, Metrics
from svmcore.spec import ColumnKey, TrainSpec
from svmserve.api.call import CallDep
from svmserve.api.direct import load
from svmserve.api.openapi import form_body, json_body, takes
from svmserve.api.query import ModelQuery, Offset, VersionQuery
from svmserve.api.scoring import FromModel, Row
from svmserve.api.uploads import FORM, labelled_data
from svmserve.errors import Invalid
from svmserve.records import LIVE
from svmserve.scoring.parameters import VERSION

PAGE = 1000
MAX_VERSIONS = 20

_EXAMPLE = {"instances": [[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]], "targets": ["setosa", "virginica"]}

router = APIRouter(tags=["Inspection"])


class SupportPage(SupportVectors, FromModel):
    pass


class LabelledRows(BaseModel):
    model_config = ConfigDict(extra="forbid")

    instances: list[Row] = Field(min_length=1)
    targets: list[Label | None] | None = Field(None, description="A value for each row, unless a column holds them.")
    target: ColumnKey | None = Field(None, description="The column of true values (default: the one trained on).")
    header: bool | None = Field(None, description=TrainSpec.model_fields["header"].description)


class VersionMetrics(BaseModel):
    version: int
    metrics: Metrics


class Evaluation(BaseModel):
    model: str
    results: list[VersionMetrics] = Field(description="In the order asked for.")


@router.get("/support_vectors")
async def support_vectors(
    call: CallDep,
    model: ModelQuery = None,
    version: VersionQuery = LIVE,
    offset: Offset = 0,
    limit: Annotated[int | None, Query(ge=0, description=f"The page's size (default: up to {PAGE:,}).")] = None,
) -> SupportPage:
    """A page of support vectors. All pages together are enough to rebuild /decision_function."""
    loaded = await load(call, model, version)
    vectors, total = loaded.model.machine.vectors, loaded.model.report.support_vectors
    # Each vector is given twice. A sparse matrix's size counts only the values it stores.
    numbers = 2 * vectors.size // max(total, 1) + loaded.model.machine.n_classes + 1
    most = max(1, call.service.settings.max_outputs // numbers)
    if limit is not None and min(limit, total - offset) > most:
        raise HTTPException(413, f"limit={limit} is too large a page of this model: ask for at most {most} at a time")
    page = await call.in_thread(
        call.service.scorers, loaded.model.support_vectors, offset, min(PAGE, most) if limit is None else limit
    )
    return SupportPage.model_construct(model=loaded.name, version=loaded.version, **dict(page))


@router.post(
    "/evaluate",
    openapi_extra=takes({"application/json": json_body(LabelledRows, _EXAMPLE), FORM: form_body(LabelledRows)}),
)
async def evaluate(
    call: CallDep,
    model: ModelQuery = None,
    version: Annotated[list[str], Query(max_length=MAX_VERSIONS, description=f"{VERSION} It may repeat.")] = [LIVE],  # noqa: B006
) -> Evaluation:
    """The metrics of a report's validation, for each version on the same labelled rows."""
    chosen = [await load(call, model, version[0])]
    chosen += [await load(call, chosen[0].name, other) for other in version[1:]]
    results = []
    async with labelled_data(call) as upload:
        if unknown := upload.options.keys() - {"target", "header"}:
            raise Invalid(
                f'unknown option "{min(unknown):.80}": /evaluate takes target and header, and model in the query'
            )
        spec = TrainSpec.parse(upload.options)
        for loaded in chosen:
            evaluation = partial(
                loaded.model.evaluate,
                upload.source,
                upload.targets,
                target=spec.target,
                header=spec.header,
                name=upload.name,
                limits=call.service.settings.limits(),
            )
            metrics = await call.in_thread(call.service.readers, evaluation)
            results.append(VersionMetrics(version=loaded.version, metrics=metrics))
    return Evaluation(model=chosen[0].name, results=results)
