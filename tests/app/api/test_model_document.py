"""Each model's own OpenAPI document, checked against what the server takes and answers."""

import json

import pytest
from jsonschema import Draft202012Validator

import svmcore
from tests.app.api.samples import refusal
from tests.app.api.varied_models import LEVELS, MARKUP, NAMES, QUICK, RARE, customers, many_levels_model, varied
from tests.servers import serve

JSON = "application/json"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    settings = {"admin_key": "admin", "api_key": "scoring", "root_path": "/svm", "refresh_seconds": 0.01}
    with serve(tmp_path_factory.mktemp("documents"), trainer=False, **settings) as running:
        for name, (model, _) in varied().items():
            running.upload(name, model)
        with running.client("scoring") as running.scorer:
            yield running


def document(http, name, **query):
    return http.get(f"/models/{name}/openapi.json", params=query).raise_for_status().json()


def faults(whole, media, value):
    validator = Draft202012Validator(media["schema"] | {"components": whole["components"]})
    return [error.message for error in validator.iter_errors(value)]


def queries(operation):
    """The query that a generated client must send, and then with each switch or choice in turn."""
    parameters = {one["name"]: one["schema"] for one in operation["parameters"]}
    needed = {one["name"]: one["schema"]["default"] for one in operation["parameters"] if one.get("required")}
    extras = {"scores": True, "shape": "ovo", "interval": 0.9, "explain": True}
    return [needed, *(needed | {name: value} for name, value in extras.items() if name in parameters)]


def test_what_each_route_takes_and_answers_fits_its_document(keyed):
    for name, (_, batches) in varied().items():
        for http in (keyed.http, keyed.scorer):
            whole = document(http, name)
            Draft202012Validator.check_schema({"$defs": whole["components"]["schemas"]})
            for path, item in whole["paths"].items():
                body = item["post"]["requestBody"]["content"][JSON]
                for sent in [body["example"], *({"instances": rows} for rows in batches)]:
                    assert faults(whole, body, sent) == [], (name, path)
                    for query in queries(item["post"]):
                        answer = http.post(path, params=query, json=sent)
                        assert answer.status_code == 200, (name, path, answer.text)
                        media = item["post"]["responses"]["200"]["content"][JSON]
                        assert faults(whole, media, answer.json()) == [], (name, path, query)
                        fields = whole["components"]["schemas"][media["schema"]["$ref"].split("/")[-1]]["properties"]
                        assert answer.json().keys() <= fields.keys()


def test_the_example_is_answered_with_no_warning(keyed):
    for name in varied():
        example = document(keyed.http, name)["paths"]["/predict"]["post"]["requestBody"]["content"][JSON]["example"]
        answer = keyed.http.post("/predict", params={"model": name}, json=example).json()
        assert None not in answer["predictions"] and "warnings" not in answer, name


def test_what_the_server_refuses_the_document_refuses(keyed):
    row, wide = customers()[9], {"indices": [5000], "values": [1]}
    short = {name: cell for name, cell in row.items() if name != "months"}
    awkward = varied()["awkward"][1][0][0]
    cases = [
        *(
            ("churn", bad)
            for bad in (short, row | {"months": "ten"}, row | {"vector": [1, 2]}, row | {"plan": []}, [1])
        ),
        *(("awkward", awkward | {name: "ten"}) for name in NAMES[2:]),
        ("amounts", [1, 2, "ten"]),
        ("sparse", wide),
    ]
    for name, bad in cases:
        whole = document(keyed.http, name)
        refusal(keyed.http.post("/predict", params={"model": name}, json={"instances": [bad]}), 422)
        assert faults(whole, whole["paths"]["/predict"]["post"]["requestBody"]["content"][JSON], {"instances": [bad]})


