"""The console's pages. None of them changes anything: their script calls the API's own routes for that.

They run in threads of their own, apart from the event loop and from scoring's threads.
"""

import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, RedirectResponse, Response

from svmcore.errors import InputError
from svmserve.api.access import CONSOLE_HEADER, Access, AccessLevel, access_level
from svmserve.api.call import Call, CallDep
from svmserve.api.service import Service
from svmserve.console import cache, rendering
from svmserve.console.comparison import VersionSummary, side_by_side
from svmserve.errors import Conflict, Damaged, Invalid, NotFound, ServiceError
from svmserve.records import LATEST, LIVE, Job, Version
from svmserve.registry import ModelState, Registry, check_name

JOBS_SHOWN, RECENT_JOBS, ALL_JOBS = 15, 5, 100
VERSIONS_SHOWN = 5
PERIODS = {"1h": "Last hour", "24h": "Day", "7d": "Week", "30d": "Month"}

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".csv": "text/csv"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

Context = dict[str, Any]

_NEW_MODEL: Context = {"model": None, "known": False, "inherited": {}}

router = APIRouter()


@dataclass(frozen=True)
class Card:
    """A model on the first page, with its live version or else its latest."""

    name: str
    state: ModelState | None = None
    shown: VersionSummary | None = None
    error: str | None = None


@dataclass(frozen=True)
class JobList:
    """`kept` has the ids of those whose version still exists."""

    listed: list[Job]
    kept: set[str]
    error: str | None = None


@router.get("/")
@router.get("/console")
def overview(call: CallDep) -> Response:
    def context() -> Context:
        cards = [_card(call.service, name, state) for name, state in call.service.registry.states().items()]
        jobs = _jobs(call.service, None, RECENT_JOBS)
        return {"cards": cards, "jobs": jobs, "models": [card.name for card in cards]} | _NEW_MODEL

    return _page(call, "overview", context)


@router.get("/console/train")
def training_page(call: CallDep, model: str | None = None, again: str = "") -> Response:
    return _page(call, "train", lambda: _training(call.service, model or None) | {"again": bool(again)})


@router.get("/console/jobs")
def jobs_page(call: CallDep, model: str | None = None) -> Response:
    return _page(call, "jobs", lambda: {"jobs": _jobs(call.service, model, ALL_JOBS)})


@router.get("/console/jobs/{id}")
def job_page(call: CallDep, id: str, follow: str = "") -> Response:
    """With `follow`, the page goes on to the report once there is one."""

    def context() -> Context:
        job = call.service.jobs.get(id)
        return {"job": job, "kept": bool(_with_their_versions(call.service.registry, [job])), "follow": bool(follow)}

    return _page(call, "job", context)


@router.get("/console/models/{name}")
def model_page(call: CallDep, name: str, before: str = "") -> Response:
    def context(state: ModelState) -> Context:
        if not re.fullmatch(r"[0-9]{0,18}", before):
            raise Invalid(f"before={before:.80} is no version's number")
        numbers = [number for number in reversed(state.versions) if not before or number < int(before)]
        shown = numbers[:VERSIONS_SHOWN]
        older = shown[-1] if len(numbers) > len(shown) else None
        # Every comparison has the versions that callers get in it.
        columns = [
            _summary(call.service, state, state.versions[number])
            for number in sorted({*shown, *_answering(state)}, reverse=True)
        ]
        return {"columns": columns, "comparison": side_by_side(columns), "older": older, "newer": bool(before)}

    return _model_page(call, "model", name, context)


@router.get("/console/models/{name}/history")
def history_page(call: CallDep, name: str) -> Response:
    return _model_page(call, "history", name, lambda _: {"jobs": _jobs(call.service, name, JOBS_SHOWN)})


@router.get("/console/models/{name}/monitor")
def monitor_page(call: CallDep, name: str, version: str = "", since: str = "24h") -> Response:
    def context(state: ModelState) -> Context:
        asked = version or _usual(state)
        report = call.service.monitor.report(name, asked, since)
        numbers = sorted({*list(state.versions)[-VERSIONS_SHOWN:], *_answering(state), report.version}, reverse=True)
        return {"report": report, "version": asked, "since": since, "periods": PERIODS, "numbers": numbers}

    return _model_page(call, "monitor", name, context)


@router.get("/console/models/{name}/versions/{version}")
def report_page(call: CallDep, name: str, version: str) -> Response:
    return _version_page(call, "version", name, version)


@router.get("/console/models/{name}/versions/{version}/try")
def row_page(call: CallDep, name: str, version: str) -> Response:
    return _version_page(call, "try", name, version)


@router.get("/console/models/{name}/versions/{version}/score")
def scoring_page(call: CallDep, name: str, version: str) -> Response:
    return _version_page(call, "score", name, version)


@router.get("/console/assets/{digest}/{name}")
def asset(digest: str, name: str) -> Response:
    if (content := rendering.assets().get(name)) is None:
        raise NotFound(f'the console has no file "{name:.80}": reload its page')
    lasting = {"Cache-Control": "max-age=31536000, immutable"} if digest == rendering.assets_digest() else {}
    return Response(content, 200, _HEADERS | lasting, _MEDIA_TYPES.get(PurePath(name).suffix))


