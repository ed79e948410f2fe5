"""A browser, two servers, and a second site."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.app.console.browsing import KEY, PREFIX, REBOUND
from tests.servers import serve

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


# Playwright keeps an event loop running in this thread, which other modules' tests must not find.
@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        expect.set_options(timeout=20_000)
        rules = ["--no-proxy-server", f"--host-resolver-rules=MAP {REBOUND} 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=program, args=QUIET + rules)


@pytest.fixture(scope="session")
def elsewhere(tmp_path_factory):
    """The port of another site. Both servers list it in SVMSERVE_CORS_ORIGINS as 127.0.0.1, and not as localhost."""
    folder = tmp_path_factory.mktemp("elsewhere")
    (folder / "index.html").write_text("<!doctype html><title>Another site</title><body>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as site:
        threading.Thread(target=site.serve_forever).start()
        yield site.server_port
        site.shutdown()


def console(folder, elsewhere, **settings):
    shutil.copytree(Path(__file__).parents[3] / "models" / "iris", folder / "models" / "iris")
    with serve(folder, cors_origins=f"http://127.0.0.1:{elsewhere}", refresh_seconds=0.01, **settings) as running:
        running.home = running.url + settings.get("root_path", "")
        yield running


@pytest.fixture(scope="session")
def keyed(tmp_path_factory, elsewhere):
    """With both keys, and behind a path prefix."""
    yield from console(tmp_path_factory.mktemp("keyed"), elsewhere, admin_key=KEY, api_key="scoring", root_path=PREFIX)


@pytest.fixture(scope="session")
def keyless(tmp_path_factory, elsewhere):
    yield from console(tmp_path_factory.mktemp("keyless"), elsewhere)
