"""The console's pages and a report file in a real Chromium: whole, true and up to date."""

import json
import signal
from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect

import svmcore
from svmserve.cli import main
from tests.app.console.browsing import DESK, KEY, PHONE, assert_whole, follow, run_curl, visiting
from tests.servers import serve

X = np.random.default_rng(0).normal(size=(60, 2))


def test_only_the_admin_key_opens_the_console(browser, keyed):
    with visiting(browser, keyed.home + "/", password="scoring") as page:
        assert page.reload().status == 401
        expect(page.locator("main")).to_contain_text("SVMSERVE_ADMIN_KEY as the password")
        expect(page.get_by_role("link", name="Sign in")).to_be_visible()
        assert "iris" not in page.content()


def test_an_open_page_follows_a_promotion_or_says_why_it_cannot(browser, keyless):
    for C in (1, 7):
        keyless.upload("moving", svmcore.train(X, X[:, 0] > 0, C=C, kernel="linear"))
    with visiting(browser, keyless.home + "/console/models/moving/versions/live", hurried=True) as page:
        expect(page.locator("h1")).to_have_text("moving version 1 live")
        keyless.process.send_signal(signal.SIGSTOP)
        try:
            expect(page.locator("#stale")).to_contain_text("the server does not answer")
        finally:
            keyless.process.send_signal(signal.SIGCONT)
        keyless.http.put("/models/moving/aliases/live", json={"version": 2}).raise_for_status()
        expect(page.locator("h1")).to_have_text("moving version 1")
        expect(page.locator("#stale")).to_be_empty()
        keyless.http.delete("/models/moving/versions/1").raise_for_status()
        expect(page.locator("#stale")).to_contain_text('has no version or alias "1"')


@pytest.mark.slow
def test_an_open_page_says_that_the_key_has_changed(browser, tmp_path):
    with serve(tmp_path, trainer=False, admin_key=KEY) as server, visiting(browser, server.url) as page:
        server.stop()
        server.env["SVMSERVE_ADMIN_KEY"] = "another"
        server.start()
        expect(page.locator("#stale")).to_contain_text("no longer takes this key")


def test_a_failed_job_three_versions_and_the_heat_map_are_whole_on_a_phone(browser, keyless):
    for weights in (None, "balanced", {"True": 3}):
        keyless.upload("three", svmcore.train(X, X[:, 0] > 0, kernel="linear", class_weight=weights))
    rows = "size,kind\n1,one_label_with_a_long_name_and_no_space\n2,one_label_with_a_long_name_and_no_space\n"
    job = keyless.http.post("/train?model=three&wait=120", files={"file": rows}, data={"target": "kind"}).json()
    with visiting(browser, keyless.home + "/console/models/three", viewport=PHONE) as page:
        expect(page.locator("#version-1 .pill", has_text="live")).to_be_in_viewport(ratio=1)
        differing = page.locator("#comparison tbody", has_text="Options that differ")
        expect(differing.locator("th, td")).to_have_text(
            ["Options that differ", "class_weight", '{"True": 3.0}', "balanced", "default"]
        )
        assert_whole(page)
        for path in ("/", "/console/models/three/history", f"/console/jobs/{job['id']}"):
            page.goto(keyless.home + path)
            expect(page.locator("main")).to_contain_text(job["error"][1:])
            assert_whole(page)
        page.goto(keyless.home + "/console/models/iris/versions/1")
        expect(page.locator("#tuning .best")).to_be_visible()
        assert_whole(page)


def test_links_lead_to_a_versions_pictures_and_its_report_file_has_the_same(browser, keyed, tmp_path, monkeypatch):
    monkeypatch.setenv("SVMSERVE_ADMIN_KEY", KEY)
    with pytest.raises(SystemExit, match="0"):
        main(["report", "--model", "iris", "--output", str(tmp_path / "iris.html"), "--url", keyed.home])
    with visiting(browser, keyed.home + "/") as page:
        follow(page, "iris")
        follow(page, "Version 1")
        page.wait_for_url(f"{keyed.home}/console/models/iris/versions/1")
        for picture in ("boundary", "confusion", "tuning"):
            box = page.locator(f"#{picture}").bounding_box()
            assert box["width"] > 400 and box["height"] > 150
        expect(page.locator("#schema")).to_contain_text("petal_width")
        served = page.locator("figure").all_inner_texts()
    with visiting(browser, (tmp_path / "iris.html").as_uri(), offline=True, java_script_enabled=False) as page:
        assert page.locator("figure").all_inner_texts() == served
        assert len(served) >= 3
        expect(page.locator("a[href], button")).to_have_count(0)
        assert json.loads(run_curl(page, tmp_path))["predictions"] == ["versicolor"]


@pytest.mark.parametrize("viewport", [PHONE, pytest.param(DESK, marks=pytest.mark.slow)], ids=["phone", "desk"])
def test_long_names_and_numbers_stay_readable_and_in_their_places(browser, keyless, viewport):
    name = f"{viewport['width']}".ljust(64, "m")
    keyless.upload(name, svmcore.train(1.7e9 + X, 3e9 * X[:, 0]))
    keyless.upload(name, svmcore.train(X, np.where(X[:, 0] > 0, "w" * 60, "no")))
    for version in (1, 2):
        with visiting(browser, f"{keyless.home}/console/models/{name}/versions/{version}", viewport=viewport) as page:
            assert_whole(page)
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
