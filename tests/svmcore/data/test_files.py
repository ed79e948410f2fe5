"""Files as people save them give the same vectors and labels as a clean one, or a message that names the cause."""

import csv
import gzip
import io
import json
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from svmcore.data import Limits, ReadOptions
from svmcore.errors import InputError, LimitError
from svmcore.preprocessing import Encoder
from svmcore.readers import read_head, read_table
from svmcore.schema import labelled

NAMES = ["amount", "count", "city", "member", "joined", "y"]
CITIES = ["Köln", "São Paulo", "Paris, 8e"]


def sample(count):
    random = np.random.default_rng(0)
    return [
        [
            round(float(random.normal(900, 1500)), 2),
            int(random.integers(9)),
            CITIES[random.integers(3)],
            bool(random.integers(2)),
            date(2024, int(random.integers(1, 13)), int(random.integers(1, 29))),
            ["kept", "lost"][random.integers(2)],
        ]
        for _ in range(count)
    ]


def text(rows, names=NAMES, amount=str, day=str, **dialect):
    out = io.StringIO()
    writer = csv.writer(out, **{"lineterminator": "\n", **dialect})
    writer.writerows([names] if names else [])
    writer.writerows([amount(a), n, city, member, day(joined), y] for a, n, city, member, joined, y in rows)
    return out.getvalue()


def workbook(rows, cover=False):
    book = openpyxl.Workbook()
    if cover:
        book.active.append(["Exported on Monday"])
    sheet = book.create_sheet() if cover else book.active
    for row in [["Customers"], [], NAMES, *rows[:5], [], *rows[5:]]:
        sheet.append(row)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def records(rows):
    return [dict(zip(NAMES, [*row[:4], str(row[4]), row[5]], strict=True)) for row in rows]


def after_line(content, number, extra):
    lines = content.splitlines(keepends=True)
    return "".join([*lines[:number], extra, *lines[number:]])


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "semicolons": lambda rows: text(rows, delimiter=";"),
    "tabs": lambda rows: text(rows, delimiter="\t"),
    "bars": lambda rows: text(rows, delimiter="|"),
    "all quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "space after comma": lambda rows: text(rows, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "padded": lambda rows: text(rows, delimiter=";").replace(";", " ;  "),
    "crlf": lambda rows: text(rows, lineterminator="\r\n"),
    "cr": lambda rows: text(rows, lineterminator="\r"),
    "no last line end": lambda rows: text(rows).rstrip(),
    "blank lines": lambda rows: after_line(text(rows, delimiter=";"), 4, "\n") + "\n\n",
    "line of spaces": lambda rows: after_line(text(rows), 4, "   \n"),
    "separator rows": lambda rows: text(rows) + ",,,,,\n" * 3,
    "trailing separator": lambda rows: text(rows, lineterminator=",\n"),
    "trailing separator below the header": lambda rows: text([]) + text(rows, None, lineterminator=",\n"),
    "title": lambda rows: "Customers,,,,,\n,,,,,\n" + text(rows),
    "export details": lambda rows: "# Exported: 2024-01-01\nSource,the shop\n" + text(rows),
    "long comment": lambda rows: "# made by the shop, with care\n" * 40 + text(rows),
    "blank line among quotes": lambda rows: after_line(text(rows), 4, "\n\n"),
    "sep line": lambda rows: "sep=;\n" + text(rows, delimiter=";"),
    "header case": lambda rows: text(rows, [f" {name.upper()} " for name in NAMES]),
    "decimal comma": lambda rows: text(rows, amount=lambda v: str(v).replace(".", ","), delimiter=";"),
    "quoted decimal comma": lambda rows: text(rows, amount=lambda v: str(v).replace(".", ",")),
    "thousands points": lambda rows: text(rows, amount=german, delimiter=";"),
    "thousands commas": lambda rows: text(rows, amount="{:,.2f}".format),
    "exponents": lambda rows: text(rows, amount="{:.8e}".format),
    "day first": lambda rows: text(rows, day=lambda d: d.strftime("%d/%m/%Y")),
    "month first": lambda rows: text(rows, day=lambda d: f"{d.month}/{d.day}/{d.year}"),
    "dotted dates": lambda rows: text(rows, day=lambda d: d.strftime("%d.%m.%Y")),
    "month names": lambda rows: text(rows, day=lambda d: d.strftime("%d %b %Y")),
    "decomposed accents": lambda rows: text(rows).replace("ö", "o\u0308", 3),
    "a level in capitals": lambda rows: text(rows).replace("São Paulo", "SÃO PAULO", 1),
    "bom": lambda rows: text(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: text(rows, delimiter="\t").encode("utf-16"),
    "windows-1252": lambda rows: text(rows).encode("cp1252"),
    "gzip": lambda rows: gzip.compress(text(rows).encode()),
    "json lines": lambda rows: "".join(json.dumps(row) + "\n" for row in records(rows)),
    "json array": lambda rows: json.dumps(records(rows), indent=1),
    "parquet": lambda rows: pd.DataFrame(rows, columns=NAMES).astype({"city": "category"}).to_parquet(),
    "xlsx": workbook,
    "xlsx with a cover sheet": lambda rows: workbook(rows, cover=True),
    "pandas": lambda rows: pd.DataFrame(rows, columns=NAMES).astype({"joined": "datetime64[ns]"}),
    "polars": lambda rows: pl.DataFrame(rows, NAMES, orient="row"),
    "json rows": records,
}


