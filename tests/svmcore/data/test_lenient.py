"""Setting bad rows aside: the others get the very scores that they get alone, and every row keeps its place."""

import json
from functools import cache

import numpy as np
import openpyxl
import pytest
from scipy import sparse

import svmcore
from svmcore.errors import InputError, LimitError
from svmcore.readers import read_batches

OPTIONS = {"kernel": "rbf", "validation": False}
ROWS = [
    {"size": n / 4, "colour": "red" if n % 3 else "blue", "day": f"2024-03-{n + 1:02}", "shape": [n % 2, n % 5]}
    for n in range(24)
]


@cache
def model(*columns):
    return svmcore.train([{name: row[name] for name in columns} for row in ROWS], np.arange(24) > 11, **OPTIONS)


def scored(model, source, batch_bytes=1 << 22):
    """Each row's score, or else the reason why it has none."""
    found = []
    for table in read_batches(source, expect=model.encoder.expected, batch_bytes=batch_bytes, lenient=True):
        scores = model.score(model.encoder.encode(table), "decision_function").numbers()
        assert all(scores[row] is None for row in table.rejected)
        found += [table.rejected.get(row, score) for row, score in enumerate(scores)]
    return found


@pytest.mark.parametrize("batch_bytes", [200, 1 << 22])
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_a_csv_file_with_faults_of_every_kind(batch_bytes, share):
    faults = {
        "ten,red,2024-03-01": 'column "size": expected a number, got "ten"',
        "1e999,red,2024-03-01": 'column "size": expected a finite number',
        "1,red,someday": 'column "day"',
        "1,red": "has 2 cell(s)",
        "1,red,2024-03-01,x": "has 4 cell(s)",
        "size,colour,day": "repeats the header",
    }
    good = [f'{row["size"]},"{row["colour"]}",{row["day"]}' for row in ROWS]
    own, random = model("size", "colour", "day"), np.random.default_rng(0)
    alone = dict(zip(good, own.decision_function("\n".join(["size,colour,day", *good]).encode()), strict=True))
    lines = good + [str(random.choice(list(faults) if random.random() < share else good)) for _ in range(200)]
    found = scored(own, "\n".join(["size,colour,day", *lines]).encode(), batch_bytes)
    for number, (line, answer) in enumerate(zip(lines, found, strict=True), 2):
        assert (
            answer == alone[line] if line in alone else answer.startswith(f"line {number}") and faults[line] in answer
        )


@pytest.mark.parametrize("bad", [5, None, [1, 2], {"size": "ten", "shape": [1, 2]}, {"size": 1, "shape": [1]}])
@pytest.mark.parametrize("at", [0, 2])
def test_json_rows_in_memory_or_in_a_file(bad, at):
    own = model("size", "shape")
    rows = [*ROWS[:at], bad, *ROWS[at:3]]
    for source in (rows, "\n".join(map(json.dumps, [ROWS[5], *rows])).encode()):
        found = scored(own, source)[-4:]
        assert isinstance(found.pop(at), str) and found == own.decision_function(ROWS[:3]).tolist()


def test_a_line_that_is_no_json_and_a_request_row_with_no_column():
    own = model("size", "colour")
    assert "line 2 is not one JSON value" in scored(own, json.dumps(ROWS[0]).encode() + b'\n{"size":\n')[1]
    assert 'row 1 has no column "colour"' in scored(own, [ROWS[0], {"size": 1}])[1]
    assert [type(answer) for answer in scored(own, [{"sise": 1}, 7])] == [str, str]


def test_json_lines_whose_first_line_was_cut():
    own, cut = model("size", "colour"), "\n".join(map(json.dumps, ROWS[:3])).encode()[10:]
    first, *rest = scored(own, cut)
    assert "line 1 is not one JSON value" in first and rest == own.decision_function(ROWS[1:3]).tolist()


def test_arrays_lists_and_sparse_rows():
    X = np.array([[n / 4, n % 3] for n in range(24)])
    for own in (svmcore.train(rows, X[:, 0] > 3, **OPTIONS) for rows in (X, sparse.csr_matrix(X))):
        expected = own.decision_function([[1.0, 2.0]])[0]
        sources = [
            np.array([[np.inf, 1], [1, 2], [1, -np.inf]]),
            [[1], [1, 2], ["ten", 2]],
            [{"indices": [7], "values": [1]}, {"indices": [0, 1], "values": [1, 2]}, {"indices": [0], "values": ["a"]}],
            b"0 1:1 1:2\n1 1:1 2:2\n0 1:ten\n",
        ]
        for source in sources:
            first, score, last = scored(own, source)
            assert (type(first), score, type(last)) == (str, pytest.approx(expected), str)


def test_a_bad_cell_does_not_change_how_its_column_is_read():
    own, rows = model("size"), [{"size": "1,5"}, {"size": "1,250"}]
    assert scored(own, [*rows, {"size": "ten"}])[:2] == own.decision_function([{"size": 1.5}, {"size": 1.25}]).tolist()


@pytest.mark.parametrize("mark", ".,")
def test_numerals_beside_a_bad_cell_are_read_as_without_it(mark):
    own, cells = model("size", "colour"), ["3", "-0.25", "1.250", "007", "1e-1", " 2.5", "NA", "-200", "9" * 30]
    text = "size;colour\n" + "".join(f"{cell.replace('.', mark)};red\n" for cell in cells)
    *good, word, huge = scored(own, f"{text}ten;red\n{'9' * 400};red\n".encode())
    assert good == scored(own, f"{text}ten;red\n".encode())[:-1] == scored(own, text.encode())
    assert set(map(type, good)) == {float}
    assert word.startswith("line 11") and huge.startswith("line 12")


def test_a_row_of_totals_is_set_aside():
    assert "holds the totals" in scored(model("size", "colour"), b"colour,size\nred,1\nred,2\nblue,3\nTotal,6\n")[3]


def test_a_workbook_sets_aside_what_a_csv_file_does(tmp_path):
    own, book, header = model("size", "colour"), openpyxl.Workbook(), ["colour", "size"]
    for row in (header, ["red", 1], [], header, ["red", "#DIV/0!"], ["blue", 2], ["red", 3], ["Total", 6]):
        book.active.append(row)
    book.save(tmp_path / "rows.xlsx")
    first, again, error, second, _, totals = scored(own, tmp_path / "rows.xlsx")
    assert [first, second] == own.decision_function(b"colour,size\nred,1\nblue,2\n").tolist()
    assert again.startswith("line 4 repeats") and error.startswith('line 5, column "size"')
    assert totals.startswith("line 8 holds the totals")


def test_the_rows_above_a_blank_line_and_a_second_header_are_not_lost():
    own, joined = model("size", "colour"), b"colour,size\nred,1\nred,2\n\ncolour,size\nblue,3\n"
    assert [type(answer) for answer in scored(own, joined)] == [float, float, str, float]
    with pytest.raises(InputError, match="line 5 repeats the header"):
        own.predict(joined)


def test_a_fault_of_the_whole_file_is_still_an_error():
    with pytest.raises(InputError, match='no column "colour"'):
        scored(model("size", "colour"), b"size,hue\n1,red\n")


def test_tiny_rows_cannot_become_a_huge_table():
    wide = ",".join(["size", *(f"c{j}" for j in range(999))]).encode() + b"\n" + (b"1," * 999 + b"1\n") * 300
    with pytest.raises(LimitError, match="too many to set aside"):
        scored(model("size"), wide + b"1\n" * 20_000)
