"""`svmserve canary`: trying a version on part of the traffic."""

from typing import Annotated

from typer import BadParameter, Option

from svmserve.cli.places import Name, Url, place
from svmserve.cli.versions import serving


def canary(
    model: Name,
    version: Annotated[
        str | None, Option("--version", "-v", metavar="VERSION", help="The version to try (default: the canary).")
    ] = None,
    share: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of the requests for live that it answers, from 0 (a shadow) to 1."),
    ] = None,
    end: Annotated[bool, Option("--end", help="Give all the requests back to the live version.")] = False,
    force: Annotated[bool, Option("--force", help="Even if it would break the live version's callers.")] = False,
    url: Url = None,
) -> None:
    """Try a version on a share of the requests, or as a shadow. With no share, show the canary."""
    if end and (version is not None or share is not None or force):
        raise BadParameter("--end takes no --version, --share or --force")
    if share is None and (version is not None or force):
        raise BadParameter("say how many of the requests it answers: --share 0.1, or --share 0 for a shadow")
    with place(url) as where:
        if end:
            info = where.end_canary(model)
        elif share is None:
            info = where.model(model)
        else:
            if version is None:
                if (running := where.model(model).canary) is None:
                    raise BadParameter(f"{model} has no canary yet: name one with --version")
                version = str(running.version)
            info = where.canary(model, version, share, force=force)
    print(serving(info))
