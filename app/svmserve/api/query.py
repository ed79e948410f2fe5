"""Query parameters. An unknown one is refused: ignoring `verison=2` would answer from, or delete, the wrong thing."""

from collections.abc import Collection, Iterable
from typing import Annotated

from fastapi import Path, Query, Request

from svmserve.api.openapi import example
from svmserve.errors import Invalid

MODEL = "The model's name. It may be left out where SVMSERVE_DEFAULT_MODEL is set or only one model exists."
VERSION = "A version's number, an alias, or latest."

ModelQuery = Annotated[str | None, Query(description=MODEL, openapi_examples=example("iris"))]
VersionQuery = Annotated[str, Query(description=VERSION)]
ModelPath = Annotated[str, Path(openapi_examples=example("iris"))]
VersionPath = Annotated[str, Path(description=VERSION, openapi_examples=example("latest"))]
Offset = Annotated[int, Query(ge=0, description="How many to skip.")]


def check_names(given: Iterable[str], known: Collection[str], repeatable: Collection[str] = ()) -> None:
    seen = set()
    for name in given:
        if name not in known:
            raise Invalid(f'unknown query parameter "{name:.80}": this route takes {", ".join(known) or "none"}')
        if name in seen and name not in repeatable:
            raise Invalid(f"the query gives {name} twice: give it once")
        seen.add(name)


async def refuse_unknown_parameters(request: Request) -> None:
    """A router's dependency."""
    declared = request.scope["route"].dependant.query_params
    lists = [field.alias for field in declared if isinstance(field.field_info.default, list)]
    check_names((name for name, _ in request.query_params.multi_items()), [field.alias for field in declared], lists)
