"""The registry over HTTP: models, versions, aliases and model files."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, ValidationError
from starlette.concurrency import run_in_threadpool

from svmcore.report import Report
from svmserve.api import intake
from svmserve.api.call import CallDep
from svmserve.api.direct import SpooledResponse
from svmserve.api.examples import TRAINED
from svmserve.api.openapi import BINARY, IRREVERSIBLE, example, form_body, json_body, takes
from svmserve.api.query import FORCE, NAME, PROMOTE, ModelPath, VersionPath, check_force
from svmserve.api.scoring import FromModel
from svmserve.api.service import ServiceDep
from svmserve.api.uploads import FORM, sent_file
from svmserve.errors import Damaged, Invalid
from svmserve.records import Canary, Event, Version
from svmserve.registry import ModelState, check_name
from svmserve.scoring import bodies
from svmserve.scoring.effort import MODERATE_BYTES, size_of
from svmserve.scoring.parameters import VERSION

OCTETS = "application/octet-stream"
_BREAKING = "Set live even if that breaks its callers. The query or the body may say so."
_RISKY = "Try it even if it would break the live version's callers. The query or the body may say so."
_SHARE = "The share of the requests for live that it answers. 0 makes it a shadow: compared, and never answering."

ChangedModel = Annotated[
    str, Path(description=f"{NAME} The example needs the one from POST /train.", openapi_examples=example(TRAINED))
]
AliasPath = Annotated[str, Path(description="Setting live is promotion.", openapi_examples=example("live"))]

router = APIRouter(prefix="/models", tags=["Models"])


class ModelSummary(BaseModel):
    name: str
    versions: list[Version] = []
    aliases: dict[str, int] = {}
    canary: Canary | None = None
    error: str | None = Field(default=None, description="Why this model cannot be read.")


class ModelList(BaseModel):
    models: list[ModelSummary]


class ModelDetail(BaseModel):
    name: str
    versions: list[Version]
    aliases: dict[str, int]
    canary: Canary | None
    history: list[Event] = Field(description="Every change, oldest first.")


class InputColumn(BaseModel):
    name: str
    kind: str
    levels: list[str] | None = Field(description="A category's known values.")


class VersionDetail(Version):
    model: str
    aliases: list[str]
    columns: list[InputColumn] = Field(alias="schema", description="The input columns; none for a sparse model.")
    example: Any = Field(description="A made-up row that this version accepts.")
    options: dict[str, Any]
    report: Report


class Uploaded(FromModel):
    live: bool = Field(description="Whether the version went live.")
    warnings: list[str] = Field([], description="What held it back. Left out if there are none.")


class AliasTarget(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: StrictInt | str = Field(description=VERSION)
    force: StrictBool = Field(False, description=_BREAKING)


class CanaryTarget(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: StrictInt | str = Field(description=VERSION)
    share: StrictFloat = Field(description=_SHARE, json_schema_extra={"minimum": 0, "maximum": 1})
    force: StrictBool = Field(False, description=_RISKY)


def _summary(state: ModelState) -> ModelSummary:
    versions = list(state.versions.values())
    return ModelSummary(name=state.name, versions=versions, aliases=state.aliases, canary=state.canary)


def _detail(state: ModelState) -> ModelDetail:
    return ModelDetail(**dict(_summary(state)), history=state.history)


@router.get("")
def list_models(service: ServiceDep) -> ModelList:
    """List every model, with its versions and aliases."""
    models = []
    for name, state in service.registry.states().items():
        if isinstance(state, Damaged):
            models.append(ModelSummary(name=name, error=str(state)))
        else:
            models.append(_summary(state))
    return ModelList(models=models)


@router.get("/{name}")
def get_model(service: ServiceDep, name: ModelPath) -> ModelDetail:
    """Show a model's versions, aliases and history."""
    return _detail(service.registry.state(name))


@router.get("/{name}/versions/{version}")
def get_version(service: ServiceDep, name: ModelPath, version: VersionPath) -> VersionDetail:
    """Read a version's report. With it come its columns, an example row, its options and its data's hash."""
    state = service.registry.state(name)
    found = state.resolve(version)
    aliases = [alias for alias, number in state.aliases.items() if number == found.version]
    described = service.cache.get(name, found.version).model.describe()
    return VersionDetail(model=name, aliases=aliases, **dict(found), **described)


@router.get("/{name}/versions/{version}/file", response_class=Response, responses={200: {"content": {OCTETS: BINARY}}})
def download_version(call: CallDep, name: ModelPath, version: VersionPath) -> Response:
    """Download a version's model file. It holds training rows."""
    registry = call.service.registry
    found = registry.state(name).resolve(version)
    call.files += (file := registry.open_file(name, found),)
    disposition = f'attachment; filename="{name}-{found.version}.safetensors"'
    return SpooledResponse(file, OCTETS.encode(), (b"content-disposition", disposition.encode()))


