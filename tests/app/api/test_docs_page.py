"""/docs and a model's own page in a real Chromium, on a fresh install that has keys and a proxy's prefix."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.app.api.samples import naming_model
from tests.app.api.varied_models import LEVELS, MARKUP, NAMES, varied, wide_model
from tests.app.console.browsing import visiting
from tests.app.console.conftest import browser  # noqa: F401
from tests.servers import serve

PREFIX, FORM = "/svm", "multipart/form-data"
PHONE = {"width": 390, "height": 700}


@pytest.fixture(scope="module")
def fresh(browser, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("docs")
    shutil.copytree(Path(__file__).parents[3] / "models" / "iris", folder / "models" / "iris")
    settings = {"admin_key": "admin", "api_key": "scoring", "root_path": PREFIX, "prediction_log": folder / "log"}
    with serve(folder, refresh_seconds=0.01, **settings) as running:
        running.visit = lambda path, **options: visiting(browser, running.url + PREFIX + path, **options)
        yield running


@pytest.fixture
def docs(fresh):
    with fresh.visit("/docs") as page:
        page.get_by_role("button", name="Authorize").click()
        page.locator(".modal-ux input").fill("admin")
        page.locator(".modal-ux button.authorize").click()
        page.locator(".modal-ux .btn-done").click()
        page.set_default_timeout(8000)
        yield page


@pytest.fixture
def flowers(fresh, tmp_path):
    (path := tmp_path / "flowers.csv").write_bytes(fresh.http.get("/docs/assets/flowers.csv").content)
    return path


def toggled(page, operation):
    route = page.locator(f".opblock[id$='-{operation}']")
    route.locator(".opblock-summary-control").click()
    return route


def executed(route):
    """Press Execute. Returns the server's response once the page shows it."""
    route.locator("button.execute").wait_for()
    with route.page.expect_response(
        lambda response: response.request.resource_type == "fetch", timeout=120_000
    ) as sent:
        route.locator("button.execute").click()
    answer = route.locator(".live-responses-table .response")
    expect(answer).to_contain_text(sent.value.headers["x-request-id"])
    expect(answer.locator(".response-col_status")).to_have_text(str(sent.value.status))  # and not "Undocumented"
    return sent.value


def choose_body(route, media_type):
    route.locator(".body-param-content-type select").select_option(media_type)


def field(route, name):
    return route.locator(f"tr[data-property-name='{name}']").locator("input, select")


def expect_no_file(route):
    sent = []
    route.page.on("request", lambda request: sent.append(request.url))
    route.locator("button.execute").click()
    expect(route.get_by_role("alert")).to_have_text("Nothing was sent: choose a file first.")
    assert sent == []


def test_execute_works_on_every_route_from_top_to_bottom(fresh, docs):
    paths = fresh.http.get("/openapi.json").json()["paths"]
    operations = {operation["operationId"] for item in paths.values() for operation in item.values()}
    shown = [name.rpartition("-")[2] for name in docs.locator(".opblock").evaluate_all("all => all.map(one => one.id)")]
    assert sorted(shown) == sorted(operations)
    main_path = ["train", "get_job", "predict", "set_alias", "monitor"]
    assert [name for name in shown if name in main_path] == main_path
    downloaded = {"name": "iris.safetensors", "mimeType": "application/octet-stream"}
    downloaded["buffer"] = fresh.http.get("/models/iris/versions/1/file").content
    responses, questions = {}, []
    docs.on("dialog", lambda question: questions.append(question.message.partition(":")[0]) or question.accept())
    for operation in shown:
        route = toggled(docs, operation)
        route.locator("button.execute").wait_for()
        if operation == "set_alias":  # the guide's "train again"
            assert executed(toggled(docs, "train")).json()["version"] == 2
        if route.locator("input[type=file]").count():
            route.locator("input[type=file]").set_input_files(downloaded)
        response = responses[operation] = executed(route)
        assert response.ok, f"{operation}: {response.text()}"
        toggled(docs, operation)
    assert questions == ["Stop a job", "Delete a version", "Delete a model with all its versions"]
    assert [result["metrics"]["accuracy"] for result in responses["feedback"].json()["results"]] == [1]
    assert [event["action"] for event in fresh.http.get("/models/iris").json()["history"]] == ["publish"]


def test_the_links_in_descriptions_lead_to_routes(fresh):
    document = fresh.http.get("/openapi.json")
    operations = [operation for item in document.json()["paths"].values() for operation in item.values()]
    links = set(re.findall(r"\]\(#/(.*?)\)", document.text))
    assert links and links <= {f"{one['tags'][0]}/{one['operationId']}" for one in operations}


def parameter(route, name):
    return route.locator(f"tr[data-param-name='{name}']").locator("input, select")


def test_a_scoring_route_sends_its_options_and_the_routing_key(fresh, docs):
    fresh.upload("amounts", varied()["amounts"][0])
    route = toggled(docs, "predict")
    for name, text in {"model": "amounts", "interval": "0.9", "X-Routing-Key": "C1002"}.items():
        parameter(route, name).fill(text)
    for name in ("explain", "rejects"):
        parameter(route, name).select_option("true")
    route.locator("textarea").fill('{"instances": [[1, 0, 0], [1, 0, "ten"]]}')
    answer = (response := executed(route)).json()
    assert response.request.headers["x-routing-key"] == "C1002"
    assert [bad["row"] for bad in answer["rejects"]] == [1]
    assert answer["intervals"][0][0] < answer["predictions"][0] < answer["intervals"][0][1]
    assert answer["base"] + sum(answer["contributions"][0]) == pytest.approx(answer["predictions"][0])


