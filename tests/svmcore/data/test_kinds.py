"""What each column is taken for, and what is left out."""

from datetime import datetime, timedelta

import numpy as np
import pytest

import svmcore
from svmcore.data import ReadOptions
from svmcore.errors import InputError
from svmcore.preprocessing import Encoder
from svmcore.readers import read_table
from svmcore.schema import infer, labelled

RANDOM = np.random.default_rng(0)
AMOUNTS = [f"{value:.2f}" for value in RANDOM.normal(50, 10, 200)]
FIRST, LAST = ["Ann", "Bob", "Cy", "Di", "Ed"] * 4, ["Ames", "Boyd", "Cole", "Dunn", "Egan", "Ford", "Gray"] * 3


def fitted(cells, name="c", **options):
    lines = [f"{cell};{AMOUNTS[i % 200]}\n" for i, cell in enumerate(cells)]
    table = read_table((f"{name};other\n" + "".join(lines)).encode(), ReadOptions(header=True))
    return Encoder.fit(table, schema=infer(table, **options))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([*AMOUNTS, "", " ", "?", "NA", "n/a", "NaN"], "numeric"),
        ([f"${amount}" for amount in AMOUNTS], "numeric"),
        ([f"{amount} kg" for amount in AMOUNTS], "numeric"),
        (["01", "02", "X1"] * 3, "category"),
        (["0", "1", "2", "3+"] * 20, "category"),
        (["2B", "3B", "4B"] * 5, "category"),
        (["Yes", "no", "YES", ""] * 5, "boolean"),
        (["2024-01-31", "2024-02-01T10:00:00+02:00", ""] * 5, "date"),
        ([f"the parcel came {days} days late" for days in range(30)], "text"),
        ([f"{first} {last}" for first, last in zip(FIRST, LAST, strict=False)], "unused"),
        ([f"{number}-AB" for number in range(1000, 1050)], "unused"),
        ([f"2024-01-15-{number}" for number in range(1000, 1050)], "unused"),
        (range(1, 31), "unused"),
        (RANDOM.permutation(50), "unused"),
        (range(10_001, 10_400, 2), "unused"),
        (range(1990, 2025), "numeric"),
        (RANDOM.choice(10**6, 200, replace=False), "numeric"),
        (["2024"] * 9, "unused"),
        (["x"] * 9, "unused"),
        ([""] * 9, "unused"),
    ],
    ids=lambda value: value if isinstance(value, str) else str(value[0]),
)
def test_kind(cells, kind):
    encoder = fitted(cells)
    assert encoder.columns[0].kind == kind
    assert [column.name for column in encoder.left_out] == (["c"] if kind == "unused" else [])


@pytest.mark.parametrize("name", ["id", "customer_id", "PassengerId", "row", ""])
def test_different_whole_numbers_under_the_name_of_an_id_are_left_out(name):
    assert fitted([907, 13, 5521, 48], name).columns[0].kind == "unused"
    assert fitted([907, 13, 5521, 48], "paid").columns[0].kind == "numeric"


@pytest.mark.parametrize("cell", ["12kg", "about 3", "#DIV/0!", "(3.5)", "inf", "ten"])
@pytest.mark.parametrize("numbers", [AMOUNTS * 10, AMOUNTS[:3], ["1", "2", "3"] * 9], ids=["many", "few", "whole"])
def test_one_bad_cell_is_an_error_and_never_retypes_the_column(numbers, cell):
    with pytest.raises(InputError) as error:
        fitted([*numbers, cell])
    assert f'line {len(numbers) + 2}, column "c"' in str(error.value)
    assert f'"{cell}"' in str(error.value)


def test_many_spoilt_numbers_are_an_error_too():
    with pytest.raises(InputError, match="line 3"):
        fitted([f"({amount})" if i % 3 else amount for i, amount in enumerate(AMOUNTS)])


def test_options_override_the_kind():
    assert fitted([*AMOUNTS, "12kg"], ignore=["c"]).columns[0].kind == "unused"
    encoder = fitted(["1", "2", "3", "1"], categorical=["c"])
    assert encoder.columns[0].levels == ("1", "2", "3")
    X = encoder.encode([{"c": cell, "other": 50} for cell in ("2", 2, 2.0, "2.0")]).X
    np.testing.assert_array_equal(X[:, 1:], [[0, 1, 0]] * 4)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], 'line 2.*told apart, got "01/02/2024"'),
        (["13/02/2024", "02/13/2024"], r"line 3.*\(day first\)"),
        (["2024-01-31", "2024-02-31"], "line 3.*2024-02-31"),
        (["2024-01-31", "2024-02-01", "soon"], "line 4.*soon"),
    ],
)
def test_unclear_dates_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        fitted(cells)


