"""`svmserve predict`: standard input, the output's format, the version, and bad rows set aside."""

import gzip
import io
import json
from datetime import date
from decimal import Decimal
from functools import cache
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import svmcore
from svmserve import Client
from svmserve.cli.outputs import Destination, TableFile
from svmserve.results import Reject
from tests.app.cli.conftest import KEY

GOOD = "id,weight\na,1.5\n=b,8.5\n"
BAD = 'id,weight\na,1.5\nb,"=ten"\nc,1,2\nd,\ne,8.5\n'


@cache
def plums():
    rows = [{"weight": n + 0.5} for n in range(10)]
    return svmcore.train(rows, ["plum"] * 5 + ["pear"] * 5, kernel="linear", validation=False)


@pytest.fixture
def predict(anywhere, monkeypatch):
    plums().save("m.safetensors")
    anywhere("upload", "m.safetensors", "-m", "m")

    def run(text, *arguments, **expected):
        content = text if isinstance(text, bytes) else text.encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        return anywhere("predict", "-m", "m", *arguments, **expected)

    return run


def test_each_format_holds_the_same_answers_and_only_spreadsheets_have_formulas_escaped(predict):
    readers = {
        "o.parquet": lambda content: parquet.read_table(io.BytesIO(content)).to_pylist(),
        "o.JSONL.gz": lambda content: list(map(json.loads, gzip.decompress(content).splitlines())),
        "o.json": json.loads,
        "o.tsv": lambda content: csv.read_csv(
            io.BytesIO(content), parse_options=csv.ParseOptions(delimiter="\t")
        ).to_pylist(),
    }
    for name, read in readers.items():
        predict(GOOD, "--keep", "id", "--with-version", "-o", name)
        assert read(Path(name).read_bytes()) == [
            {"id": "a", "prediction": "plum", "version": 1},
            {"id": "'=b" if name == "o.tsv" else "=b", "prediction": "pear", "version": 1},
        ]
    parquet.write_table(pa.table({"weight": [1.5]}), "in.parquet")
    assert (
        predict(Path("in.parquet").read_bytes(), "-", "-o", "-", "--format", "jsonl").out == '{"prediction":"plum"}\n'
    )


def test_kept_columns_are_the_inputs_own(predict):
    columns = {
        "day": pa.array([date(2020, 1, 2), None]),
        "at": pa.array([10**18 + 1, None], pa.timestamp("ns", "Europe/Berlin")),
        "price": pa.array([Decimal("1.10"), None]),
        "key": pa.array([2**63, 1], pa.uint64()),
        "hash": pa.array([b"\xff", b"ab"]),
        "count": pa.array([None, 3]),
        "tags": pa.array([["a"], None]),
        "plan": pa.array(["a", "b"]).dictionary_encode(),
        "weight": pa.array([1.5, 8.5], pa.float32()),
    }
    parquet.write_table(pa.table(columns).take([0, 1] * 6000), "in.parquet", row_group_size=5001)
    content, flags = Path("in.parquet").read_bytes(), [f"--keep={name}" for name in columns]
    predict(content, *flags, "-o", "o.parquet")
    written = parquet.read_table("o.parquet")
    given = parquet.read_table("in.parquet")
    assert written.drop("prediction").schema == given.schema
    assert written.drop(["prediction", "plan"]).equals(given.drop("plan"))
    assert written["plan"].to_pylist() == ["a", "b"] * 6000
    assert written["prediction"].to_pylist() == ["plum", "pear"] * 6000
    assert predict(content, "--keep=day", "--keep=at", "--keep=count").out.splitlines()[1:3] == [
        "2020-01-02,2001-09-09T01:46:40Z,,plum",
        ",,3,pear",
    ]


def test_a_name_never_hides_another_format(predict):
    assert ".xlsx files are not written" in predict(GOOD, "-o", "o.xlsx", status=1).err
    assert not Path("o.xlsx").exists()
    assert "written as CSV" in predict(GOOD, "-o", "o.2027").err


def test_bad_rows_are_set_aside_with_their_cells_and_the_rest_keep_their_places(predict):
    assert "line 4" in predict(BAD, "-o", "o.csv", status=1).err
    assert not Path("o.csv").exists()
    result = predict(BAD, "--rejects", "r.csv", "--scores")
    assert [row["prediction"] for row in result.rows] == ["plum", "", "", "", "pear"]
    assert [bool(row["score"]) for row in result.rows] == [True, False, False, False, True]
    assert "3 of 5 rows were set aside in r.csv" in result.err
    aside = csv.read_csv("r.csv").to_pydict()
    reasons = aside.pop("reason")
    assert aside == {"row": [1, 2, 3], "unread": ["", "c,1,2", ""], "id": ["b", "", "d"], "weight": ["'=ten", "", ""]}
    assert [reason[:17] for reason in reasons] == ['line 3, column "w', "line 4 has 3 cell", "line 5: no value "]
    predict(GOOD, "--rejects", "r.csv")
    assert Path("r.csv").read_text() == "row,reason\n"
    assert "no row could be scored" in predict('{"weight": "ten", "row": 7}', "--rejects", "r.jsonl", status=1).err
    assert json.loads(Path("r.jsonl").read_text()).items() >= {"rejected_row": 0, "row": 7, "weight": "ten"}.items()


