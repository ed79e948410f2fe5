"""Where a command does its work: on the registry itself, or through a server. And the options that say so."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from svmserve.errors import Invalid

if TYPE_CHECKING:
    from svmserve.cli.backend import Backend
    from svmserve.settings import Settings

Url = Annotated[
    str | None,
    Option("--url", metavar="URL", help="Work on this server, with the key in SVMSERVE_ADMIN_KEY or SVMSERVE_API_KEY."),
]
Name = Annotated[str, Option("--model", "-m", metavar="NAME", help="The model's name.")]
NameOrDefault = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        metavar="NAME",
        envvar="SVMSERVE_DEFAULT_MODEL",
        help="The model's name (default: the only one).",
    ),
]
Version = Annotated[str, Option("--version", "-v", metavar="VERSION", help="A number, an alias, or latest.")]
Promote = Annotated[bool, Option("--promote", help="Make the new version live. A model's first goes live by itself.")]
Force = Annotated[
    bool, Option("--force", help="Go live even if it would break callers, or is no better than its baseline.")
]
FORMATS_READ = "CSV, TSV, Parquet, JSON Lines, xlsx, ARFF, LIBSVM format or .npy."
DataFile = Annotated[Path, Argument(exists=True, dir_okay=False, help=FORMATS_READ)]


def read_settings() -> "Settings":
    from pydantic import ValidationError

    from svmserve.settings import Settings

    try:
        return Settings()
    except ValidationError as error:
        faults = (f"SVMSERVE_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
        raise Invalid("; ".join(faults).replace("Value error, ", "")) from None


def shown_url(url: str | None) -> str | None:
    """--url as it may be printed or saved."""
    if url is None:
        return None
    from svmserve.client.connection import public_url

    return public_url(url)


@contextmanager
def place(url: str | None) -> Iterator["Backend"]:
    settings = read_settings()
    if url is None:
        from svmserve.cli.offline import Offline

        with closing(Offline(settings)) as offline:
            yield offline
    else:
        from svmserve.client import Client, ServerError

        key = next(iter(settings.admin_keys or settings.api_keys), None)
        with Client(url, key, timeout=None) as client:
            try:
                yield client
            except ServerError as error:
                if error.status != HTTPStatus.UNAUTHORIZED:
                    raise
                # The server's own message asks for a header, which a command line cannot give.
                if not key:
                    remedy = "set SVMSERVE_ADMIN_KEY, or SVMSERVE_API_KEY to predict"
                    raise Invalid(f"the server refuses a caller with no key: {remedy}") from error
                variable = "SVMSERVE_ADMIN_KEY" if settings.admin_key else "SVMSERVE_API_KEY"
                raise Invalid(f"the server refused the key in {variable}: correct it") from error
