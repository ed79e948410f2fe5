"""How the console's pages share the server."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from starlette.requests import Request

import svmcore
from svmserve.api.service import Service
from svmserve.console import routes
from svmserve.settings import Settings


def test_a_page_that_is_drawn_already_does_not_wait_while_another_is_drawn(tmp_path):
    service = Service(Settings(models=str(tmp_path), uploads=str(tmp_path / ".uploads"), refresh_seconds=0.01))
    service.registry.publish("tiny", svmcore.train([[1], [5]], ["no", "yes"]))
    request = Request({"type": "http", "path": "/", "headers": [(b"host", b"localhost")]})
    page = partial(routes.version_page, request, service, "tiny", "1")
    first = page()
    assert first.status_code == 200
    with ThreadPoolExecutor(1) as thread, routes._one_at_a_time:
        assert thread.submit(page).result(10).body == first.body