@router.post(
    "/{name}/versions",
    status_code=201,
    response_model_exclude_defaults=True,
    openapi_extra=takes({OCTETS: BINARY, FORM: form_body(None, "A model file.")}),
)
async def upload_version(
    call: CallDep,
    response: Response,
    name: ChangedModel,
    promote: Annotated[bool, Query(description=PROMOTE)] = False,
    force: Annotated[bool, Query(description=FORCE)] = False,
    note: Annotated[str | None, Query(description="Free text to keep with it, in place of the file's own.")] = None,
) -> Uploaded:
    """Add a model file as a new version.

    It needs a file from the download above, or from `Model.save`, which is checked whole first.
    To learn from a file of data, use POST /train.
    """
    check_name(name)
    check_force(promote, force)

    content, settings = await sent_file(call), call.service.settings
    if size_of(content) <= MODERATE_BYTES:
        made = await run_in_threadpool(intake.publish, settings, name, content, promote, force, note)
    else:
        # A model is there several times over while it is checked and stored, and so is the live one.
        limit = settings.request_memory + 8 * size_of(content)
        work = intake.publish, settings, name, content, promote, force, note
        made = await call.unless_gone(call.service.large.subprocesses.run(limit, *work))
    uploaded = Uploaded(model=name, version=made.version, live=made.live, warnings=list(made.warnings))
    response.headers["Location"] = f"{call.scope.get('root_path', '')}/models/{name}/versions/{uploaded.version}"
    return uploaded


@router.put(
    "/{name}/aliases/{alias}", openapi_extra=takes({"application/json": json_body(AliasTarget, {"version": "latest"})})
)
async def set_alias(
    call: CallDep, name: ChangedModel, alias: AliasPath, force: Annotated[bool, Query(description=_BREAKING)] = False
) -> ModelDetail:
    """Promote a version, or point another alias at it.

    Callers get the version that the alias `live` points at. Once this answers, every replica serves it.
    A version that would break the live one's callers is refused with 409, unless `force` is set.
    """
    try:
        target = AliasTarget.model_validate(bodies.fields(await call.short_body()))
    except ValidationError:
        raise Invalid(
            'the body holds only a version\'s number or alias, and perhaps force: send {"version": 3}'
        ) from None
    change = call.service.registry.set_alias
    return _detail(await run_in_threadpool(change, name, alias, target.version, force=force or target.force))


@router.put(
    "/{name}/canary",
    openapi_extra=takes({"application/json": json_body(CanaryTarget, {"version": "latest", "share": 0.1})}),
)
async def set_canary(
    call: CallDep, name: ChangedModel, force: Annotated[bool, Query(description=_RISKY)] = False
) -> ModelDetail:
    """Try a version on a share of the requests for live.

    It needs a version other than the live one: train a second first.
    A caller's X-Routing-Key header keeps it on one side.
    """
    try:
        target = CanaryTarget.model_validate(bodies.fields(await call.short_body()))
    except ValidationError:
        raise Invalid(
            'the body holds only a version, a share from 0 to 1, and perhaps force: send {"version": 3, "share": 0.1}'
        ) from None
    change = call.service.registry.set_canary
    return _detail(await run_in_threadpool(change, name, target.version, target.share, force=force or target.force))


@router.post("/{name}/rollback")
def roll_back(service: ServiceDep, name: ChangedModel) -> ModelDetail:
    """Go back to the version that was live before.

    It needs an earlier live version: train a second one and promote it first. Each call steps one further back.
    While a canary answers requests, this ends the canary instead, and the live version stays.
    """
    return _detail(service.registry.rollback(name))


@router.delete("/{name}/canary")
def end_canary(service: ServiceDep, name: ChangedModel) -> ModelDetail:
    """Give all the requests back to the live version. It needs a canary, whose version stays."""
    return _detail(service.registry.end_canary(name))


@router.delete("/{name}/aliases/{alias}")
def delete_alias(service: ServiceDep, name: ChangedModel, alias: AliasPath) -> ModelDetail:
    """Remove an alias. Its version stays, but a model with no `live` answers only callers who name a version."""
    return _detail(service.registry.delete_alias(name, alias))


@router.delete("/{name}/versions/{version}", status_code=204, openapi_extra=IRREVERSIBLE)
def delete_version(service: ServiceDep, name: ChangedModel, version: VersionPath) -> None:
    """Delete a version. It needs one that is no canary and has no alias. Its number is never used again."""
    service.registry.delete_version(name, version)
    service.recorder.forget_deleted(name)


@router.delete("/{name}", status_code=204, openapi_extra=IRREVERSIBLE)
def delete_model(service: ServiceDep, name: ChangedModel) -> None:
    """Delete a model with all its versions. This cannot be undone."""
    service.registry.delete_model(name)
    service.recorder.forget_deleted(name)
