"""Each command, offline and through a real server."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import svmcore
from tests.servers import environment, eventually, free_port, serve

FRUIT = ["--model", "fruit", "--target", "kind", "--no-validation"]


def aliases(run):
    return json.loads(run("models", "--json").out)[0]["aliases"]


def write(text, name="new.csv"):
    Path(name).write_bytes(text.encode())
    return name


def test_a_file_is_trained_on_and_then_scored_row_for_row(anywhere, fruit):
    trained = anywhere("train", fruit, "--model", "fruit", "--target", "kind", "--probability")
    assert "100.00% (baseline 50.00%)" in trained.out
    assert "Left out" in trained.out
    assert trained.out.endswith("fruit version 1 is live\n")

    new = write('width,note,weight\n1.5,"a, ""b""\nc",8\n,nothing,\n1.5,007,2\n')
    scored = anywhere("predict", new, "--keep", "note", "--scores", "--probabilities")
    assert scored.out.splitlines()[0] == "note,prediction,score,probability_pear,probability_plum"
    pear, empty, plum = scored.rows
    assert [row["note"] for row in scored.rows] == ['a, "b"\nc', "nothing", "007"]
    assert (pear["prediction"], plum["prediction"]) == ("pear", "plum")
    assert float(pear["score"]) < 0 < float(plum["score"])
    assert float(pear["probability_pear"]) > 0.8 > 0.2 > float(plum["probability_pear"])
    assert set(empty.values()) == {"nothing", ""}
    assert "no value at all" in scored.err


def test_rows_may_come_through_a_pipe(anywhere, fruit):
    anywhere("train", fruit, *FRUIT)
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "w") as pipe:
            pipe.write("weight,width\n8,1.5\n2,1.5\n")
        rows = anywhere("predict", f"/dev/fd/{reading}", "--scores").rows
    assert [row["prediction"] for row in rows] == ["pear", "plum"]


def test_scores_are_printed_to_the_last_bit(anywhere):
    # The hard margin through x = 1 and x = 5 is f(x) = 0.5 x - 1.5.
    file = write("x,y\n1,no\n5,yes\n")
    anywhere("train", file, "-m", "line", "--target", "y", "--kernel", "linear", "--C", "inf", "--no-scale")
    anywhere("download", "line.safetensors", "-m", "line")
    asked = [0.1, 1 / 3, 1e-9, 8.7654321]
    rows = anywhere("predict", write("x\n" + "\n".join(map(repr, asked))), "--scores").rows
    scores = [float(row["score"]) for row in rows]
    assert scores == pytest.approx([0.5 * x - 1.5 for x in asked])
    assert scores == svmcore.load("line.safetensors").decision_function([[x] for x in asked]).tolist()


def test_flags_reach_the_model_as_the_options_of_the_same_names(anywhere, fruit):
    flags = ["--kernel", "poly", "--degree", 2, "--coef0", -1.5, "--C", 3, "--class-weight", '{"pear": 2}']
    anywhere("train", fruit, *FRUIT, *flags, "--ignore", "id,width", "--no-scale", "--max-time", 60, "--header")
    anywhere("download", "fruit.safetensors", "-m", "fruit")
    assert svmcore.load("fruit.safetensors").spec == svmcore.TrainSpec(
        target="kind", kernel="poly", degree=2, coef0=-1.5, C=3, class_weight={"pear": 2}, ignore=["id", "width"],
        scale=False, max_time=60, header=True, validation=False,
    )  # fmt: skip


def test_every_training_option_is_a_flag(svmserve, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = svmserve("train", "--help").out
    assert all(f"--{name.replace('_', '-')} " in text for name in svmcore.TrainSpec.model_fields)


def test_versions_are_compared_promoted_rolled_back_and_deleted(anywhere, fruit):
    anywhere("train", fruit, *FRUIT, "--ignore", "weight")
    second = anywhere("train", fruit, *FRUIT)
    assert "not live. To serve it: svmserve promote --model fruit --version 2" in second.out

    table = anywhere("evaluate", fruit, "-v", "live", "-v", "latest").out.splitlines()
    metrics = json.loads(anywhere("evaluate", fruit, "-v", 1, "-v", 2, "--json").out)
    assert metrics["1"]["accuracy"] < 0.8 < metrics["2"]["accuracy"] == 1
    assert table[0].split() == ["Version", "1", "Version", "2", "Baseline"]
    assert table[2].split() == ["Accuracy", f"{metrics['1']['accuracy']:.2%}", "100.00%", "50.00%"]

    assert 'does not: "weight"' in anywhere("promote", "-m", "fruit", "-v", "latest", status=1).err
    assert anywhere("promote", "-m", "fruit", "-v", "latest", "--force").out == "fruit version 2 is live\n"
    anywhere("promote", "-m", "fruit", "-v", 2, "--alias", "staging")
    assert anywhere("rollback", "-m", "fruit").out == "fruit version 1 is live\n"
    assert "no earlier live version" in anywhere("rollback", "-m", "fruit", status=1).err
    assert aliases(anywhere) == {"live": 1, "staging": 2}
    listing = anywhere("models", "-m", "fruit").out.splitlines()
    assert listing[2].split()[:5] == ["fruit", "2", "staging", "svc", "yes"]
    assert listing[-1].split()[2:] == ["rollback", "1", "live"]

    assert "is staging" in anywhere("delete", "-m", "fruit", "-v", 2, status=1).err
    anywhere("unalias", "-m", "fruit", "--alias", "staging")
    anywhere("delete", "-m", "fruit", "-v", 2)
    assert "no version" in anywhere("predict", fruit, "-v", 2, status=1).err

    for senseless in ([], ["--all", "--yes", "-v", 1]):
        anywhere("delete", "-m", "fruit", *senseless, status=2)
    for careless in (["--all"], ["-v", ".."], ["-v", ""], ["-v", "../.."]):
        anywhere("delete", "-m", "fruit", *careless, status=1)
    assert aliases(anywhere) == {"live": 1}
    anywhere("delete", "-m", "fruit", "--all", "--yes")
    assert json.loads(anywhere("models", "--json").out) == []


def test_a_model_file_goes_up_and_comes_down_unchanged(anywhere, fruit):
    svmcore.train(fruit, target="kind", validation=False).save("up.safetensors")
    assert anywhere("upload", "up.safetensors", "-m", "fruit").out == "fruit version 1 is live\n"
    anywhere("download", "down.safetensors", "-m", "fruit")
    assert Path("down.safetensors").read_bytes() == Path("up.safetensors").read_bytes()
    anywhere("report", "-m", "fruit")
    assert 'id="boundary"' in Path("fruit-1.html").read_text()


def test_a_libsvm_model_is_imported_and_answers_as_libsvm_did(anywhere, data):
    anywhere("import", data / "svmguide1.model", "-m", "guide")
    answers = [float(row["prediction"]) for row in anywhere("predict", data / "svmguide1.t").rows]
    assert answers == np.loadtxt(data / "svmguide1.predict").tolist()


def test_a_scikit_learn_model_is_imported_and_exported_for_svm_predict(anywhere):
    if not shutil.which("svm-predict"):
        pytest.skip("svm-predict (Debian's libsvm-tools) is not installed")
    joblib.dump(SVC(kernel="linear").fit([[1.0], [5.0]], [3, 8]), "svc.joblib")
    assert "model file" in anywhere("upload", "svc.joblib", "-m", "line", status=1).err
    anywhere("import", "svc.joblib", "-m", "line")
    anywhere("export", "line.model", "-m", "line")
    subprocess.run(["svm-predict", "-q", write("0 1:2.9\n0 1:3.1\n"), "line.model", "answers"], check=True)
    assert Path("answers").read_text().split() == ["3", "8"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "fruit.csv", "-m", "m", "--target", "knid"], 'no column "knid"'),
        (["train", "fruit.csv", "-m", "../m", "--target", "kind"], "not a model name"),
        (["train", "fruit.csv", "-m", "m", "--target", "kind", "--C", "-1"], "option C='-1'"),
        (["train", "fruit.csv", "-m", "m", "--target", "kind", "--class-weight", "{"], "class_weight"),
        (["train", "fruit.csv", "-m", "m", "--target", "kind", "--type", "nu_svr"], "expected a number"),
        (["predict", "fruit.csv", "-m", "other"], 'no model "other"'),
        (["predict", "fruit.csv", "--probabilities"], "probability=true"),
        (["predict", "fruit.csv", "--keep", "name"], 'no column "name"'),
        (["predict", "fruit.csv", "-o", "./fruit.csv"], "is the input file"),
        (["predict", "fruit.csv", "-o", "absent/out.csv"], "no such file or directory"),
        (["predict", "bad.csv"], 'line 3, column "weight"'),
        (["predict", "empty.csv"], "empty"),
        (["evaluate", "bad.csv"], 'no column "kind"'),
        (["import", "fruit.csv", "-m", "m"], "fruit.csv"),
        (["report", "-m", "fruit", "-v", "7"], "no version"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(anywhere, fruit, arguments, message):
    svmcore.train(fruit, target="kind", validation=False).save("fruit.safetensors")
    anywhere("upload", "fruit.safetensors", "-m", "fruit")
    write("weight,width\n1,1\n12kg,1\n", "bad.csv")
    write("", "empty.csv")
    result = anywhere(*arguments, status=1)
    assert result.out == ""
    assert result.err.splitlines()[-1].startswith("error: ")
    assert message in result.err.splitlines()[-1]


def test_a_wrong_url_key_or_setting_is_named(svmserve, cli_server, monkeypatch):
    assert "not a server's URL" in svmserve("models", "--url", "localhost:8000", status=1).err
    assert "no answer from" in svmserve("models", "--url", f"http://127.0.0.1:{free_port()}", status=1).err
    assert "no key: set SVMSERVE_ADMIN_KEY" in svmserve("models", "--url", cli_server.url, status=1).err
    monkeypatch.setenv("SVMSERVE_API_KEY", "wrong")
    assert "the key in SVMSERVE_API_KEY" in svmserve("models", "--url", cli_server.url, status=1).err
    assert "UTF-8" in svmserve("models", "-m", "m", "--url", f"{cli_server.url}/\udcff", status=1).err
    assert "absent.csv" in svmserve("predict", "absent.csv", status=2).err
    monkeypatch.setenv("SVMSERVE_MAX_ROWS", "many")
    for command in ("serve", "worker", "models"):
        assert "SVMSERVE_MAX_ROWS" in svmserve(command, status=1).err


def test_a_fit_is_not_lost_when_the_registry_cannot_take_it(svmserve, fruit, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("SVMSERVE_MODELS", f"{fruit}/models")
    kept = svmserve("train", fruit, *FRUIT, status=1).err.split()[-1]
    monkeypatch.delenv("SVMSERVE_MODELS")
    svmserve("upload", kept, "-m", "fruit")
    assert [row["prediction"] for row in svmserve("predict", fruit).rows] == ["plum", "pear"] * 30


def test_control_characters_in_a_file_never_reach_the_terminal(svmserve):
    file = write("x,\x1b[2Jy\n1,a\n5,b\n")
    result = svmserve("train", file, "-m", "m", "--target", "1")
    assert "\\x1b[2Jy" in result.out
    assert "\x1b" not in result.out + result.err


def test_help_imports_no_numerical_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "svmserve", "predict", "--help"]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "fastapi", "httpx"}


def test_a_terminal_shows_a_bar_and_ctrl_c_publishes_nothing(tmp_path):
    random = np.random.default_rng(0)
    np.save(tmp_path / "noise.npy", np.c_[random.normal(size=(20_000, 20)), random.integers(2, size=20_000)])
    command = [sys.executable, "-m", "svmserve", "train", "noise.npy", "-m", "noise", "--target", "-1", "--tune"]
    screen, terminal = pty.openpty()
    env = environment() | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=terminal) as process, open(screen, "rb", 0) as output:
        os.close(terminal)
        shown = b""
        while not (b"tune" in shown and "━".encode() in shown):
            shown += output.read(4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while chunk := output.read(4096):
                shown += chunk
    assert process.returncode == 130
    assert b"Traceback" not in shown
    assert not (tmp_path / "models" / "noise").exists()


def test_a_running_server_picks_up_an_offline_version(svmserve, fruit, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "svmserve", "serve", "--port", str(port), "--no-trainer"]

    def predict():
        with suppress(httpx.TransportError):
            return http.post("/predict", json={"instances": [{"weight": 8, "width": 1.5}]})

    with (
        subprocess.Popen(command, env=environment(refresh_seconds=0.001), stderr=subprocess.DEVNULL) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
    ):
        try:
            assert eventually(predict).status_code == 404
            assert "Choose another --port" in subprocess.run(command, capture_output=True, text=True).stderr
            svmserve("train", fruit, *FRUIT)
            assert predict().json() == {"model": "fruit", "version": 1, "predictions": ["pear"]}
        finally:
            server.terminate()
    assert server.returncode == 0


def test_ctrl_c_while_a_command_is_imported_is_no_traceback(svmserve, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("svmserve.cli.import_module", interrupt)
    try:
        assert svmserve("train", status=130).err == ""
    except KeyboardInterrupt:
        pytest.fail("the interrupt was not caught")


def test_kept_columns_never_displace_each_other(svmserve, fruit):
    svmserve("train", fruit, *FRUIT)
    file = write("input_prediction,prediction,weight,width\nfirst,second,8,1.5\n")
    scored = svmserve("predict", file, "--keep", "input_prediction", "--keep", "prediction")
    assert scored.out == "input_prediction,input_input_prediction,prediction\nfirst,second,pear\n"


def test_the_default_model_is_the_one_that_the_command_is_told(anywhere, fruit, monkeypatch):
    svmcore.train(fruit, target="kind", validation=False).save("fruit.safetensors")
    anywhere("upload", "fruit.safetensors", "-m", "fruit")
    monkeypatch.setenv("SVMSERVE_DEFAULT_MODEL", "other")
    for command in ("predict", "evaluate"):
        assert 'no model "other"' in anywhere(command, fruit, status=1).err
        anywhere(command, fruit, "-m", "fruit")


def test_kept_cells_never_come_from_another_sheet_than_the_answers(svmserve, cli_server, fruit, monkeypatch):
    monkeypatch.setenv("SVMSERVE_ADMIN_KEY", cli_server.key)
    there = ["-m", "sheets", "--url", cli_server.url]
    svmserve("train", fruit, "--target", "kind", "--ignore", "id", "--no-validation", *there)
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"crate": ["plums", "pears"], "price": [1, 2]}).to_excel(book, sheet_name="prices", index=False)
        crates = pd.DataFrame({"crate": ["pears", "plums"], "weight": [8, 2], "width": 1.5})
        crates.to_excel(book, sheet_name="crates", index=False)
    assert (
        svmserve("predict", "book.xlsx", "--keep", "crate", *there).out == "crate,prediction\npears,pear\nplums,plum\n"
    )
    assert svmserve("predict", "book.xlsx", "--keep", "weight", *there).out == "weight,prediction\n8,pear\n2,plum\n"


def test_a_password_in_the_url_is_never_printed_or_saved(svmserve, fruit, tmp_path):
    svmcore.train(fruit, target="kind", validation=False).save("fruit.safetensors")
    with serve(tmp_path / "gated", trainer=False, auth="off") as server:
        there = ["-m", "fruit", "--url", server.url.replace("//", "//ann:secret@") + "/"]
        svmserve("upload", "fruit.safetensors", *there)
        assert svmserve("upload", "fruit.safetensors", *there).out.endswith(f" --url {server.url}\n")
        svmserve("report", *there)
    page = Path("fruit-1.html").read_text()
    assert f"{server.url}/predict" in page and "secret" not in page
    for wrong in ("ann:secret@127.0.0.1:1", "http://127.0.0.1:1?key=secret"):
        assert "secret" not in svmserve("models", "--url", wrong, status=1).err


def test_an_upload_that_did_not_converge_says_why_it_is_not_live(anywhere, fruit):
    with pytest.warns(svmcore.errors.FitWarning):
        svmcore.train(fruit, target="kind", validation=False, max_iter=1).save("short.safetensors")
    uploaded = anywhere("upload", "short.safetensors", "-m", "fruit", "--promote", status=1)
    assert "not live" in uploaded.out
    assert "did not converge" in uploaded.err
