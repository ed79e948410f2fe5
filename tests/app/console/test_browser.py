"""The console, a report file and /docs in a real Chromium."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import svmcore
from svmserve.cli import main
from svmserve.client import Client
from tests.servers import serve

KEY, PREFIX = "admin-key", "/svm"
MARKUP, QUOTES = "<img src=x onerror=alert(1)>", 'it\'s $(touch ran) `touch ran` "x"'
PHONE = {"width": 375, "height": 700}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    """Behind a path prefix, with the shipped model and one whose every text is markup or shell syntax."""
    folder = tmp_path_factory.mktemp("console")
    shutil.copytree(Path(__file__).parents[3] / "models" / "iris", folder / "models" / "iris")
    with serve(folder, admin_key=KEY, api_key="scoring", root_path=PREFIX, refresh_seconds=0.01) as running:
        values = np.random.default_rng(0).normal(size=(60, 2)).tolist()
        rows = [{MARKUP: a, QUOTES: b, "kind": [MARKUP, QUOTES][b > 0]} for a, b in values]
        for C in (1, 7):
            running.upload("odd", svmcore.train(rows, [MARKUP if a > 0 else "</svg>" for a, _ in values], C=C))
        yield running


@contextmanager
def visiting(browser, url, password=KEY, **options):
    """A page that must ask no other site for anything, and whose scripts must not fail."""
    with browser.new_context(http_credentials={"username": "anyone", "password": password}, **options) as context:
        page, faults = context.new_page(), []
        home = "/".join(url.split("/")[:3])
        page.on("request", lambda sent: sent.url.startswith((home, "data:")) or faults.append(sent.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.goto(url)
        yield page
        assert not faults


def test_links_lead_from_the_models_to_a_versions_pictures(browser, server):
    with visiting(browser, server.url + PREFIX + "/") as page:
        page.get_by_role("link", name="iris", exact=True).click()
        page.get_by_role("link", name="Version 1").click()
        assert page.url == f"{server.url}{PREFIX}/console/models/iris/versions/1"
        report = server.http.get("/models/iris/versions/1").json()["report"]
        expect(page.locator("#metrics")).to_contain_text(f"{report['validation']['accuracy']:.2%}")
        expect(page.locator("#boundary circle")).to_have_count(report["support_vectors"])
        for picture in ("boundary", "confusion", "tuning"):
            box = page.locator(f"#{picture}").bounding_box()
            assert box["width"] > 400 and box["height"] > 150
        expect(page.locator("#schema")).to_contain_text("petal_width")


def test_versions_stand_side_by_side(browser, server):
    with visiting(browser, f"{server.url}{PREFIX}/console/models/odd") as page:
        expect(page.locator("#versions th[scope=col]")).to_have_text(["Version 2", "Version 1 live"])
        row = page.locator("#versions tr", has=page.get_by_role("rowheader", name="C", exact=True))
        expect(row.locator("td")).to_have_text(["7", "1"])


def test_users_text_stays_text_and_the_curl_line_runs_as_pasted(browser, server, tmp_path):
    with visiting(browser, f"{server.url}{PREFIX}/console/models/odd/versions/2") as page:
        for part in ("boundary", "classes", "schema"):
            expect(page.locator(f"#{part}")).to_contain_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)
        line = page.locator("#curl").inner_text()
    assert KEY not in line
    env = {"PATH": os.environ["PATH"], "SVMSERVE_API_KEY": "scoring"}
    answer = json.loads(subprocess.run(line, shell=True, cwd=tmp_path, env=env, capture_output=True, check=True).stdout)
    assert answer in [{"model": "odd", "version": 2, "predictions": [label]} for label in (MARKUP, "</svg>")]
    assert not list(tmp_path.iterdir())


def test_only_the_admin_key_opens_the_console(browser, server):
    with visiting(browser, server.url + PREFIX + "/", password="scoring") as page:
        assert page.reload().status == 401
        assert "iris" not in page.content()


def test_a_jobs_progress_and_then_its_version_appear_with_no_click(browser, server):
    random = np.random.default_rng(0)
    noise = random.normal(size=(20_000, 20)), random.integers(2, size=20_000)
    with visiting(browser, server.url + PREFIX + "/") as page, Client(server.url, KEY) as client:
        slow = client.submit("slow", *noise, tune=True)
        expect(page.locator("#jobs progress")).to_be_visible()
        expect(page.locator("#jobs")).to_contain_text(re.compile(r"\d+% tune"))
        client.cancel(slow.id)
        expect(page.locator("#jobs")).to_contain_text("cancelled")
        client.train("quick", [[1], [5]], ["no", "yes"])
        expect(page.locator(".card", has_text="quick")).to_contain_text("live")


def test_pages_fit_a_phone(browser, server):
    for path in ("/", "/console/models/odd", "/console/models/iris/versions/live"):
        with visiting(browser, server.url + PREFIX + path, viewport=PHONE) as page:
            assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_missing_or_damaged_version_is_named_and_hides_nothing_else(server):
    server.upload("torn", svmcore.train([[1], [5]], ["no", "yes"]))
    next((server.folder / "models" / "torn" / "files").iterdir()).write_bytes(b"")
    overview = server.http.get("/")
    assert overview.status_code == 200
    assert "is damaged" in overview.text and "/console/models/iris" in overview.text
    assert server.http.get("/console/models/torn/versions/1").status_code == 409
    missing = server.http.get("/console/models/iris/versions/<b>")
    assert missing.status_code == 404
    assert "&lt;b&gt;" in missing.text


def test_a_report_is_the_same_page_in_one_file(browser, server, tmp_path, monkeypatch):
    monkeypatch.setenv("SVMSERVE_MODELS", str(server.folder / "models"))
    with pytest.raises(SystemExit, match="0"):
        main(["report", "--model", "iris", "--output", str(tmp_path / "iris.html")])
    with visiting(browser, f"{server.url}{PREFIX}/console/models/iris/versions/live") as page:
        served = page.locator("figure").all_inner_texts()
    with visiting(browser, (tmp_path / "iris.html").as_uri(), offline=True) as page:
        assert page.locator("figure").all_inner_texts() == served
        assert len(served) == 3
        expect(page.locator("a[href]")).to_have_count(0)


def test_the_docs_page_runs_its_example_with_no_internet(browser, server):
    with visiting(browser, server.url + PREFIX + "/docs") as page:
        page.get_by_role("button", name="Authorize").click()
        page.locator(".modal-ux input").fill("scoring")
        page.locator(".modal-ux button.authorize").click()
        page.locator(".modal-ux .btn-done").click()
        route = page.locator("#operations-Scoring-predict")
        route.locator(".opblock-summary-control").click()
        route.get_by_role("button", name="Execute").click()
        expect(route.locator(".live-responses-table")).to_contain_text(re.compile(r'"setosa",\s+"virginica"'))


def test_a_job_says_why_it_waits_and_why_it_did_not_go_live(server, tmp_path):
    body = {"instances": [[value % 7, value % 5] for value in range(40)], "targets": [0, 1] * 20}
    server.train("short", **body, max_iter=1)
    assert "did not converge" in server.http.get("/console/jobs", params={"model": "short"}).text
    with serve(tmp_path, trainer=False) as alone:
        alone.http.post("/train", params={"model": "waits"}, json=body).raise_for_status()
        assert "no training worker is alive" in alone.http.get("/").text


def test_a_running_job_leaves_the_focus_and_the_scroll_position_alone(browser, server):
    random = np.random.default_rng(0)
    with Client(server.url, KEY) as client:
        client.train("busy", [[1], [5]], ["no", "yes"])
        slow = client.submit("busy", random.normal(size=(20_000, 20)), random.integers(2, size=20_000), tune=True)
        with visiting(browser, f"{server.url}{PREFIX}/console/models/busy", viewport=PHONE) as page:
            expect(page.locator("#jobs progress")).to_be_visible()
            link, table = page.locator("#jobs a"), page.locator("#jobs .scroll")
            link.focus()
            table.evaluate("table => table.scrollLeft = 100")
            client.cancel(slow.id)
            expect(page.locator("#jobs")).to_contain_text("cancelled")
            assert table.evaluate("table => table.scrollLeft") == 100
            expect(link).to_be_focused()
            expect(page.locator("#jobs")).to_have_attribute("data-busy", "0")


@pytest.mark.parametrize("viewport", [PHONE, {"width": 1280, "height": 800}], ids=["phone", "desk"])
def test_long_names_and_numbers_stay_readable_and_in_their_places(browser, server, viewport):
    name, X = f"{viewport['width']}".ljust(64, "m"), np.random.default_rng(0).normal(size=(60, 2))
    server.upload(name, svmcore.train(1.7e9 + X, 3e9 * X[:, 0]))
    server.upload(name, svmcore.train(X, np.where(X[:, 0] > 0, "w" * 60, "no")))
    for version in (1, 2):
        with visiting(
            browser, f"{server.url}{PREFIX}/console/models/{name}/versions/{version}", viewport=viewport
        ) as page:
            assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
            assert page.locator("#schema").evaluate("table => table.offsetWidth <= table.parentNode.offsetWidth")
            assert page.locator("#boundary").evaluate("figure => figure.scrollWidth <= figure.offsetWidth")
            for chart in page.locator(".chart").all():
                frame = chart.evaluate("chart => chart.getBoundingClientRect().toJSON()")
                boxes = chart.locator("text").evaluate_all(
                    "all => all.map(one => one.getBoundingClientRect().toJSON())"
                )
                assert all(frame["left"] <= box["left"] and box["right"] <= frame["right"] for box in boxes)
                assert min(box["height"] for box in boxes) >= 8
                for a, b in combinations(boxes, 2):
                    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
                    down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
                    assert min(across, down) < 2
