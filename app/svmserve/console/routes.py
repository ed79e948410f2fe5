"""The console's routes. They run in threads of their own, apart from the event loop and from scoring's threads."""

import threading
from collections.abc import Callable
from functools import lru_cache

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse

from svmserve.api.service import ServiceDep
from svmserve.console import pages
from svmserve.errors import Damaged, NotFound, ServiceError
from svmserve.jobs import Jobs
from svmserve.records import LATEST, LIVE, Job, Version
from svmserve.registry import ModelState, Registry

JOBS_SHOWN = 15
VERSIONS_SHOWN = 6

router = APIRouter()

# Opening model files and drawing them take a core, and the other cores are for scoring.
_one_at_a_time = threading.Lock()


@router.get("/")
@router.get("/console")
def overview(request: Request, service: ServiceDep) -> HTMLResponse:
    def render(root: str) -> str:
        cards = [_card(service.registry, name, state) for name, state in service.registry.states().items()]
        return pages.render("overview", root=root, cards=cards, **_jobs(service.jobs, None))

    return _respond(request, render)


@router.get("/console/jobs")
def job_table(request: Request, service: ServiceDep, model: str | None = None) -> HTMLResponse:
    """The part of a page that its script fetches again and again."""
    return _respond(request, lambda root: pages.render("jobs", root=root, **_jobs(service.jobs, model)))


@router.get("/console/models/{name}")
def model_page(request: Request, service: ServiceDep, name: str, before: int | None = None) -> HTMLResponse:
    def render(root: str) -> str:
        state = service.registry.state(name)
        numbers = [number for number in reversed(state.versions) if before is None or number < before]
        shown = numbers[:VERSIONS_SHOWN]
        older = shown[-1] if len(numbers) > len(shown) else None
        # Every comparison has the live version in it.
        shown = sorted({*shown, state.aliases.get(LIVE, 0)} - {0}, reverse=True)
        columns = [_summary(service.registry, state, state.versions[number]) for number in shown]
        context = {"state": state, "columns": columns, "older": older, "newer": before is not None}
        return pages.render("model", root=root, **context, **_jobs(service.jobs, name))

    return _respond(request, render)


@router.get("/console/models/{name}/versions/{version}")
def version_page(request: Request, service: ServiceDep, name: str, version: str) -> HTMLResponse:
    def render(root: str) -> str:
        state, settings = service.registry.state(name), service.settings
        found = state.resolve(version)
        view = _view(service.registry, name, found)
        keyed = settings.auth == "on" and bool(settings.api_key or settings.admin_key)
        return pages.version_page(name, found, state.aliases, view, _origin(request), keyed, root)

    return _respond(request, render)


def _respond(request: Request, render: Callable[[str], str]) -> HTMLResponse:
    root = request.scope.get("root_path", "")
    try:
        page, status = render(root), 200
    except ServiceError as error:
        page, status = pages.render("error", root=root, error=str(error)), error.status
    headers = {"Content-Security-Policy": pages.security_policy(), "Cache-Control": "no-store"}
    return HTMLResponse(page.encode(errors="replace"), status, headers)


def _origin(request: Request) -> str:
    """This server's address as the browser knows it. It is only shown, so a proxy's word for it is enough."""
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else request.url.scheme
    host = request.headers.get("x-forwarded-host", request.url.netloc).partition(",")[0]
    return f"{scheme}://{host}{request.scope.get('root_path', '')}"


def _jobs(queue: Jobs, model: str | None) -> dict[str, list[Job] | str | None]:
    """The latest jobs, and any older one that still runs. A database that is down does not hide the models."""
    try:
        jobs = queue.list(model, None, 0, JOBS_SHOWN)
        if len(jobs) == JOBS_SHOWN:
            listed = {job.id for job in jobs}
            jobs += [job for job in queue.list(model, "running", 0, JOBS_SHOWN) if job.id not in listed]
    except ServiceError as error:
        return {"jobs": [], "jobs_error": str(error), "jobs_of": model}
    return {"jobs": jobs, "jobs_error": None, "jobs_of": model}


def _card(registry: Registry, name: str, state: ModelState | Damaged) -> pages.Card:
    if isinstance(state, Damaged):
        return pages.Card(name, error=str(state))
    return pages.Card(name, state, _summary(registry, state, state.resolve(LIVE if LIVE in state.aliases else LATEST)))


def _summary(registry: Registry, state: ModelState, version: Version) -> pages.VersionSummary:
    try:
        return pages.VersionSummary(version, _digest(registry, state.name, version))
    except (Damaged, NotFound) as error:
        return pages.VersionSummary(version, error=str(error))


# Models are read past the serving cache, so that browsing old versions never pushes a live one out of it.
@lru_cache(maxsize=4096)
def _digest(registry: Registry, name: str, version: Version) -> pages.Digest:
    with _one_at_a_time:
        return pages.Digest.of(registry.load(name, version).report)


@lru_cache(maxsize=16)
def _view(registry: Registry, name: str, version: Version) -> pages.View:
    with _one_at_a_time:
        return _drawn(registry, name, version)


# Requests that waited for the same page, as after an impatient reload, take the first one's drawing.
@lru_cache(maxsize=1)
def _drawn(registry: Registry, name: str, version: Version) -> pages.View:
    return pages.View.of(registry.load(name, version))
