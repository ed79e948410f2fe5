"""The whole job in a real Chromium, with no terminal."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import svmcore
from svmserve.client import Client
from svmserve.console.rendering import assets
from tests.app.console.browsing import (
    DESK,
    KEY,
    MARKUP,
    PHONE,
    QUOTES,
    assert_whole,
    confirm,
    drop,
    enter,
    follow,
    press,
    run_curl,
    tab_to,
    visiting,
)

SAMPLE = Path(__file__).parents[3] / "examples" / "churn.csv"


def figures(bars):
    return dict(zip(bars.locator("li > span").all_inner_texts(), bars.locator("b").all_inner_texts(), strict=True))


@pytest.mark.parametrize(
    ("access", "viewport", "scheme"),
    [
        pytest.param("keyed", PHONE, "dark", id="keyed-phone"),
        pytest.param("keyless", DESK, "light", id="keyless-desk"),
        pytest.param("keyed", DESK, "dark", id="keyed-desk", marks=pytest.mark.slow),
        pytest.param("keyless", PHONE, "light", id="keyless-phone", marks=pytest.mark.slow),
    ],
)
def test_from_the_sample_to_a_monitored_model(browser, request, access, viewport, scheme):
    server, name = request.getfixturevalue(access), f"churn{viewport['width']}"

    def model():
        return server.http.get(f"/models/{name}").json()

    with visiting(browser, server.home + "/", viewport=viewport, color_scheme=scheme) as page:
        assert_whole(page)
        press(page, "Open the sample")
        expect(page.locator("#task")).to_contain_text("2 classes: no, yes")
        expect(page.get_by_label("Kind of customer")).to_contain_text("left out (auto)")
        with page.expect_download() as sample:
            follow(page, "Save a copy")
        page.get_by_label("Kind of calls").select_option("categorical")
        page.get_by_label("Model name").fill(name)
        page.get_by_label("Give probabilities").check()
        assert_whole(page)
        press(page, "Train the model")

        page.wait_for_url(f"{server.home}/console/models/{name}/versions/1")
        report = server.http.get(f"/models/{name}/versions/1").json()["report"]
        assert report["columns"]["calls"]["kind"] == "category"
        expect(page.locator("#metrics")).to_contain_text(f"{report['validation']['accuracy']:.2%}")
        assert figures(page.locator("#importance")) == {key: f"{one:.0%}" for key, one in report["importance"].items()}
        expect(page.locator("#thresholds tr")).to_have_count(1 + len(report["validation"]["thresholds"]))
        assert_whole(page)

        follow(page, "Try a row")
        row = {"plan": "basic", "months": 3, "bill": 25, "calls": "4"}
        for column in ("months", "bill"):
            page.get_by_label(column).fill(str(row[column]))
        for column in ("plan", "calls"):
            page.get_by_label(column).select_option(row[column])
        press(page, "Predict")
        expect(page.locator("#prediction")).to_have_text("yes")
        why = server.http.post("/explain", params={"model": name}, json=[row]).json()
        shown = {column: float(text) for column, text in figures(page.locator("#reasons")).items()}
        given = dict(zip(why["columns"], why["contributions"][0], strict=True))
        assert shown == pytest.approx({column: given[column] for column in row}, rel=1e-3)
        assert_whole(page)

        follow(page, "Score a file")
        page.set_input_files("#file", sample.value.path())
        press(page, "Score the file")
        with page.expect_download() as download:
            follow(page, "Download the CSV")
        scored = list(csv.DictReader(io.StringIO(download.value.path().read_text())))
        answer = server.http.post(
            f"/predict?model={name}", content=SAMPLE.read_bytes(), headers={"Content-Type": "text/csv"}
        )
        assert [one["prediction"] for one in scored] == answer.json()["predictions"]
        assert scored[0]["customer"] == "C1001"
        assert_whole(page)

        follow(page, name)
        follow(page, "Train a new version")
        drop(page, "april.csv", SAMPLE.read_text())
        expect(page.get_by_label("Kind of calls")).to_have_value("categorical")
        page.get_by_label("Threshold").fill("recall>=0.9")
        page.get_by_label("Note").fill("finds more")
        press(page, "Train the model")
        page.wait_for_url("**/versions/2")
        used = server.http.get(f"/models/{name}/versions/2").json()["report"]
        found = next(one for one in used["validation"]["per_class"] if one["label"] == "yes")
        expect(page.locator("#thresholds .chosen td")).to_contain_text(
            [f"{used['threshold']['probability']:.3g}, in use", f"{found['precision']:.1%}", f"{found['recall']:.1%}"]
        )

        follow(page, "Compare versions")
        differing = page.locator("#comparison tbody", has_text="Options that differ")
        expect(differing.locator("th[scope=row]")).to_have_text(["threshold"])
        press(page, "Run as canary")
        page.get_by_label("Share of requests").fill("25")
        confirm(page, "Start")
        assert [model()["canary"][key] for key in ("version", "share")] == [2, 0.25]
        expect(page.locator("#version-2")).to_contain_text("canary 25%")
        assert_whole(page)
        press(page, "Promote")
        confirm(page, "Promote")
        assert (model()["aliases"], model()["canary"]) == ({"live": 2}, None)
        press(page, "Roll back")
        confirm(page, "Roll back")
        assert model()["aliases"] == {"live": 1}

        server.http.post(f"/predict?model={name}", json=[row | {"bill": 900}] * 600).raise_for_status()
        follow(page, "Monitor")
        bill = page.locator("#drift details", has_text="bill")
        expect(bill).to_contain_text("drifted")
        expect(bill).to_contain_text("out of range")
        page.locator("#drift summary").last.click()
        assert_whole(page)


def test_the_sample_that_ships_is_the_one_of_the_manual():
    assert assets()["churn.csv"] == SAMPLE.read_bytes()


def test_users_text_stays_text_and_each_curl_line_runs_as_pasted(browser, keyed, tmp_path):
    text = io.StringIO()
    rows = [[f"=A{n}", n % 3, n % 10, MARKUP if n % 10 < 5 else "=1+1"] for n in range(60)]
    target = "@<ki\x1b[201~\tn\x7fd"
    csv.writer(text).writerows([["id", QUOTES, MARKUP, target], *rows])
    (file := tmp_path / f"{QUOTES}\x0f.csv").write_text(text.getvalue())
    with visiting(browser, keyed.home + "/console/train?model=odd") as page:
        page.set_input_files("#file", file)
        page.get_by_role("combobox", name="Target").select_option(target)
        page.get_by_label(f"Kind of {QUOTES}").select_option("categorical")
        expect(page.locator("#columns")).to_contain_text(MARKUP)
        expect(page.locator("#train")).not_to_have_attribute("aria-busy", "true")
        job = json.loads(run_curl(page, tmp_path))
        report = keyed.http.get(f"/jobs/{job['id']}?wait=120").json()["report"]
        assert (report["target"], report["columns"][QUOTES]["kind"]) == (target, "category")

        page.goto(keyed.home + "/console/models/odd/versions/live")
        for part in ("importance", "classes", "schema"):
            expect(page.locator(f"#{part}")).to_contain_text(MARKUP)
        assert json.loads(run_curl(page, tmp_path, SVMSERVE_API_KEY="scoring"))["model"] == "odd"
        expect(page.locator("img")).to_have_count(0)

        follow(page, "Try a row")
        page.get_by_label(MARKUP).fill("1")
        press(page, "Predict")
        expect(page.locator("#prediction")).to_have_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)
        assert json.loads(run_curl(page, tmp_path))["predictions"] == [MARKUP]

        follow(page, "Score a file")
        page.set_input_files("#file", file)
        page.get_by_label("id", exact=True).check()
        press(page, "Score the file")
        with page.expect_download() as download:
            follow(page, "Download the CSV")
        content = download.value.path().read_text()
        assert content.splitlines()[6] == "'=A5,'=1+1,"
        expect(page.locator("#first-rows tr").nth(1).locator("td")).to_have_text(["'=A0", MARKUP, ""])
        run_curl(page, tmp_path)
        assert next(tmp_path.glob("*-odd-1.csv")).read_text() == content


def test_a_model_is_trained_after_a_failure_and_tried_by_keyboard_alone(browser, keyless, tmp_path):
    # The rarer class comes first in order, so its reasons are the scores' with their signs turned.
    rows = "".join(f"{n % 20},{'ab'[n % 2]},{'gone' if n % 20 < 4 else 'stays'}\n" for n in range(80))
    (file := tmp_path / "keys.csv").write_text("months,plan,outcome\n" + rows)

    def choose_the_file():
        tab_to(page, page.locator("#file"))
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Space")
        chooser.value.set_files(file)
        expect(page.locator("#columns li")).to_have_count(3)

    def fill(selector, text):
        tab_to(page, page.locator(selector))
        page.keyboard.type(text)

    with visiting(browser, keyless.home + "/") as page:
        # Playwright starts to intercept choosers a moment after their first listener, and a key press does not wait.
        page.on("filechooser", lambda _: None)
        choose_the_file()
        fill("#target", "outcome")
        fill("[name=type]", "A class, by")
        fill("[name=note]", "typed")
        enter(page, "Train the model")
        expect(page.locator("#job")).to_contain_text("nu=0.5 is infeasible")

        enter(page, "Train again", "link")
        page.wait_for_url("**/console/train?*")
        choose_the_file()
        expect(page.locator("[name=type]")).to_have_value("nu_svc")
        fill("[name=type]", "Told")
        enter(page, "Train the model")
        page.wait_for_url("**/keys/versions/1")
        expect(page.locator("#heading")).to_contain_text(re.compile("for outcome.*typed", re.DOTALL))

        enter(page, "Try a row", "link")
        page.wait_for_url("**/try")
        fill("input[data-cell]", "1\n")
        expect(page.locator("#prediction")).to_have_text("gone")
        expect(page.locator("#meaning")).to_contain_text("to the right speaks for gone")
        assert float(figures(page.locator("#reasons"))["months"]) > 0


def test_a_regressor_gives_its_intervals_and_a_files_bad_rows_keep_their_places(browser, keyless):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = svmcore.train([{"a": a, "b": b} for a, b in X], 100 * X[:, 0] + X[:, 1], kernel="linear")
    keyless.upload("amounts", model)
    with visiting(browser, keyless.home + "/console/models/amounts/versions/1/try") as page:
        page.get_by_label("a", exact=True).fill("1.5")
        page.keyboard.press("Tab")
        page.keyboard.type("-2\n")
        expect(page.locator("#interval")).to_be_visible()
        ends = re.match(r"From (\S+) to (\S+):", page.locator("#interval").inner_text()).groups()
        assert list(map(float, ends)) == pytest.approx(model.predict_interval([[1.5, -2]], 0.9)[0], rel=1e-3)
        page.keyboard.type("x\n")
        expect(page.locator("#row .fault")).to_contain_text('expected a number, got "-2x"')

        follow(page, "Score a file")
        drop(page, "new.csv", 'id,a,b\n"one, ""1""",1.5,-2\ntwo,ten,0\nthree,1\nfour,0,0\n')
        page.get_by_label("id", exact=True).check()
        press(page, "Score the file")
        expect(page.locator("#scored-warnings")).to_contain_text("Lines 3, 4: set aside")
        expect(page.locator("#first-rows tr")).to_have_count(5)
        first, second = (page.locator("#first-rows tr").nth(n).locator("td").all_inner_texts() for n in (1, 2))
        assert (first[0], first[2:], second) == ('one, "1"', list(ends), ["two", "", "", ""])
        page.get_by_label("Reasons").check()
        expect(page.locator("#download")).to_be_hidden()


