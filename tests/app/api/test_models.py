import pickle

from svmcore.model import Model
from tests.app.api.samples import naming_model, refusal, score


def answering(http, model, **query):
    answer = score(http, "/predict", model, [[0]], **query)
    assert answer["predictions"] == [answer["version"]]
    return answer["version"]


def test_promotion_rollback_and_aliases(server):
    http = server.http
    for number in (1, 2, 3):
        server.upload("steps", naming_model(number))
    assert (answering(http, "steps"), answering(http, "steps", version="latest")) == (1, 3)
    for alias, version in [("live", 2), ("canary", "latest"), ("live", "canary")]:
        state = http.put(f"/models/steps/aliases/{alias}", json={"version": version, "force": True}).json()
    assert state["aliases"] == {"live": 3, "canary": 3}
    assert http.get("/models/steps/versions/3").json()["aliases"] == ["live", "canary"]
    for expected in (2, 1):
        assert http.post("/models/steps/rollback").json()["aliases"]["live"] == answering(http, "steps") == expected
    assert "no earlier" in refusal(http.post("/models/steps/rollback"), 409)
    assert answering(http, "steps", version="canary") == 3
    assert "canary" in refusal(http.delete("/models/steps/versions/3"), 409)
    history = http.delete("/models/steps/aliases/canary").json()["history"]
    assert [event["action"] for event in history] == ["publish"] * 3 + ["alias"] * 3 + ["rollback"] * 2 + ["unalias"]


def test_latest_is_numeric_and_a_number_is_never_reused(server):
    http = server.http
    for _ in range(9):
        server.upload("ten", naming_model(1))
    server.upload("ten", naming_model(10))
    assert answering(http, "ten", version="latest") == 10
    assert http.delete("/models/ten/versions/10").status_code == 204
    refusal(http.post("/predict?model=ten&version=10", json=[[0]]), 404)
    assert server.train("ten", instances=[[0], [1]], targets=[0, 1])["version"] == 11


def test_a_model_is_deleted_only_by_the_very_route(server):
    http = server.http
    server.upload("doomed", naming_model(1))
    assert "version" in refusal(http.delete("/models/doomed?version=1"), 422)
    refusal(http.delete("/models/doomed/"), 404)
    assert "doomed" in [model["name"] for model in http.get("/models").json()["models"]]
    assert http.delete("/models/doomed").status_code == 204
    refusal(http.post("/predict?model=doomed", json=[[0]]), 404)


def test_a_file_comes_back_as_it_went_in(http):
    content = naming_model(1).to_bytes()
    created = http.post("/models/file/versions", files={"file": ("m.safetensors", content)})
    assert (created.status_code, created.json()) == (201, {"model": "file", "version": 1, "live": True})
    downloaded = http.get(f"{created.headers['location']}/file").content
    assert downloaded == content
    assert Model.from_bytes(downloaded).predict([[0]]).tolist() == [1]


def test_a_damaged_upload_is_refused_and_the_live_version_serves_on(server):
    server.upload("kept", naming_model(1))
    content = naming_model(2).to_bytes()
    changed = content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]
    for bad in (content[: len(content) // 2], changed, b"", pickle.dumps([1])):
        assert "model file" in refusal(server.http.post("/models/kept/versions?promote=true", content=bad), 422)
    assert answering(server.http, "kept", version="latest") == 1


def test_a_version_describes_its_input(http):
    version = http.get("/models/people/versions/live").json()
    assert [column["name"] for column in version["schema"]] == ["age", "job"]
    assert len(version["report"]["data_hash"]) == 64
    assert "warnings" not in score(http, "/predict", "people", [version["example"]])


def test_a_bad_alias_changes_nothing(http):
    for alias, body, status in [
        ("live", {"version": 9}, 404),
        ("latest", {"version": 1}, 422),
        ("7", {"version": 1}, 422),
    ]:
        refusal(http.put(f"/models/people/aliases/{alias}", json=body), status)
    for body in ({"version": True}, {"verison": 1}, [1]):
        refusal(http.put("/models/people/aliases/new", json=body), 422)
    assert http.get("/models/people").json()["aliases"] == {"live": 1}
