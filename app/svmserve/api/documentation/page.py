"""Swagger UI from this server's own files, so the page works with no internet."""

from html import escape
from importlib.resources import files

from fastapi import FastAPI, Request
from starlette.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def serve_pages(api: FastAPI) -> None:
    for path in ("/docs", "/models/{name}/docs"):
        api.add_api_route(path, _page, include_in_schema=False)
    assets = StaticFiles(packages=[("svmserve.api.documentation", "assets"), ("fastapi_swagger", "resources")])
    api.mount("/docs/assets", assets)


async def _page(request: Request) -> HTMLResponse:
    """It holds nothing of any model, so it needs no key. Its script fetches the openapi.json that lies beside it."""
    text = files("svmserve.api.documentation").joinpath("page.html").read_text(encoding="utf-8")
    page = text.format(root=escape(request.scope.get("root_path", "")))
    return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY, "X-Frame-Options": "DENY"})