def test_a_job_is_watched_and_cancelled_and_keeps_the_focus_meanwhile(browser, keyless):
    random = np.random.default_rng(0)
    with visiting(browser, keyless.home + "/") as page, Client(keyless.url, KEY) as client:
        job = client.submit("slow", random.normal(size=(20_000, 20)), random.integers(2, size=20_000), tune=True)
        try:
            cancel = page.get_by_role("button", name="Cancel", exact=True)
            cancel.focus()
            expect(page.locator("#jobs progress")).to_be_visible()
            with page.expect_response(keyless.home + "/"):
                pass
            expect(cancel).to_be_focused()
            page.keyboard.press("Enter")
            confirm(page, "Cancel the job")
            expect(page.locator("#jobs li", has_text="slow")).to_contain_text("cancelled")
        finally:
            client.cancel(job.id)


def test_what_cannot_be_undone_or_breaks_callers_asks_first(browser, keyless, tmp_path):
    for labels in (["no", "yes"], ["no", "yes"], ["off", "on"]):
        keyless.upload("asked", svmcore.train([[1], [5]], labels))

    def model():
        return keyless.http.get("/models/asked").json()

    with visiting(browser, keyless.home + "/console/models/asked") as page:
        dialog = page.get_by_role("dialog")
        press(page.locator("#version-2"), "Delete")
        expect(dialog).to_contain_text("cannot be undone")
        page.keyboard.press("Enter")
        expect(dialog).to_be_hidden()
        assert len(model()["versions"]) == 3
        press(page.locator("#version-2"), "Delete")
        confirm(page, "Delete the version")
        expect(page.locator("#version-2")).to_have_count(0)

        press(page.locator("#version-3"), "Promote")
        press(dialog, "Promote")
        expect(dialog.locator(".fault")).to_contain_text("force")
        assert model()["aliases"] == {"live": 1}
        page.get_by_label("Do it anyway").check()
        assert json.loads(run_curl(dialog, tmp_path))["aliases"] == {"live": 3}
        page.keyboard.press("Escape")

        press(page, "Delete this model")
        press(dialog, "Delete the model")
        page.wait_for_url(keyless.home + "/")
        assert model()["status"] == 404