def test_a_fold_has_the_kinds_of_the_whole_table_and_its_own_statistics():
    table = read_table(np.c_[np.arange(30), np.arange(30) % 7])
    encoder = Encoder.fit(table.take([2, 5, 10]))
    assert [column.kind for column in encoder.columns] == ["unused", "numeric"]
    assert encoder.encode([[0, 10 / 3]]).X[0, 0] == pytest.approx(0)


def test_a_row_number_cannot_leak_the_label_of_a_sorted_file():
    noise = np.random.default_rng(1).normal(size=200)
    rows = [{"n": i, "who": f"u{i}", "noise": noise[i], "y": "ab"[i >= 100]} for i in range(200)]
    model = svmcore.train(rows, target="y", validation=False)
    assert set(model.report.left_out) == {"n", "who"}
    scores = model.decision_function([{"n": 0, "who": "u0", "noise": 0}, {"n": 199, "who": "u199", "noise": 0}])
    assert scores[0] == scores[1]
    with pytest.raises(InputError, match=r'no column is left to learn from \("id": it numbers the rows'):
        svmcore.train([{"id": row["n"], "y": row["y"]} for row in rows], target="y")


@pytest.mark.parametrize("x", [[0, 1, 3, 4], range(30)], ids=["four rows", "a column that counts up"])
def test_a_constant_column_changes_no_score(x):
    y = [int(value > 2) for value in x]
    alone, beside = [[value] for value in x], [[value, 2024] for value in x]
    scores = [svmcore.train(rows, y, validation=False).decision_function(rows) for rows in (alone, beside)]
    np.testing.assert_array_equal(*scores)


def readings(start, count, stamp, seed):
    values = np.random.default_rng(seed).normal(size=(count, 2)).tolist()
    return [{"t": stamp(start + timedelta(hours=i)), "a": a, "b": b} for i, (a, b) in enumerate(values)]


@pytest.mark.parametrize("stamp", [str, datetime.timestamp, lambda t: t.strftime("%d/%m/%Y %H:%M")])
def test_one_class_leaves_the_time_out_so_next_month_is_no_anomaly(stamp):
    model = svmcore.train(readings(datetime(2024, 1, 1), 700, stamp, 0), type="one_class", validation=False)
    assert list(model.report.left_out) == ["t"]
    assert 0.03 < (model.predict(readings(datetime(2024, 2, 1), 700, stamp, 1)) == -1).mean() < 0.1


def test_next_months_dates_lie_beside_the_last_of_training():
    encoder = Encoder.fit(read_table([{"t": row["t"]} for row in readings(datetime(2024, 1, 1), 700, str, 0)]))
    seen = encoder.encode(readings(datetime(2024, 1, 1), 700, str, 0)).X
    later = encoder.encode(readings(datetime(2024, 3, 1), 50, str, 0)).X
    assert encoder.feature_names() == ["t=trend", "t=sin(day)", "t=cos(day)", "t=sin(week)", "t=cos(week)"]
    # A week is a quarter of the period, and so under one standard deviation of the trend.
    assert np.linalg.norm(later[:, None] - seen, axis=2).min(axis=1).max() < 0.9


@pytest.mark.parametrize(
    ("name", "target", "rows", "left_out", "numeric"),
    [
        ("penguins.csv", "species", 344, [], 5),
        ("titanic.csv", "Survived", 891, ["PassengerId", "Name", "Ticket"], 5),
        ("Telco-Customer-Churn.csv", "Churn", 7043, ["customerID"], 4),
        ("bank-additional.csv", "y", 4119, [], 10),
        ("adult.data", 14, 32561, [], 6),
        ("winequality-red.csv", "quality", 1599, [], 11),
        ("housing.csv", "median_house_value", 20640, [], 8),
        ("sms.tsv", 0, 5574, [], 0),
    ],
)
def test_real_files(data, name, target, rows, left_out, numeric):
    table = labelled(read_table(data / name, expect=[target]), target).table
    encoder = Encoder.fit(table)
    assert len(table) == rows
    assert [column.name for column in encoder.left_out] == left_out
    assert sum(column.kind == "numeric" for column in encoder.columns) == numeric
