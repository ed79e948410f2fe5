"""What a model is made of, and how it does on new labelled rows."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from svmcore.dialect import ReadOptions
from svmcore.model.support import SupportVectors
from svmcore.report import Label
from svmcore.spec import ColumnKey
from svmserve.api import intake
from svmserve.api.call import CallDep
from svmserve.api.direct import SpooledResponse, load
from svmserve.api.examples import NEW_LABELS, NEW_ROWS
from svmserve.api.openapi import example, form_body, json_body, takes
from svmserve.api.query import ModelQuery, Offset, VersionQuery
from svmserve.api.scoring import FromModel, Row
from svmserve.api.uploads import FORM, labelled_data
from svmserve.monitoring.reports import VersionMetrics
from svmserve.records import LIVE
from svmserve.registry import Loaded
from svmserve.scoring.effort import MODERATE_VALUES, Effort, file_effort, json_table_effort
from svmserve.scoring.parameters import VERSION

PAGE = 1000
MAX_VERSIONS = 20

_EXAMPLE = {"instances": NEW_ROWS, "targets": NEW_LABELS}
_FILE = "Rows with their true values, such as [flowers.csv](docs/assets/flowers.csv)."

PageSize = Annotated[
    int | None, Query(ge=0, description=f"The page's size (default: up to {PAGE:,}).", openapi_examples=example(3))
]

router = APIRouter(tags=["Inspection"])


class SupportPage(SupportVectors, FromModel):
    pass


class LabelledRows(ReadOptions):
    """Rows with their true values, and how to read them."""

    instances: list[Row] = Field(min_length=1)
    targets: list[Label | None] | None = Field(None, description="A value for each row, unless a column holds them.")
    target: ColumnKey | None = Field(None, description="The column of true values (default: the one trained on).")


class Evaluation(BaseModel):
    model: str
    results: list[VersionMetrics] = Field(description="In the order asked for.")


def write_support_page(path: Path, loaded: Loaded, offset: int, count: int) -> None:
    page = loaded.model.support_vectors(offset, count)
    text = SupportPage.model_construct(model=loaded.name, version=loaded.version, **dict(page)).model_dump_json()
    with path.open("r+b") as file:
        file.write(text.encode())


@router.get("/support_vectors", response_model=SupportPage, responses={413: {"description": "The page is too large."}})
async def support_vectors(
    call: CallDep,
    model: ModelQuery = None,
    version: VersionQuery = LIVE,
    offset: Offset = 0,
    limit: PageSize = None,
) -> Response:
    """Show a page of support vectors. All pages together are enough to rebuild /decision_function."""
    loaded = await load(call, model, version)
    vectors, total = loaded.model.machine.vectors, loaded.model.report.support_vectors
    # Each vector is given twice. A sparse matrix's size counts only the values it stores.
    numbers = 2 * vectors.size // max(total, 1) + loaded.model.machine.n_classes + 1
    most = max(1, call.service.settings.max_outputs // numbers)
    if limit is not None and min(limit, total - offset) > most:
        raise HTTPException(413, f"limit={limit} is too large a page of this model: ask for at most {most} at a time")
    count = min(PAGE, most) if limit is None else limit
    effort = Effort.MODERATE if min(count, total) * numbers <= MODERATE_VALUES else Effort.HEAVY
    file = call.temporary_file()
    await call.run(effort, b"", write_support_page, Path(file.name), loaded, offset, count)
    return SpooledResponse(file)


@router.post(
    "/evaluate",
    openapi_extra=takes({"application/json": json_body(LabelledRows, _EXAMPLE), FORM: form_body(LabelledRows, _FILE)}),
)
async def evaluate(
    call: CallDep,
    model: ModelQuery = None,
    version: Annotated[list[str], Query(max_length=MAX_VERSIONS, description=f"{VERSION} It may repeat.")] = [LIVE],  # noqa: B006
) -> Evaluation:
    """Compare versions on the same labelled rows. Each gets the metrics of a report's validation."""
    chosen = [await load(call, model, version[0])]
    chosen += [await load(call, chosen[0].name, other) for other in version[1:]]
    upload, limits, results = await labelled_data(call), call.service.settings.limits(), []
    judge = json_table_effort if upload.name is None else file_effort
    for loaded in chosen:
        effort = judge(loaded.model, upload.content, 1 + loaded.model.machine.n_classes)
        metrics = await call.run(effort, upload.content, intake.evaluate, loaded, upload, limits)
        results.append(VersionMetrics(version=loaded.version, metrics=metrics))
    return Evaluation(model=chosen[0].name, results=results)
