import numpy as np
import pytest

from tests.app.api.samples import metric, refusal, score

TINY = {"instances": [[0], [1], [4], [5]], "targets": ["a", "a", "b", "b"]}
CSV = "id;width;height;size\n" + "".join(f"{n};{n % 7};{n % 3};{'big' if n % 7 > 3 else 'small'}\n" for n in range(42))


def test_a_job_is_acknowledged_at_once_and_then_serves(http):
    accepted = http.post("/train", json=TINY | {"model": "first"})
    assert accepted.status_code == 202
    assert accepted.headers["location"] == f"/jobs/{accepted.json()['id']}"
    job = http.get(accepted.headers["location"], params={"wait": 120}).json()
    assert (job["status"], job["version"], job["live"], job["report"]["rows"]) == ("succeeded", 1, True, 4)
    assert score(http, "/predict", "first", [[0], [5]])["predictions"] == ["a", "b"]
    assert http.post(f"/jobs/{job['id']}/cancel").json()["status"] == "succeeded"
    assert metric(http, "svmserve_jobs_total", status="succeeded") >= 1
    assert metric(http, "svmserve_job_duration_seconds_bucket", status="succeeded", le="300.0") >= 1


def test_a_later_version_goes_live_only_when_asked_and_jobs_are_paged(server):
    jobs = [server.train("later", **TINY), server.train("later", **TINY), server.train("later", **TINY, promote=True)]
    assert [(job["version"], job["live"]) for job in jobs] == [(1, True), (2, False), (3, True)]
    first = server.http.get("/jobs?model=later&limit=2").json()
    second = server.http.get(f"/jobs?model=later&limit=2&offset={first['next_offset']}").json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == [job["id"] for job in reversed(jobs)]
    assert second["next_offset"] is None


def test_an_unconverged_version_stays_off_despite_promote_and_the_answer_says_why(server):
    assert server.train("short", **TINY)["warnings"] == []
    X = np.random.default_rng(0).normal(size=(2000, 5))
    rows = {"instances": X.tolist(), "targets": [0, 1] * 1000}
    job = server.train("short", **rows, kernel="rbf", C=1e6, max_time=0.05, validation=False, promote=True)
    assert (job["report"]["certificate"]["converged"], job["live"]) == (False, False)
    file = server.http.get("/models/short/versions/2/file").content
    uploaded = server.http.post("/models/short/versions?promote=true", content=file).json()
    for answer in (job, server.http.get("/jobs?model=short").json()["jobs"][0], uploaded):
        assert "did not converge" in answer["warnings"][0]
    assert server.http.get("/models/short").json()["aliases"] == {"live": 1}


def test_form_fields_are_the_options_and_the_file_name_is_only_a_label(http):
    fields = {"model": "form", "target": "size", "C": "inf", "kernel": "linear", "ignore": ["id", "height"], "nu": ""}
    job = http.post("/train?wait=120", data=fields, files={"file": ("../../x[1].csv", CSV)}).json()
    assert job["status"] == "succeeded", job
    version = http.get("/models/form/versions/1").json()
    assert (version["options"]["C"], version["job"]) == ("inf", job["id"])
    assert score(http, "/predict", "form", [{"width": 6}, {"width": 1}])["predictions"] == ["big", "small"]


def test_an_idempotency_key_gives_one_job(http):
    def send(**changes):
        return http.post("/train?model=once&wait=120", json=TINY | changes, headers={"Idempotency-Key": "order-17"})

    assert send().json()["id"] == send().json()["id"]
    assert "another request" in refusal(send(C=2), 422)
    assert len(http.get("/models/once").json()["versions"]) == 1


def test_a_fit_that_fails_gives_its_cause(http):
    xor = {"instances": [[1, 1], [-1, -1], [1, -1], [-1, 1]], "targets": [0, 0, 1, 1], "kernel": "linear", "C": "inf"}
    job = http.post("/train?model=xor&wait=120", json=xor).json()
    assert (job["status"], job["version"]) == ("failed", None)
    assert "no hard margin" in job["error"]
    refusal(http.get("/models/xor"), 404)