def learnt(source, target="y", **options):
    source = source.encode() if isinstance(source, str) else source
    found = labelled(read_table(source, expect=[target], **options), target)
    encoder = Encoder.fit(found.table)
    return encoder, encoder.encode(found.table).X, found.y.tolist()


@pytest.mark.parametrize("count", [40, 400], ids=["small", "large"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_trains_and_scores_like_the_clean_file(form, count):
    rows = sample(count)
    encoder, clean, _ = learnt(text(rows))
    amounts = np.array([row[0] for row in rows])
    np.testing.assert_allclose(clean[:, 0], (amounts - amounts.mean()) / amounts.std(), atol=1e-12)

    source = FORMS[form](rows)
    _, X, y = learnt(source)
    scored = encoder.encode(source.encode() if isinstance(source, str) else source)
    assert y == [row[-1] for row in rows]
    np.testing.assert_allclose(X, clean, atol=1e-12)
    np.testing.assert_allclose(scored.X, clean, atol=1e-12)
    assert all("title" in warning or "sheets" in warning or "cp1252" in warning for warning in scored.warnings)


@pytest.mark.parametrize("title", ["", "Customers\n", "Customers,,,,,\n,,,,,\n"])
def test_a_file_with_no_header_keeps_its_first_row(title):
    rows = sample(40)
    encoder, X, _ = learnt(title + text(rows, None), target=-1)
    assert not encoder.named
    np.testing.assert_array_equal(X, learnt(text(rows))[1])


@pytest.mark.parametrize("count", [25, 2500], ids=["small", "large"])
def test_a_decimal_comma_far_down_one_column_holds_for_the_others(count):
    encoder = learnt("a;b;y\n" + "7;1.100;p\n3;2.100;q\n" * count + "2,5;1.600;p\n")[0]
    assert encoder.example()["b"] == 1600


def test_the_sheet_to_score_is_the_first_with_the_columns_that_the_model_uses():
    encoder = learnt("row_id,a,b,y\n" + "".join(f"{i},{i % 2 * 2},{i % 4 // 2 * 2},{i % 3}\n" for i in range(40)))[0]
    assert [column.name for column in encoder.left_out] == ["row_id"]
    sheets = {
        "notes": [["row_id", "a"], [1, 7]],
        "glossary": [["a", "the first"], ["b", "the second"]],
        "new": [["a", "b"], [2, 0]],
        "old": [["row_id", "a", "b"], [1, 0, 2]],
    }
    book, out = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out)
    assert encoder.encode(out.getvalue()).X.tolist() == [[1, -1]]


def test_skipped_titles_are_reported_in_scoring_too():
    encoder = learnt("x,y\n1,a\n2,b\n")[0]
    X, warnings, *_ = encoder.encode(b"Exported,today\n\nx,y\n1,a\n2,b\n")
    assert X.tolist() == [[-1], [1]]
    assert warnings == ("1 line(s) above the table were read as its title",)


def test_the_numbered_header_of_pandas_is_never_taken_for_a_row():
    assert len(read_table(b"0,1,2\n1.5,2,0\n2.5,1,1\n")) == 2
    with pytest.raises(InputError, match="header=true"):
        read_table(b"0,1,2\n15,2,0\n25,1,1\n")
    assert len(read_table(b"0,1\n1.5,0\n2.5,1\n")) == 3


def test_columns_of_numbers_may_be_set_apart_by_spaces():
    table = read_table(b" 1.5  2 a\n10.5 20 b\n")
    assert [table.cells(j) for j in range(3)] == [["1.5", "10.5"], ["2", "20"], ["a", "b"]]


def test_a_header_that_could_be_data_is_asked_about():
    content = b"size,2019,2020\n1,2,3\n4,5,6\n"
    with pytest.raises(InputError, match="line 1 may be a header or a row of data"):
        read_table(content)
    assert read_table(content, ReadOptions(header=True)).names == read_table(content, expect=["size"]).names
    assert len(read_table(content, ReadOptions(header=False))) == 3


@pytest.mark.parametrize("count", [5, 400])
@pytest.mark.parametrize(("last", "cells"), [("1,2,a,true,2024-01-01,kept,extra", 7), ("1,2,a", 3)])
def test_a_ragged_last_line_is_an_error_with_its_number(count, last, cells):
    with pytest.raises(InputError, match=rf"line {count + 2} has {cells} cell\(s\) where the table has 6"):
        read_table((text(sample(count)) + last).encode())


@pytest.mark.parametrize("count", [1, 3000])
def test_a_row_that_starts_with_a_hash_is_a_row(count):
    assert read_table(b"tag,x\n" + b"#1,2\na,3\n" * count).cells("tag") == ["#1", "a"] * count


def test_a_name_with_brackets_means_that_very_file(tmp_path):
    (tmp_path / "x1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "x[1].csv").write_text("a,b\n3,4\n")
    assert read_table(tmp_path / "x[1].csv").cells("a") == ["3"]


@pytest.mark.parametrize("count", [1, 1000])
def test_a_stray_quote_swallows_no_rows_and_a_quoted_line_break_splits_none(count):
    stray = read_table(b'ham\t"so it goes\nspam\twin now\nham\tas "they" say"\n' * count, ReadOptions(header=False))
    assert stray.cells(0) == ["ham", "spam", "ham"] * count
    broken = read_table(b"y,text\n" + b'a,"two\nlines"\nb,one\n' * count)
    assert broken.cells("text") == ["two\nlines", "one"] * count
    assert broken.place(1) == "line 4"


def test_an_unclosed_quote_is_named():
    with pytest.raises(InputError, match="line 3 opens a quote"):
        read_table(b'a,b,c\n1,x,2\n3,"y,y,4\n5,"z,z",6\n7,w,8\n')


@pytest.mark.parametrize("count", [40, 400])
def test_messages_count_lines_as_an_editor_does(count):
    content = "Title\n\n" + after_line(text(sample(count), delimiter=";"), 3, "\n\n12kg;1;Köln;True;2024-01-01;kept\n")
    with pytest.raises(InputError, match=r'line 8, column "amount".*"12kg"'):
        learnt(content)


def test_a_totals_row_is_refused():
    with pytest.raises(InputError, match="line 5 holds the totals"):
        read_table(b"item,price,y\na,1,2\nb,2,3\nc,4,1\nTotal,7,6\n")


def test_a_comma_that_could_be_either_mark_is_refused_unless_the_file_or_the_model_settles_it():
    unclear = "x;y\n1,234;a\n2,500;b\n"
    with pytest.raises(InputError, match=r'line 2, column "x".*"1,234"'):
        learnt(unclear)
    for other, values in (("0,5", [1.234, 2.5]), ("0.5", [1234, 2500])):
        encoder, X, _ = learnt(f"x;z;y\n1,234;{other};a\n2,500;7;b\n")
        assert [row["x"] for row in encoder.decode(X)] == values
    encoder, _, _ = learnt("x;y\n1,5;a\n2,25;b\n")
    assert encoder.decode(encoder.encode(unclear.encode()).X) == [{"x": 1.234}, {"x": 2.5}]
    assert encoder.decode(encoder.encode(b"x,y\n1.234,a\n").X) == [{"x": 1.234}]


def test_one_named_column_is_not_split_at_its_commas():
    table = read_table(b"message\nhello, you\nyes, me\nno, not now\n", expect=["message"])
    assert table.cells("message") == ["hello, you", "yes, me", "no, not now"]


@pytest.mark.parametrize("level", ["岛耗澜枫", "Buë Gélü", "€ ½", "👩\u200d🔬"])
def test_utf_8_is_never_taken_for_a_code_page(level):
    assert read_table(f"x,y\n{level},1\n".encode()).cells("x") == [level]


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


@pytest.mark.parametrize("form", [np.asfortranarray, lambda a: a.astype(">f4"), lambda a: a.astype(np.int16)])
def test_npy_files_of_any_layout_are_read(form):
    array = np.array([[1.0, 10, 0], [3, 50, 1], [2, 30, 1]])
    _, X, y = learnt(npy(form(array)), target=2)
    np.testing.assert_allclose(X, np.sqrt(1.5) * np.array([[-1, -1], [1, 1], [0, 0]]), atol=1e-12)
    assert y == [0, 1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (b"a,a\n1,2\n", 'two columns are named "a"'),
        (b'{"a": 1}\n{"a": \n', "line 2 is not one JSON value"),
        (gzip.compress(b"a,b\n1,2\n" * 100)[:-20], "cannot be read"),
        (npy(np.zeros((3, 3)))[:-8], ".npy file cannot be read"),
        (npy(np.array([[{}]], object)), ".npy file cannot be read"),
        (npy(np.zeros(3)), r"shape \(3,\)"),
        (pd.DataFrame({"a": [1]}).to_parquet()[:-9], "Parquet file cannot be read"),
        (b"PK\x03\x04 not a workbook", "no readable Excel workbook"),
        (bytes(range(256)) * 4, "neither text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_by_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read_table(content)


def test_an_absent_file_is_called_by_the_users_name(tmp_path):
    with pytest.raises(InputError, match=r'"churn\.csv" cannot be read: No such file'):
        read_table(tmp_path / "upload-1", name="churn.csv")


@pytest.mark.parametrize("form", ["tabs", "all quoted", "blank lines", "gzip", "json lines", "parquet", "pandas"])
def test_limits_hold_for_every_form(form):
    source = FORMS[form](sample(400))
    source = source.encode() if isinstance(source, str) else source
    assert len(read_table(source, limits=Limits(rows=400, columns=6))) == 400
    with pytest.raises(LimitError, match="limit of 399 rows"):
        read_table(source, limits=Limits(rows=399))
    with pytest.raises(LimitError, match="limit of 5"):
        read_table(source, limits=Limits(columns=5))


def test_the_size_limit_counts_unpacked_bytes():
    repeated = pd.DataFrame({"a": ["x" * 100] * 20_000}).to_parquet()
    for content in (gzip.compress(b"1,2\n" * 1_000_000), workbook(sample(1000)), repeated):
        assert len(content) < 100_000
        with pytest.raises(LimitError, match="100,000 bytes"):
            read_table(content, limits=Limits(bytes=100_000))


def test_a_stray_cell_in_the_far_corner_of_a_sheet_is_refused_before_the_grid_is_built():
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["Z200000"] = "a", 1
    book.save(out)
    with pytest.raises(LimitError):
        read_table(out.getvalue(), limits=Limits(bytes=1 << 20))


@pytest.mark.parametrize("encode", [str.encode, lambda s: s.encode("utf-16"), lambda s: gzip.compress(s.encode())])
def test_a_peek_reads_only_the_beginning(encode):
    table = read_head(encode("é,text\n" + '1,"über\nzwei Zeilen"\n' * 100_000 + "ragged\n"))
    assert table.names == ("é", "text")
    assert 0 < len(table) < 100_000


def test_a_file_with_random_damage_is_read_or_refused_and_never_crashes():
    random = np.random.default_rng(0)
    libsvm = b"1 1:0.5 3:2\n-1 2:1e3\n1 1:7 2:1 3:1\n"
    sources = [FORMS[form](sample(8)) for form in ("tabs", "title", "day first", "decimal comma", "json lines")]
    sources = [libsvm, *(source.encode() for source in sources), text(sample(300)).encode()]
    noise = [b"", b"\n", b",", b";", b"\t", b'"', b" ", b"\0", b"\xff", b":", b"-", b"e999", b"[", b"9" * 30]
    outcomes = set()
    for source in sources:
        target = None if source is libsvm else "y"
        encoder = learnt(source, target)[0]
        for _ in range(100):
            content = bytearray(source)
            for at in random.integers(len(source), size=2):
                content[at : at + random.choice([0, 1, 3, 500])] = noise[random.integers(len(noise))]
            for train in (True, False):
                try:
                    X = learnt(bytes(content), target)[1] if train else encoder.encode(bytes(content)).X
                    outcomes.add(bool(np.isfinite(X.sum())))
                except InputError:
                    outcomes.add("refused")
    assert outcomes == {True, "refused"}
