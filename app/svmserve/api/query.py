"""Query parameters. An unknown one is refused: ignoring `verison=2` would answer from, or delete, the wrong thing."""

from typing import Annotated

from fastapi import Path, Query, Request

from svmserve.api.openapi import example
from svmserve.scoring.parameters import MODEL, VERSION, check_names

ModelQuery = Annotated[str | None, Query(description=MODEL, openapi_examples=example("iris"))]
VersionQuery = Annotated[str, Query(description=VERSION)]
ModelPath = Annotated[str, Path(openapi_examples=example("iris"))]
VersionPath = Annotated[str, Path(description=VERSION, openapi_examples=example("latest"))]
Offset = Annotated[int, Query(ge=0, description="How many to skip.")]


async def refuse_unknown_parameters(request: Request) -> None:
    """A router's dependency."""
    declared = request.scope["route"].dependant.query_params
    lists = [field.alias for field in declared if isinstance(field.field_info.default, list)]
    check_names((name for name, _ in request.query_params.multi_items()), [field.alias for field in declared], lists)
