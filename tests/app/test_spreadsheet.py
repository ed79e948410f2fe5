import csv
import io

import numpy as np
import pyarrow as pa
import pytest

from svmserve.spreadsheet import csv_header, csv_rows


def csv_blocks(columns):
    return csv_header(list(columns)), csv_rows(list(columns.values()))


def read_back(columns):
    return list(csv.reader(io.StringIO(b"".join(csv_blocks(columns)).decode(), newline="")))


@pytest.mark.parametrize(
    "holder", [list, lambda cells: np.array(cells, object), lambda cells: pa.chunked_array([cells])]
)
def test_formulas_become_text_and_nothing_else_changes(holder):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", '=HYPERLINK("x","y")', "\uff1d1"]
    plain = ["-5", "+1.5e3", "-0,5", "007", "a=b", "x;=1+1", 'say "hi"', "two\nlines", "né", "", " padded "]
    expected = [[f"'{text}"] for text in formulas] + [[text] for text in plain]
    assert read_back({"=name": holder(formulas + plain)}) == [["'=name"], *expected]
    assert [read_back({"alone": holder([text])})[1] for text in formulas + plain] == expected


def test_a_separator_of_another_locale_cannot_start_a_cell():
    assert b"".join(csv_blocks({"a": ["x;=1+1", "y\t=2"]})) == b'a\n"x;=1+1"\n"y\t=2"\n'


def test_labels_keep_their_type_and_an_empty_answer_keeps_its_row():
    assert read_back({"a": np.array([2**53 + 1, -1]), "b": np.array([True, False]), "c": [True, None]})[1:] == [
        ["9007199254740993", "true", "true"],
        ["-1", "false", ""],
    ]
    assert read_back({"a": np.array([np.nan, -0.1, np.nan])})[1:] == [[""], ["-0.1"], [""]]


def test_rows_stay_in_order_across_blocks():
    count = 450_001
    assert b"".join(csv_blocks({"n": np.arange(count)})).split() == [b"n", *(b"%d" % n for n in range(count))]