def test_an_answer_with_rejects_fits_the_document(keyed):
    for name, good in (("churn", customers()[9]), ("grades", [1, 2, 3]), ("amounts", [1, 2, 3])):
        whole = document(keyed.http, name)
        for path, item in whole["paths"].items():
            answer = keyed.http.post(path, params={"model": name, "rejects": True}, json=[good, ["short"]]).json()
            assert [bad["row"] for bad in answer["rejects"]] == [1]
            assert faults(whole, item["post"]["responses"]["200"]["content"][JSON], answer) == [], (name, path)


def test_labels_levels_and_routes_are_the_models_own(keyed):
    churn, amounts = document(keyed.http, "churn"), document(keyed.http, "amounts")
    schemas = churn["components"]["schemas"]
    assert schemas["Label"]["enum"] == ["no", "yes"]
    assert schemas["PlanLevel"]["enum"] == ["basic", "pro", "plus"]
    assert "customer_id" not in schemas["Row"]["required"]
    answer = churn["paths"]["/predict"]["post"]["responses"]["200"]["content"][JSON]
    assert faults(churn, answer, {"model": "churn", "version": 1, "predictions": ["maybe"]})
    assert churn["paths"].keys() - amounts["paths"].keys() == {"/predict_proba"}
    assert (
        "intervals"
        in amounts["components"]["schemas"]["Predictions"]["properties"].keys()
        - schemas["Predictions"]["properties"].keys()
    )
    assert churn["servers"] == [{"url": "/svm"}]


def test_only_the_admin_key_sees_levels_and_no_key_sees_a_rare_one_or_a_training_row(keyed):
    for_admin, for_scorer = (json.dumps(document(http, "churn")) for http in (keyed.http, keyed.scorer))
    for level in ('"basic"', '"plus"', "00501", "02134"):
        assert level in for_admin and level not in for_scorer
    for text in [*RARE, *(row["customer_id"] for row in customers()), *(str(row["vector"]) for row in customers())]:
        assert text not in for_admin + for_scorer
    with keyed.client() as nobody:
        refusal(nobody.get("/models/churn/openapi.json"), 401)
        assert nobody.get("/models/churn/docs").text == nobody.get("/models/absent/docs").text


def test_a_users_text_is_never_where_markdown_is_read(keyed):
    whole = document(keyed.http, "awkward")
    prose = []
    json.loads(
        json.dumps(whole), object_hook=lambda part: prose.extend(map(part.get, ("description", "title", "summary")))
    )
    assert not any("onerror" in str(text) for text in prose)
    schemas = whole["components"]["schemas"]
    assert schemas["Row"]["required"] == NAMES
    assert MARKUP in schemas["Label"]["enum"]
    assert sorted(schemas["RefLevel"]["enum"]) == sorted(LEVELS)
    assert len({name.replace("_", "") for name in schemas["RefLevel"]["x-enum-varnames"]}) == len(LEVELS)


def test_a_version_or_an_alias_has_a_document_of_its_own(keyed):
    for column in ("old", "new"):
        keyed.upload("changing", svmcore.train([{column: 1}, {column: 5}], ["no", "yes"], **QUICK))
    for query, number, column in [
        ({}, "1", "old"),
        ({"version": "latest"}, "2", "new"),
        ({"version": "2"}, "2", "new"),
    ]:
        whole = document(keyed.scorer, "changing", **query)
        assert (whole["info"]["version"], whole["components"]["schemas"]["Row"]["required"]) == (number, [column])
        assert queries(whole["paths"]["/predict"]["post"])[0] == {"model": "changing", "version": "live"} | query
    assert "1, 2" in refusal(keyed.scorer.get("/models/changing/openapi.json?version=3"), 404)


def test_a_long_list_of_levels_is_cut_and_the_rest_still_fit(keyed):
    keyed.upload("towns", many_levels_model())
    whole = document(keyed.http, "towns")
    assert len(whole["components"]["schemas"]["TownLevel"]["enum"]) == 1000
    rows = [{"town": f"town {number}", "size": 1} for number in range(0, 1500, 10)]
    assert faults(whole, whole["paths"]["/predict"]["post"]["requestBody"]["content"][JSON], {"instances": rows}) == []