@router.get("/console/{rest:path}")
def other_page(call: CallDep, rest: str) -> Response:
    if call.path.endswith("/"):
        return RedirectResponse(_root(call) + quote(call.path.rstrip("/")))

    def missing() -> Context:
        raise NotFound(f"there is no page /console/{rest:.200}")

    return _page(call, "error", missing)


def refusal_page(call: Call, error: Exception) -> Response | None:
    """What a browser shows when its sign-in prompt is cancelled, or when a server with no key turns it away."""
    browsing = access_level(call.path) is AccessLevel.CONSOLE and b"text/html" in call.headers.get(b"accept", b"")
    if not (browsing and isinstance(error, HTTPException)):
        return None
    page = _page(call, "refused", lambda: {"error": error.detail, "status": error.status_code})
    page.status_code = error.status_code
    page.headers.update(error.headers or {})
    return page


def _page(call: Call, template: str, context: Callable[[], Context]) -> Response:
    nonce, refreshing = secrets.token_urlsafe(16), CONSOLE_HEADER in call.headers
    keyed = Access(call.service.settings).keyed
    render = partial(rendering.render, root=_root(call), nonce=nonce, refreshing=refreshing, keyed=keyed)
    try:
        page, status = render(template, **context()), 200
    except ServiceError as error:
        if refreshing:
            raise
        page, status = render("error", error=str(error)), error.status
    headers = _HEADERS | {"Content-Security-Policy": rendering.security_policy(nonce)}
    return HTMLResponse(page.encode(errors="replace"), status, headers)


def _model_page(call: Call, template: str, name: str, context: Callable[[ModelState], Context]) -> Response:
    def whole() -> Context:
        state, earlier = call.service.registry.state(name), None
        # While a canary answers, a rollback only ends it.
        if not (state.canary and state.canary.share):
            with suppress(Conflict):
                earlier = state.rollback_target().version
        return {"state": state, "earlier": earlier} | context(state)

    return _page(call, template, whole)


def _version_page(call: Call, template: str, name: str, version: str) -> Response:
    registry = call.service.registry
    # An alias can move while the page is open, and a number cannot.
    with suppress(ServiceError):
        if version != str(number := registry.state(name).resolve(version).version):
            tab = "" if template == "version" else f"/{template}"
            return RedirectResponse(f"{_root(call)}/console/models/{name}/versions/{number}{tab}")

    def context() -> Context:
        state = registry.state(name)
        found = state.resolve(version)
        drawn = partial(cache.pictures, call.service, name, found)
        return {"state": state, "version": found, "view": cache.view(call.service, name, found), "drawn": drawn}

    return _page(call, template, context)


def _root(call: Call) -> str:
    return str(call.scope.get("root_path", ""))


def _training(service: Service, model: str | None) -> Context:
    """The training form. For a model that exists, it starts from the options of its live version."""
    states, like, inherited = service.registry.states(), None, {}
    if model is not None:
        check_name(model)
    if isinstance(state := states.get(model or ""), ModelState):
        # An imported model has no options.
        with suppress(Damaged, InputError):
            version = state.resolve(_usual(state))
            like, inherited = version.version, cache.options(service, state.name, version)
    return {"model": model, "models": list(states), "known": model in states, "like": like, "inherited": inherited}


def _jobs(service: Service, model: str | None, most: int) -> JobList:
    """The latest jobs, and any older one that still runs. A database that is down does not hide the models."""
    try:
        jobs = service.jobs.list(model, None, 0, most)
        if len(jobs) == most:
            listed = {job.id for job in jobs}
            jobs += [job for job in service.jobs.list(model, "running", 0, JOBS_SHOWN) if job.id not in listed]
    except ServiceError as error:
        return JobList([], set(), str(error))
    return JobList(jobs, _with_their_versions(service.registry, jobs))


def _with_their_versions(registry: Registry, jobs: list[Job]) -> set[str]:
    """The ids of the jobs whose version still exists. An open page asks often, so each model's log is read once."""
    kept = set()
    for model in {job.model for job in jobs if job.version is not None}:
        made = [job for job in jobs if job.model == model and job.version is not None]
        with suppress(Damaged):  # the version's page says so
            versions = registry.recorded(model).versions
            made = [job for job in made if job.version in versions]
        kept |= {job.id for job in made}
    return kept


def _usual(state: ModelState) -> str:
    return LIVE if LIVE in state.aliases else LATEST


def _answering(state: ModelState) -> set[int]:
    return {state.aliases.get(LIVE, 0), state.canary.version if state.canary else 0} - {0}


def _card(service: Service, name: str, state: ModelState | Damaged) -> Card:
    if isinstance(state, Damaged):
        return Card(name, error=str(state))
    return Card(name, state, _summary(service, state, state.resolve(_usual(state))))


def _summary(service: Service, state: ModelState, version: Version) -> VersionSummary:
    try:
        return VersionSummary(version, cache.digest(service, state.name, version))
    except (Damaged, NotFound) as error:
        return VersionSummary(version, error=str(error))
