"""Tables as business systems export them: numbered, dated in house styles, with notes, prices and tick boxes."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import svmcore
from svmcore.data import ReadOptions
from svmcore.errors import InputError
from svmcore.preprocessing import Encoder
from svmcore.readers import read_table

ROWS = 120
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=ROWS).round(3)
SORTED = np.repeat(["a", "b"], ROWS // 2)
ISSUED = 10_000 + np.cumsum(RANDOM.integers(1, 50, ROWS))
ONE_TWICE = np.r_[np.arange(5), np.arange(4, ROWS - 1)]


def saved(columns, **options):
    return pd.DataFrame(columns).to_csv(index=False, **options).encode()


def kind(name, cells, **options):
    return Encoder.fit(read_table(saved({name: cells, "x": NOISE[: len(cells)]})), **options).columns[0].kind


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, RANDOM.permutation(ISSUED)) for name in ("CustomerNumber", "order_no", "customerid", "ID_client")),
        ("account", ISSUED),
        ("case", np.arange(1001, 1061)),
        ("id", ONE_TWICE),
        ("n", ONE_TWICE),
        ("", np.tile(np.arange(ROWS // 2), 2)),
        ("parcel", [str(10**19 + 7919 * i) for i in range(ROWS)]),
        ("address", [f"192.168.100.{i}" for i in range(ROWS)]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ids_cannot_leak_the_order_of_the_rows(name, cells):
    assert kind(name, cells) == "unused"


def test_a_row_number_with_a_repeat_is_left_out_of_an_array_too():
    assert [column.name for column in Encoder.fit(read_table(np.c_[ONE_TWICE, NOISE])).left_out] == ["0"]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("hour", np.arange(ROWS) % 24, "numeric"),
        ("year", np.arange(1950, 2020), "numeric"),
        ("Reynolds number", np.geomspace(100, 1e6, ROWS).round(), "numeric"),
        ("population", np.sort(RANDOM.choice(10**7, ROWS, replace=False)), "numeric"),
        ("store_id", RANDOM.choice([3, 17, 950], ROWS), "category"),
        ("ticked", ["1", ""] * 60, "category"),
        ("description", [f"CARD CORNER SHOP {37 * i}" for i in range(ROWS)], "text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_columns_that_resemble_ids_or_constants_are_kept(name, cells, expected):
    assert kind(name, cells) == expected


@pytest.mark.parametrize(
    ("form", "hours_ahead", "step"),
    [
        ("%Y%m%d", 0, "17D"),
        ("%d%b%Y", 0, "17D"),
        ("%A, %B %d, %Y", 0, "17D"),
        ("%Y%m%d%H%M%S", 0, "401h"),
        ("%Y%m%dT%H%M%SZ", 0, "401h"),
        ("%a %b %d %H:%M:%S %Y", 0, "401h"),
        ("%Y-%m-%d %H:%M:%S GMT", 0, "401h"),
        ("%Y-%m-%d %H:%M:%S +0100", 1, "401h"),
        ("%d/%b/%Y:%H:%M:%S -0330", -3.5, "401h"),
        ("%b-%y", 0, "MS"),
        ("%B %Y", 0, "MS"),
        ("%m/%Y", 0, "MS"),
    ],
)
def test_dates_in_house_styles_are_the_same_moments(form, hours_ahead, step):
    moments = pd.date_range(datetime(2021, 1, 1, tzinfo=UTC), periods=40, freq=step)
    clean, styled = (
        read_table(saved({"booked": cells, "x": NOISE[:40]}))
        for cells in (moments, (moments + pd.Timedelta(hours=hours_ahead)).strftime(form))
    )
    encoder = Encoder.fit(styled)
    np.testing.assert_allclose(encoder.encode(styled).X, Encoder.fit(clean).encode(clean).X)
    row = {"booked": styled.cells("booked")[7], "x": NOISE[7].item()}
    np.testing.assert_allclose(encoder.encode([row]).X[0], encoder.encode(clean).X[7])


@pytest.mark.parametrize("cells", [np.tile(np.arange(45_000, 45_060), 2), ["week 1", "week 2"] * 60])
def test_one_class_leaves_out_a_date_column_however_it_is_written(cells):
    assert kind("Reading Date", cells, one_class=True) == "unused"


@pytest.mark.parametrize("count", [1, 6, 1000])
@pytest.mark.parametrize(
    "columns",
    [
        {"y": ["a", "b"], "note": ["hello\nbest wishes, Tom", "thanks"]},
        {"note": ["well, then\nbye", "thanks"], "y": ["a", "b"]},
        {"n": ["1", "2"], "address": ["1 Main St, Town\n12345, USA", "none given"], "y": ["a", "b"]},
    ],
)
def test_a_quoted_cell_with_commas_and_line_breaks_stays_one_cell(columns, count):
    columns = {name: cells * count for name, cells in columns.items()}
    table = read_table(saved(columns), ReadOptions(header=True))
    assert {name: table.cells(name) for name in columns} == columns


def test_two_stray_quotes_that_pair_up_swallow_no_rows():
    content = b"ham\tfine\nspam\tcall\n" * 5 + b'ham\t"so it goes\nspam\twin now\nham\ta pipe of 12"\n'
    assert read_table(content, ReadOptions(header=False)).cells(0) == ["ham", "spam"] * 6 + ["ham"]


def test_a_header_repeated_by_joining_files_is_refused():
    with pytest.raises(InputError, match="line 4 repeats the header"):
        read_table(b"y,colour\na,red\nb,blue\n" * 2, expect=["y"])


@pytest.mark.parametrize("svm_type", ["auto", "svr"])
def test_a_target_in_a_currency_trains_and_evaluates(svm_type):
    prices = saved({"x": NOISE, "y": [f"${9000 + 1000 * x:,.2f}" for x in NOISE]})
    assert svmcore.train(prices, target="y", type=svm_type, validation=False).evaluate(prices).r2 > 0.98


def test_class_codes_that_are_equal_as_numbers_stay_apart():
    content = saved({"x": [0.5, 5.5, 9.5] * 3, "y": ["1.1", "1.10", "1.2"] * 3})
    model = svmcore.train(content, target="y", type="svc")
    assert (model.classes, model.evaluate(content).accuracy) == (["1.1", "1.10", "1.2"], 1)


def test_class_weight_may_spell_a_label_with_its_sign():
    model = svmcore.train(b"+1 1:1\n-1 1:2\n", class_weight={"+1": 3})
    assert tuple(model.machine.class_weight) == (1, 3)


def test_positions_in_options_count_the_files_own_columns():
    content = saved({"y": SORTED, "x": NOISE, "z": NOISE**2, "q": NOISE**3})
    assert list(svmcore.train(content, target=0, ignore=[1, -1], validation=False).report.left_out) == ["x", "q"]
    with pytest.raises(InputError, match="both `target` and `categorical`"):
        svmcore.train(content, target="y", categorical="y")


def test_text_in_a_json_row_has_the_models_decimal_comma():
    encoder = Encoder.fit(read_table(saved({"x": NOISE + 1e-4, "z": NOISE**2}, sep=";", decimal=",")))
    X = encoder.encode([{"x": cell, "z": 0} for cell in (1.234, "1,234", "1.234")]).X
    assert len(set(X[:, 0])) == 1


def test_a_frames_categories_are_categories_even_if_they_spell_numbers():
    cells = ["1", "2", "30"] * 4
    frame = pd.DataFrame({"c": pd.Categorical(cells)})
    for source in (frame, frame.to_parquet(), pl.DataFrame({"c": pl.Series(cells, dtype=pl.Categorical)})):
        assert Encoder.fit(read_table(source)).columns[0].kind == "category"


def test_whole_labels_in_a_categorical_series_with_gaps_stay_whole():
    classes = svmcore.train(NOISE[:9, None], pd.Series(pd.Categorical([1, 2, None] * 3))).classes
    assert [(label, type(label)) for label in classes] == [(1, int), (2, int)]


def test_an_arrow_table_and_a_masked_array_have_their_gaps():
    for source in (pa.table({"x": [1, None, 3]}), np.ma.masked_equal([[1], [-999], [3]], -999)):
        table = read_table(source)
        encoded = Encoder.fit(table, scale=False).encode(table)
        assert (encoded.X[:, 0].tolist(), encoded.empty) == ([1, 2, 3], (1,))


def test_pandas_marks_for_a_gap_are_gaps_in_lists_too():
    days = pd.date_range("2024-01-01", periods=4)
    rows = [{"day": day, "n": n} for day, n in zip([*days, pd.NaT], [1, pd.NA, 5, 2, 2], strict=True)]
    model = svmcore.train(rows, [pd.NA, "a", "b", "a", "b"])
    assert (model.classes, model.report.rows_without_target) == (["a", "b"], 1)
    assert [column.kind for column in model.encoder.columns] == ["date", "numeric"]
    assert model.score([{"day": pd.NaT, "n": pd.NA}]).predictions() == [None]


@pytest.mark.parametrize("first", [b"x,?,a", b"x,,a"])
def test_a_first_row_whose_numbers_are_missing_is_no_header(first):
    assert read_table(first + b"\nu,2,b\nv,4,c\nq,5,d\n").cells(0) == ["x", "u", "v", "q"]


def test_a_frame_with_numbered_columns_is_matched_by_those_numbers():
    frame = pd.DataFrame({0: NOISE, 1: NOISE**2})
    encoder = Encoder.fit(read_table(frame))
    np.testing.assert_array_equal(encoder.encode(frame[[1, 0]]).X, encoder.encode(frame).X)


@pytest.mark.parametrize(
    ("cells", "encoding"),
    [(["Москва", "Казань", "Самара"], "cp1251"), (["é"], "utf-8"), (["±"], "utf-8")],
)
def test_repetitive_cells_keep_their_letters(cells, encoding):
    content = "город;цена\n" * (encoding == "cp1251") + "".join(f"{cell};5\n" for cell in cells * 30)
    assert read_table(content.encode(encoding), ReadOptions(header=encoding == "cp1251")).cells(0) == cells * 30


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("form", ["{}€", "€{}", "£{}", "{}°", "{} °C"])
def test_any_one_sign_is_a_unit_whatever_the_code_page_makes_of_it(form, encoding):
    content = "a;b\n" + "".join(f"{form.format(n % 7)};{n % 2}\n" for n in range(60))
    trained, clean = (Encoder.fit(read_table(content.encode(one))) for one in (encoding, "utf-8"))
    for encoder, rows in ((trained, [{"a": form.format(5), "b": 0}]), (clean, content.encode(encoding))):
        assert {"a": 5, "b": 0} in encoder.decode(encoder.encode(rows).X)


def test_one_currency_never_stands_for_another():
    encoder = Encoder.fit(read_table([{"price": f"€{n}"} for n in (3, 5, 9)]))
    with pytest.raises(InputError, match='got "£5"'):
        encoder.encode([{"price": "£5"}])