@pytest.mark.slow
def test_an_upload_sends_only_a_file_that_the_page_shows(docs, flowers):
    for operation, media_type in [("evaluate", FORM), ("predict", "application/octet-stream")]:
        route = toggled(docs, operation)
        choose_body(route, media_type)
        expect_no_file(route)
        route.locator("input[type=file]").set_input_files(flowers)
        assert executed(route).status == 200
        expect(route.get_by_role("alert")).to_have_count(0)
        toggled(docs, operation), toggled(docs, operation)
        expect_no_file(route)


@pytest.mark.slow
def test_the_form_and_the_json_of_train_each_keep_what_they_hold(docs, flowers):
    docs.get_by_role("link", name="POST /train").click()
    route = docs.locator("#operations-Training-train")
    example = route.locator("textarea").input_value()
    for text in (example, example.replace('"probability": true', '"C": 7')):
        if text != example:
            route.locator("textarea").fill(text)
        choose_body(route, FORM)
        field(route, "target").fill("species")
        route.page.keyboard.press("Tab")
        choose_body(route, "application/json")
        expect(route.locator("textarea")).to_have_value(text)
    choose_body(route, FORM)
    expect(field(route, "target")).to_have_value("species")
    expect(route.locator("tr[data-param-name=model], tr[data-property-name=model]")).to_have_count(1)
    parameter(route, "model").fill("mine")
    field(route, "type").select_option("nu_svc")
    field(route, "probability").select_option("true")
    expect(route.locator("tr[data-property-name=kernel] option[value=laplacian]")).to_be_attached()
    field(route, "kernel").fill("linear")
    field(route, "file").set_input_files(flowers)
    job = executed(route).json()
    assert (job["model"], job["report"]["type"], job["report"]["parameters"]["kernel"]) == (
        "mine",
        "nu_svc",
        "linear()",
    )
    sent = re.findall(r"-F '(\w+)=", route.locator(".curl").inner_text())
    assert sorted(sent) == ["file", "kernel", "probability", "target", "type"]


def test_a_deletion_that_is_not_confirmed_is_not_sent(fresh, docs):
    fresh.upload("dear", naming_model(1))
    route = toggled(docs, "delete_model")
    parameter(route, "name").fill("dear")
    questions = []
    docs.on("dialog", lambda question: questions.append(question.message) or question.dismiss())
    route.locator("button.execute").click()
    expect(route.get_by_role("alert")).to_contain_text("Nothing was sent")
    assert 'name "dear"' in questions[0]
    assert fresh.http.get("/models/dear").status_code == 200


@pytest.mark.slow
def test_a_refusal_is_documented_and_comes_into_view_on_a_phone(fresh):
    with fresh.visit("/docs#/Scoring/predict", viewport=PHONE) as page:
        route = page.locator("#operations-Scoring-predict")
        assert executed(route).status == 401
        expect(route.get_by_text("the key is missing:")).to_be_in_viewport()
        route.get_by_role("button", name="options for reading a file").click()
        expect(route.locator("tr[data-param-name=separator]")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.slow
def test_with_no_key_the_guide_leads_to_a_promotion_on_a_phone(browser, tmp_path):  # noqa: F811
    with serve(tmp_path, trainer=False, refresh_seconds=0.01) as keyless:
        for _ in range(2):
            keyless.upload("example", naming_model(1))
        with visiting(browser, keyless.url + "/docs", viewport=PHONE) as page:
            for link, operation, live in [("set the alias", "set_alias", 2), ("A rollback", "roll_back", 1)]:
                page.get_by_role("link", name=link).click()
                assert executed(page.locator(f"#operations-Models-{operation}")).json()["aliases"] == {"live": live}
                assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def unlock(page, key):
    page.get_by_label("Key").fill(key)
    page.keyboard.press("Enter")


def test_a_models_page_asks_for_a_key_and_keeps_the_users_text_as_text(fresh, tmp_path):
    fresh.upload("awkward", varied()["awkward"][0])
    with fresh.visit("/models/awkward/docs?version=1", viewport=PHONE) as page:
        unlock(page, "wrong")
        expect(page.get_by_role("alert")).to_contain_text("the key is wrong")
        unlock(page, "admin")
        expect(page.locator(".columns tbody th")).to_have_text(NAMES)
        expect(page.locator(".columns tbody td").first).to_contain_text(json.dumps(LEVELS[0]))
        response = executed(toggled(page, "predict"))
        assert list(response.request.post_data_json["instances"][0]) == NAMES
        assert response.json()["predictions"][0] in (MARKUP, "AA", "Aa") and "version=1" in response.url
        line, env = page.locator(".curl").inner_text(), {"PATH": os.environ["PATH"]}
        pasted = subprocess.run(line, shell=True, cwd=tmp_path, env=env, capture_output=True, check=True)
        assert json.loads(pasted.stdout) == response.json() and not list(tmp_path.iterdir())
        page.get_by_role("button", name="Schemas").click()
        page.locator("article", has=page.get_by_role("button", name="Row", exact=True)).get_by_text(
            "Expand all"
        ).click()
        expect(page.locator("section.models")).to_contain_text(MARKUP)
        expect(page.locator("img, strong:text-is('bold'), a[href*=elsewhere], .errors-wrapper")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.slow
def test_the_page_of_a_model_with_thousands_of_columns_runs_its_example(fresh):
    fresh.upload("wide", wide_model())
    with fresh.visit("/models/wide/docs") as page:
        unlock(page, "scoring")
        expect(page.locator(".columns")).to_contain_text("all 3,000 columns")
        assert executed(toggled(page, "predict")).json()["predictions"] in (["ill"], ["well"])