@pytest.mark.parametrize("layout", ["{}\n{}\n", "[{},{}]"])
def test_half_an_emoji_is_kept_and_set_aside_as_a_question_mark(predict, layout):
    rows = [json.dumps({"id": "😀\ud83d", "weight": weight}) for weight in (1.5, "ten")]
    assert predict(layout.format(*rows), "--keep", "id", "--rejects", "r.csv").rows[0]["id"] == "😀?"
    assert csv.read_csv("r.csv")["id"].to_pylist() == ["😀?"]


def test_a_run_that_fails_leaves_the_earlier_output(predict):
    Path("o.csv").write_text("earlier")
    assert "absent: no such" in predict(GOOD, "-o", "o.csv", "--rejects", "absent/r.csv", status=1).err
    predict('{"weight": [1, null]}', "-o", "o.csv", "--rejects", "r.csv", status=1)
    assert csv.read_csv("r.csv")["weight"].to_pylist() == ["[1, null]"]
    assert Path("o.csv").read_text() == "earlier"


def test_no_file_is_written_over_another(svmserve):
    Path("in.csv").write_text(GOOD)
    for files in (["--rejects", "in.csv"], ["--rejects", "o.csv", "-o", "./o.csv"]):
        assert "would be lost" in svmserve("predict", "in.csv", *files, status=1).err


def test_ids_go_to_the_server_and_need_one(svmserve, predict, anywhere):
    assert ("give --url" if anywhere is svmserve else '"key"') in predict(GOOD, "--ids", "key", status=1).err


def test_the_version_column_names_the_canary(predict, anywhere):
    anywhere("upload", "m.safetensors", "-m", "m")
    anywhere("canary", "-m", "m", "-v", "2", "--share", "0.5")
    # b2sum -l 64 of m/2/KEY starts with a digit below 8 for the first of these keys, and not for the second.
    for key, version in (("a", "2"), ("c", "1")):
        result = predict(GOOD, "--with-version", "--routing-key", key)
        assert (result.rows[0]["version"], result.err) == (version, f"scored with m version {version}\n")


def test_a_parquet_column_takes_the_type_that_holds_every_batch(tmp_path):
    with TableFile(Destination.named(tmp_path / "o.parquet")) as file:
        file.add({"late": [None], "wider": [1], "mixed": [1]})
        file.add({"late": [True], "wider": [1.5], "mixed": ["a"]})
        file.finish()
    written = parquet.read_table(tmp_path / "o.parquet").to_pydict()
    assert written == {"late": [None, True], "wider": [1.0, 1.5], "mixed": ["1", "a"]}


def test_rejects_from_python_and_over_http(cli_server):
    rows = [{"weight": "ten" if n % 70 == 0 else 1.5} for n in range(150)]
    with Client(cli_server.url, KEY, chunk_bytes=1000) as client:
        client.upload("plums", plums())
        answers = client.score("plums", rows, rejects=True, explain=True)
        assert [(one.row, one.cells) for one in answers.rejects] == [(n, {"weight": "ten"}) for n in (0, 70, 140)]
        assert answers.predictions.tolist() == [None if n % 70 == 0 else "plum" for n in range(150)]
        (one,) = client.score("plums", [[1.5], [1, 2, 3]], output="decision_function", rejects=True).rejects
        assert one == Reject(1, "row 1 has 3 values, but the model takes 1", text="[1, 2, 3]")
        (one,) = client.score("plums", [[1.5], [float("inf")]], rejects=True).rejects
        assert (one.row, one.text) == (1, "[Infinity]") and "instances[1][0] is infinite" in one.reason
        (one,) = client.score("plums", pa.table({"weight": ["1.5", "ten"]}), rejects=True, ids=[7, 8]).rejects
        assert one.cells == {"weight": "ten"}
        answers = client.score("plums", f"id,weight\n{'x' * 300},1.5\nb,1.5\n".encode(), rejects=True, ids="id")
        assert answers.predictions.tolist() == [None, "plum"] and answers.rejects[0].reason.startswith("line 2: id")
    sent = {"params": {"model": "plums", "rejects": True}, "content": "id,weight\na,ten\nb,1.5\n"}
    answer = cli_server.http.post("/predict", headers={"Content-Type": "text/csv"}, **sent).json()
    assert (answer["predictions"], answer["input_columns"]) == ([None, "plum"], ["id", "weight"])
    assert answer["rejects"][0]["cells"] == ["a", "ten"]
    text = cli_server.http.post("/predict", headers={"Content-Type": "text/csv", "Accept": "text/csv"}, **sent).content
    written = csv.read_csv(io.BytesIO(text)).to_pydict()
    assert written == {"prediction": ["", "plum"], "rejected": [answer["rejects"][0]["reason"], ""]}
