"""Listing models, and moving and deleting their versions and aliases."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Exit, Option, confirm

from svmserve.cli.places import Force, Name, Url, Version, place, shown_url
from svmserve.cli.terminal import print_table, warn
from svmserve.errors import Invalid

if TYPE_CHECKING:
    from svmserve.records import Event
    from svmserve.results import ModelInfo, NewVersion

Alias = Annotated[str, Option("--alias", metavar="ALIAS", help="The alias, such as live or staging.")]


def models(
    model: Annotated[
        str | None, Option("--model", "-m", metavar="NAME", help="Only this one, and its history.")
    ] = None,
    url: Url = None,
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the models with their versions and aliases."""
    with place(url) as where:
        found = where.models() if model is None else [where.model(model)]
    if json:
        print(f"[{', '.join(info.model_dump_json() for info in found)}]")
        return
    warn(info.error for info in found if info.error)
    rows = (
        [
            info.name,
            str(version.version),
            ", ".join(_roles(info, version.version)) or "-",
            version.type,
            "yes" if version.converged else "no",
            f"{version.created:%Y-%m-%d %H:%M:%S}",
            f"{version.size:,}",
            version.note or "",
        ]
        for info in found
        for version in info.versions
    )
    print_table(rows, ["Model", "Version", "Aliases", "Type", "Converged", "Created (UTC)", "Bytes", "Note"])
    if model is not None:
        print()
        events = (
            [
                f"{event.time:%Y-%m-%d %H:%M:%S}",
                _change(event),
                str(event.version or "-"),
                event.alias or "-",
                event.note or "",
            ]
            for event in found[0].history
        )
        print_table(events, ["Time (UTC)", "Change", "Version", "Alias", "Note"])


def promote(model: Name, version: Version, alias: Alias = "live", force: Force = False, url: Url = None) -> None:
    """Make a version live, or point another alias at it."""
    with place(url) as where:
        _print_alias(where.promote(model, version, alias, force=force), alias)


def rollback(model: Name, url: Url = None) -> None:
    """End a canary that answers, or else go back to the version that was live before."""
    with place(url) as where:
        canary, info = where.model(model).canary, where.rollback(model)
    if canary:
        print(f"{model} version {canary.version} is no longer the canary")
    _print_alias(info, "live")


def unalias(model: Name, alias: Alias, url: Url = None) -> None:
    """Remove an alias. Its version stays."""
    with place(url) as where:
        where.delete_alias(model, alias)
    print(f"{model} no longer has the alias {alias}")


def delete(
    model: Name,
    version: Annotated[str | None, Option("--version", "-v", metavar="VERSION", help="The version to delete.")] = None,
    everything: Annotated[bool, Option("--all", help="Delete the model with all its versions.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    url: Url = None,
) -> None:
    """Delete a version that is no canary and has no alias, or a whole model."""
    if everything == (version is not None):
        raise BadParameter("say what to delete: either --version VERSION or --all")
    with place(url) as where:
        if version is not None:
            where.delete_version(model, version)
            print(f"deleted version {version} of {model}")
            return
        count = len(where.model(model).versions)
        if not yes:
            if not sys.stdin.isatty():
                raise Invalid(f"this deletes every version of {model} for good: add --yes to go ahead")
            confirm(f"Delete every version of {model} ({count} in all) for good?", abort=True, err=True)
        where.delete_model(model)
    print(f"deleted {model}")


def announce(new: "NewVersion", promote: bool, url: str | None) -> None:
    """Say what became of a version that was just trained, uploaded or imported."""
    if new.live:
        print(f"{new.model} version {new.version} is live")
    else:
        command = ["svmserve", "promote", "--model", new.model, "--version", str(new.version)]
        command += ["--url", shown] if (shown := shown_url(url)) else []
        print(f"{new.model} version {new.version} is stored but not live. To serve it: {shlex.join(command)}")
    conclude(new, promote)


def conclude(new: "NewVersion", promote: bool) -> None:
    """A version that was to go live and did not is a failure, which a script must be able to see."""
    warn(new.warnings)
    if promote and not new.live:
        raise Exit(1)


def serving(info: "ModelInfo") -> str:
    """Who answers the requests for live."""
    live, canary = info.aliases.get("live"), info.canary
    if canary is None:
        return f"{info.name} has no canary" + (f": version {live} answers every request for live" if live else "")
    if canary.share == 0:
        return f"{info.name} version {canary.version} is a shadow: version {live} answers every request for live"
    share = _percent(canary.share)
    return f"{info.name} version {canary.version} answers {share} of the requests for live, version {live} the rest"


def _roles(info: "ModelInfo", version: int) -> list[str]:
    roles = [alias for alias, number in info.aliases.items() if number == version]
    if info.canary and info.canary.version == version:
        roles.append(f"canary ({_percent(info.canary.share)})")
    return roles


def _change(event: "Event") -> str:
    return event.action if event.share is None else f"{event.action} ({_percent(event.share)})"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _print_alias(info: "ModelInfo", alias: str) -> None:
    print(f"{info.name} version {info.aliases[alias]} is {alias}")
