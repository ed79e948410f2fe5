"""Query parameters. An unknown one is refused: ignoring `verison=2` would answer from, or delete, the wrong thing."""

from typing import Annotated

from fastapi import Path, Query, Request

from svmserve.api.examples import SHIPPED
from svmserve.api.openapi import example
from svmserve.errors import Invalid
from svmserve.scoring.parameters import MODEL, VERSION, check_names

PROMOTE = (
    "Make the new version live, unless its fit did not converge, it is no better than its baseline, or it would "
    "break the live version's callers. Without it, only a model's first converged version goes live."
)
NAME = "The model's name."
FORCE = "With promote: make it live whatever would hold it back."

ModelQuery = Annotated[str | None, Query(description=MODEL, openapi_examples=example(SHIPPED))]
VersionQuery = Annotated[str, Query(description=VERSION)]
ModelPath = Annotated[str, Path(description=NAME, openapi_examples=example(SHIPPED))]
VersionPath = Annotated[str, Path(description=VERSION, openapi_examples=example("latest"))]
Offset = Annotated[int, Query(ge=0, description="How many to skip.")]


def check_force(promote: bool, force: bool) -> None:
    if force and not promote:
        raise Invalid("force overrules the checks on promote: set promote too, or leave force out")


async def refuse_unknown_parameters(request: Request) -> None:
    """A router's dependency."""
    declared = request.scope["route"].dependant.query_params
    lists = [field.alias for field in declared if isinstance(field.field_info.default, list)]
    check_names((name for name, _ in request.query_params.multi_items()), [field.alias for field in declared], lists)
