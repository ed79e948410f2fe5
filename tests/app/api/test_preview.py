"""/preview."""

import gzip

from tests.app.api.samples import refusal

ROWS = "".join(f"C{n:04};{n % 7},5;{n % 3 + 1};{'ab'[n % 2]};{'yes' if n % 4 else 'no'}\n" for n in range(200))
FILE = "customer;bill;region;plan;left\n" + ROWS


def preview(http, content=FILE, **options):
    return http.post("/preview", files={"file": ("rows.csv", content)}, data=options)


def kinds(answer):
    return {column["name"]: column["kind"] for column in answer.raise_for_status().json()["columns"]}


def test_it_gives_the_dialect_and_each_columns_kind_with_no_target(http):
    answer = preview(http)
    assert list(kinds(answer).values()) == ["unused", "numeric", "numeric", "category", "category"]
    found = answer.json()
    assert (found["rows"], found["type"], found["dialect"]["separator"]) == (200, None, ";")
    assert found["columns"][3]["examples"] == ["a", "b"]
    assert "ids" in found["columns"][0]["note"]


def test_its_kinds_are_those_that_training_then_uses(server, http, tmp_path):
    options = {"target": "plan", "categorical": "region", "validation": "false"}
    answer = preview(http, **options)
    assert (answer.json()["type"], answer.json()["classes"]) == ("svc", ["a", "b"])
    (tmp_path / "rows.csv").write_text(FILE)
    trained = server.train("previewed", tmp_path / "rows.csv", **options)["report"]["columns"]
    assert kinds(answer) == {name: own["kind"] for name, own in trained.items()} | {"plan": "target"}
    assert kinds(answer)["region"] == "category"


def test_a_cell_that_holds_a_list_is_shown_as_one(http):
    answer = preview(http, "".join(f'{{"embedding": [{n}.5, 2.5], "kind": "{"ab"[n % 2]}"}}\n' for n in range(20)))
    assert kinds(answer) == {"embedding": "vector", "kind": "category"}
    assert answer.json()["columns"][0]["examples"][:2] == ["[0.5, 2.5]", "[1.5, 2.5]"]


def test_only_the_head_is_read_so_a_file_may_be_cut_short(http):
    content = (FILE + ROWS * 3000).encode()
    assert 200 < preview(http, content[:-7] + b'"\xff').json()["rows"] < 50_000
    assert 200 < preview(http, gzip.compress(content, 1)[:-100]).json()["rows"] < 50_000


def test_what_training_would_refuse_in_the_first_rows_is_a_warning(http):
    answer = preview(http, "size,kind\n1,a\n2,a\n", target="kind")
    assert kinds(answer) == {"size": "numeric", "kind": "target"}
    assert "every row has the label" in answer.json()["warnings"][0]


def test_a_wide_table_lists_its_first_columns_and_its_last(http):
    content = ",".join(f"c{j}" for j in range(600)) + "\n" + ("1," * 599 + "2\n") * 3
    assert list(kinds(preview(http, content)))[-2:] == ["c499", "c599"]


def test_bad_options_and_files_are_refused(http):
    assert "no column" in refusal(preview(http, target="nothing"), 422)
    assert "plan" in refusal(preview(http, numeric="plan"), 422)
    assert "empty" in refusal(preview(http, ""), 422)
    assert "fewer rows" in refusal(http.post("/preview", json={"instances": [[1.5]] * 20_000}), 413)
