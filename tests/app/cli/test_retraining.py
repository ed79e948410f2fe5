"""`like` and `note`, from the command line, the client and HTTP."""

import json

import svmcore
from svmserve import Client
from tests.app.cli.conftest import KEY

OPTIONS = {"target": "kind", "kernel": "linear", "C": 7, "ignore": "width", "validation": False}


def test_a_version_inherits_the_options_and_has_a_note_of_its_own(anywhere, fruit):
    assert 'there is no model "m"' in anywhere("train", fruit, "-m", "m", "--like", "live", status=1).err
    svmcore.train(fruit, **OPTIONS, note="in the file").save("m.safetensors")
    anywhere("upload", "m.safetensors", "-m", "m")
    anywhere("upload", "m.safetensors", "-m", "m", "--note", "a copy")
    anywhere("train", fruit, "-m", "m", "--like", "live", "--C", "null", "--seed", "5", "--note", "March\x1b[2J")
    anywhere("download", "3.safetensors", "-m", "m", "-v", "3")
    spec = svmcore.load("3.safetensors").spec
    assert (spec.target, spec.kernel, spec.ignore, spec.C, spec.seed) == ("kind", "linear", ("width",), None, 5)
    (info,) = json.loads(anywhere("models", "-m", "m", "--json").out)
    notes = ["in the file", "a copy", "March\x1b[2J"]
    assert [one["note"] for one in info["versions"]] == [one["note"] for one in info["history"]] == notes
    assert anywhere("models", "-m", "m").out.count("March\\x1b[2J") == 2


def test_like_is_settled_when_the_job_is_submitted_and_a_retry_is_the_same_job(cli_server, svmserve, fruit):
    with Client(cli_server.url, KEY) as client:
        for C in (7, 9):
            client.upload("retried", svmcore.train(fruit, **OPTIONS | {"C": C}))
        job = client.submit("retried", fruit, like="live", idempotency_key="march", ignore=None)
        client.promote("retried", 2)
        client.delete_version("retried", 1)
        assert client.submit("retried", fruit, like="live", idempotency_key="march", ignore=None).id == job.id
        options = client.version("retried", client.wait(job.id).version).options
        assert (options["C"], options["ignore"]) == (7, [])

        rows, labels = [{"weight": n + 0.5, "width": 1} for n in range(8)], ["plum"] * 4 + ["pear"] * 4
        from_python = client.train("retried", rows, labels, like=2, weight=None).version
        from_json = cli_server.train("retried", instances=rows, targets=labels, like=2)["version"]
        assert [client.version("retried", version).options["C"] for version in (from_python, from_json)] == [9, 9]