@pytest.mark.parametrize(
    ("query", "sent", "words"),
    [
        ("model=bad", {"json": TINY | {"gama": 1}}, ['"gama"', "gamma"]),
        ("model=bad", {"json": TINY | {"C": -1}}, ["C=-1"]),
        ("model=bad", {"json": TINY | {"kernel": "rbf("}}, ["kernel"]),
        ("model=bad", {"json": TINY | {"targets": ["a", "b"]}}, ["2", "4"]),
        ("model=bad", {"json": TINY | {"targets": ["a"] * 4}}, ["two classes"]),
        ("model=bad", {"json": TINY | {"targets": "size"}}, ["targets", "list"]),
        ("model=bad", {"json": TINY | {"instances": [[0], [1], [4, 4], [5]]}}, ["row 2"]),
        ("model=bad", {"json": TINY | {"instances": []}}, ["no rows"]),
        ("model=bad", {"json": TINY | {"model": "other"}}, ["'bad'", "'other'"]),
        ("model=bad", {"json": TINY | {"promote": "perhaps"}}, ["promote='perhaps'"]),
        ("model=bad", {"json": {"instances": [[0], [1]]}}, ["target"]),
        ("model=bad", {"content": '{"instances": [[NaN], [1]], "targets": [0, 1]}'}, ["instances[0][0]"]),
        ("model=bad&tune=true", {"json": TINY}, ['"tune"']),
        ("model=bad&wait=-1", {"json": TINY}, ["wait"]),
        ("", {"json": TINY}, ["no name"]),
        ("model=../x", {"json": TINY}, ["not a model name"]),
        ("model=bad", {"files": {"file": ("a.csv", CSV)}, "data": {"target": "Sise"}}, ["Sise", "width"]),
        ("model=bad", {"files": {"file": ("a.csv", CSV)}, "data": {"target": "size", "weight": "w"}}, ['"w"']),
        ("model=bad", {"files": {"file": ("a.csv", CSV)}, "data": {"target": ["size", "id"]}}, ["twice"]),
        ("model=bad", {"files": {"file": ("a.csv", CSV)}}, ["target"]),
        ("model=bad", {"files": {"file": ("a.csv", "")}, "data": {"target": "size"}}, ["empty"]),
        ("model=bad", {"files": {"file": (None, "/etc/passwd")}}, ["file=@"]),
        ("model=bad", {"content": "x", "headers": {"Content-Type": "multipart/form-data"}}, ["boundary"]),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_request_is_refused_before_the_202(http, query, sent, words):
    detail = refusal(http.post(f"/train?{query}", **sent), 422)
    assert all(word in detail for word in words), detail
    assert http.get("/jobs?model=bad").json()["jobs"] == []


def test_an_unknown_job_is_a_404(http):
    assert "no job" in refusal(http.get(f"/jobs/{'0' * 32}"), 404)
    assert "no job" in refusal(http.post("/jobs/x/cancel"), 404)


def test_a_version_that_would_break_callers_goes_live_only_by_force(server):
    http, other = server.http, TINY | {"targets": [f"not {label}" for label in TINY["targets"]]}
    server.train("guarded", **TINY)
    job = server.train("guarded", **other, promote=True)
    file = http.get("/models/guarded/versions/2/file").content
    uploaded = http.post("/models/guarded/versions?promote=true", content=file).json()
    for answer in (job, http.get(f"/jobs/{job['id']}").json(), uploaded):
        assert answer["live"] is False
        assert "its labels are" in answer["warnings"][0]
    assert "force" in refusal(http.put("/models/guarded/aliases/live", json={"version": 2}), 409)
    assert "promote" in refusal(http.post("/train?model=guarded&force=true", json=other), 422)
    assert http.get("/models/guarded").json()["aliases"] == {"live": 1}
    for forced in ({"json": {"version": 2, "force": True}}, {"json": {"version": 2}, "params": {"force": True}}):
        assert http.put("/models/guarded/aliases/live", **forced).json()["aliases"] == {"live": 2}
        assert http.post("/models/guarded/rollback").json()["aliases"] == {"live": 1}
    assert server.train("guarded", **other, promote=True, force=True)["live"]
