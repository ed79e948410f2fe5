"""What the console's pages say, and how they share the server."""

from concurrent.futures import ThreadPoolExecutor

import svmcore
from svmserve.api.service import Service
from svmserve.console import cache
from svmserve.console.comparison import Digest
from svmserve.console.options import inherited
from svmserve.console.pages import Pictures
from svmserve.settings import Settings

TINY = {"instances": [[1], [5]], "targets": ["no", "yes"]}


def tiny():
    return svmcore.train(*TINY.values())


def test_a_page_that_is_drawn_already_does_not_wait_while_another_is_drawn(tmp_path):
    service = Service(Settings(models=str(tmp_path), refresh_seconds=0.01))
    service.registry.publish("tiny", tiny())
    asked = service, "tiny", service.registry.state("tiny").resolve(1)
    first = cache.pictures(*asked)
    with ThreadPoolExecutor(1) as thread, cache.one_at_a_time:
        assert thread.submit(cache.pictures, *asked).result(10) is first


def test_a_large_model_is_drawn_alike_and_never_opened_in_the_server(tmp_path, monkeypatch):
    service = Service(Settings(models=str(tmp_path), refresh_seconds=0.01))
    service.registry.publish("tiny", model := tiny())
    asked = service, "tiny", service.registry.state("tiny").resolve(1)
    monkeypatch.setattr(cache, "MODERATE_BYTES", 0)
    monkeypatch.setattr(svmcore.Model, "from_bytes", None)
    try:
        assert cache.pictures(*asked).boundary.caption == Pictures.of(model).boundary.caption
        assert cache.view(*asked).classes == ("no", "yes")
        assert cache.digest(*asked) == Digest.of(model)
        assert cache.options(*asked) == inherited(model)
    finally:
        service.drawing.end_idle(0)


def test_a_missing_or_damaged_version_is_named_and_hides_nothing_else(keyed):
    keyed.upload("torn", tiny())
    next((keyed.folder / "models" / "torn" / "files").iterdir()).write_bytes(b"")
    overview = keyed.http.get("/")
    assert overview.status_code == 200
    assert "is damaged" in overview.text and "/console/models/iris" in overview.text
    assert keyed.http.get("/console/models/torn/versions/1").status_code == 409
    assert keyed.http.get("/console/models/torn").status_code == 200
    missing = keyed.http.get("/console/models/iris/versions/<b>")
    assert missing.status_code == 404
    assert "&lt;b&gt;" in missing.text


def test_every_address_under_the_console_is_a_page(keyed):
    for path, status in [("/", 200), ("/models/iris/", 200), ("/nothing", 404), ("/models/iris?before=x", 422)]:
        page = keyed.http.get("/console" + path, follow_redirects=True)
        assert (page.status_code, page.headers["content-type"]) == (status, "text/html; charset=utf-8"), path


def test_a_refusal_is_a_page_only_for_a_browser_that_asks_for_one(keyless):
    cases = [("/", "text/html", "text/html"), ("/", "*/*", "problem+json"), ("/models", "text/html", "problem+json")]
    for path, accepted, given in cases:
        refusal = keyless.http.get(path, headers={"Accept": accepted, "Via": "1.1 proxy"})
        assert refusal.status_code == 403 and given in refusal.headers["content-type"]
        assert "came through a proxy" in refusal.text


def test_a_job_says_why_its_version_is_not_live_and_has_no_link_once_it_is_deleted(keyed):
    body = {"instances": [[value % 7, value % 5] for value in range(40)], "targets": [0, 1] * 20}
    job = keyed.train("short", **body, max_iter=1)
    assert "· trained" in keyed.http.get("/console/models/short/versions/1").text
    keyed.upload("short", tiny())
    assert "· added" in keyed.http.get("/console/models/short/versions/2").text
    pages = ("/console/jobs", f"/console/jobs/{job['id']}")
    for text in (keyed.http.get(path).text for path in pages):
        assert "did not converge" in text and "/short/versions/1" in text
    keyed.http.delete("/models/short/versions/1").raise_for_status()
    for text in (keyed.http.get(path).text for path in pages):
        assert "has been deleted" in text and "/short/versions/1" not in text


def test_the_history_is_whole(keyed):
    keyed.upload("busy", tiny())
    for number in range(54):
        keyed.http.put(f"/models/busy/aliases/a{number}", json={"version": 1}).raise_for_status()
    text = keyed.http.get("/console/models/busy/history").text
    assert text.count("Version 1 became") == 54 and "Version 1 was published" in text