def test_a_misread_file_is_put_right_and_versions_are_measured_on_new_rows(browser, keyless):
    with visiting(browser, keyless.home + "/") as page:
        drop(page, "empty.csv", "")
        expect(page.locator("#reading-fault")).to_contain_text("file is empty")
        drop(page, "Années (2).csv", "2020,2021\n1,5\n2,7\n")
        expect(page.get_by_label("Model name")).to_have_value("Annees-2")
        expect(page.locator("#columns b")).to_have_text(["column 0", "column 1"])
        page.locator("[name=header]").select_option("true")
        expect(page.locator("#columns b")).to_have_text(["2020", "2021"])

        page.goto(keyless.home + "/console/models/iris")
        head = "sepal_length,sepal_width,petal_length,petal_width,species\n"
        # The first file is replaced while the server still has it.
        held = []
        page.route("**/evaluate?*", lambda route: held.append(route), times=1)
        with page.expect_request("**/evaluate?*"):
            drop(page, "old.csv", head + "5.1,3.5,1.4,0.2,setosa\n")
        drop(page, "new.csv", head + "5.1,3.5,1.4,0.2,setosa\n" * 3 + "5.1,3.5,1.4,0.2,virginica\n")
        held[0].continue_()
        expect(page.locator("#evaluated tr", has_text=re.compile("^Accuracy"))).to_contain_text("75.00%")
