"""Less usual files and columns: each is read, or refused by its real cause. And the options that say how to read."""

import gzip
import io
import json
import tracemalloc
import zipfile
from datetime import date, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

import svmcore
from svmcore.data import Limits, ReadOptions
from svmcore.errors import InputError, LimitError
from svmcore.preprocessing import Encoder
from svmcore.readers import read_batches, read_head, read_table
from tests.svmcore.data.test_files import FORMS, npy, sample

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=400).round(2)


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False).encode()


def trained(source, **options):
    return svmcore.train(source, **{"target": "y", "kernel": "rbf"} | options)


def kinds(model):
    return [column.kind for column in model.encoder.columns]


def cells(tables):
    return [list(row) for table in tables for row in zip(*map(table.cells, table.names), strict=True)]


def to_parquet(columns, **options):
    out = io.BytesIO()
    parquet.write_table(pa.table(columns), out, **options)
    return out.getvalue()


@pytest.mark.parametrize("form", [form for form in FORMS if form not in ("pandas", "polars", "json rows")])
def test_batches_hold_the_rows_of_the_whole_file(form):
    source = FORMS[form](sample(300))
    source = source.encode() if isinstance(source, str) else source
    whole, batches = read_table(source, expect=["y"]), list(read_batches(source, expect=["y"], batch_bytes=2000))
    assert len(batches) > 1 or "xlsx" in form
    assert cells(batches) == cells([whole])
    assert [batch.place(row) for batch in batches for row in range(len(batch))] == list(map(whole.place, range(300)))


@pytest.mark.parametrize("size", range(200, 260, 7))
def test_a_batch_never_ends_inside_a_quoted_cell_or_a_line_end(size):
    content = b"n,note\r\n" + b'1,"two\r\nlines, ""quoted"""\r\n2,plain\r\n' * 40 + b",\r\n" * 200
    assert cells(read_batches(content, batch_bytes=size)) == [["1", 'two\nlines, "quoted"'], ["2", "plain"]] * 40


def test_a_file_scores_in_batches_with_one_warning_for_all_of_them(monkeypatch):
    model = trained(csv(x=NOISE, z=NOISE**2, y=NOISE > 0), validation=False)
    content = b"x,z\n" + b"1,\n-1,1\n,\n" * 20 + b"1,1\n"
    whole = model.score(content)
    monkeypatch.setattr("svmcore.preprocessing.encoder._BATCH_VALUES", 14)
    parts = model.score(content)
    assert parts.predictions() == whole.predictions() == [True, False, None] * 20 + [True]
    assert parts.warnings == whole.warnings
    assert parts.warnings[1].startswith('lines 2, 5, 8, 11, 14, 17, 20, 23, 26, 29 and 10 more, column "z"')


def test_a_code_page_is_found_however_far_down_its_first_letter_is():
    content = ("city,n\n" + "Paris,1\n" * 50_000 + "Besançon,2\nOrléans,3\nNîmes,4\n").encode("cp1252")
    for batch_bytes in (None, 10_000):
        assert cells(read_batches(content, batch_bytes=batch_bytes))[-3] == ["Besançon", "2"]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1254", "Ayşe Yılmaz,Çağla Şahin,İbrahim Doğan,Gülşen Öztürk"),  # noqa: RUF001
        ("cp1253", "Γιώργος Παπαδόπουλος,Ελένη Νικολάου,Δημήτρης Οικονόμου"),
        ("cp1250", "Małgorzata Wiśniewska,Łukasz Dąbrowski,Józef Woźniak"),
        ("cp932", "佐藤 さくら,鈴木 一郎,高橋 ひろし"),
    ],
)
def test_names_in_a_code_page_are_read_and_the_report_says_how(encoding, names):
    names = names.split(",")
    content = csv(who=names * 12, y=[0, 1] * 6 * len(names)).decode().encode(encoding)
    report = (model := trained(content, validation=False)).report
    assert set(model.encoder.columns[0].levels) == set(names)
    assert any(report.dialect.encoding in text and names[0].split()[0] in text for text in report.warnings)
    assert not any("unseen" in text for text in model.score(f"who\n{names[1]}\n".encode(encoding)).warnings)


def test_options_override_what_would_be_detected_and_the_report_shows_it():
    content = "x:day:city:y\n" + "1,250:01.02.03:Århus:a\n2,500:02.03.04:-:b\n9,000:03.04.05:Åre:b\n" * 2
    options = {"encoding": "cp850", "separator": ":", "decimal": ",", "date_format": "%y.%m.%d", "missing": ["-"]}
    model = svmcore.Model.from_bytes(trained(content.encode("cp850"), validation=False, **options).to_bytes())
    rows = model.encoder.decode(model.encoder.encode([["1,250", "01.02.03", "Åre"], [9, "2003-04-05", "-"]]).X)
    assert rows == [{"x": 1.25, "day": "2001-02-03", "city": "Åre"}, {"x": 9, "day": "2003-04-05", "city": None}]
    assert model.report.dialect.model_dump(mode="json").items() >= options.items()
    assert model.report.columns["day"] == {"kind": "date", "date_format": "%y.%m.%d", "missing": ["-"]}
    assert model.predict(b"x|day|city\n9.000|5/4/03|\xc3\x85re\n", decimal=".", date_format="day first") == ["b"]


@pytest.mark.parametrize(
    "options", [{"encoding": "zlib"}, {"separator": "ab"}, {"decimal": ";"}, {"date_format": "ymd"}, {"sheet": "a"}]
)
def test_a_bad_reading_option_is_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}="):
        trained(b"x,y\n1,a\n2,b\n", **options)


def test_bytes_that_do_not_fit_the_encoding_are_refused_with_their_line():
    with pytest.raises(InputError, match="line 3 is not utf-8"):
        read_table(b"a,b\n1,x\n2,\xe9\n", ReadOptions(encoding="utf-8"))


def test_a_sheet_is_chosen_by_name_or_position():
    book, out = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, value in (("old", 1), ("New rows", 2)):
        sheet = book.create_sheet(name)
        sheet.append(["a", "b"]), sheet.append([value, 0])
    book.save(out)
    assert [read_table(out.getvalue(), ReadOptions(sheet=key)).cells("a") for key in ("new rows", 1, "0")] == [
        [2],
        [2],
        [1],
    ]
    with pytest.raises(InputError, match='no sheet "x": the sheets are "old", "New rows"'):
        read_table(out.getvalue(), ReadOptions(sheet="x"))


ARFF = """% A comment
@RELATION 'my data'
@attribute 'grade' {1, 2, 30}
@attribute\tstore_id real
@attribute seen date "yyyy-MM-dd"
@attribute town string
@attribute y {0, 1}
@data
1,3,2024-01-01,'São Paulo',0
2,?,2024-01-02,Oslo,1
{0 30, 1 9, 2 2024-01-03, 3 Oslo, 4 1}
"""


def test_an_arff_file_has_its_declared_kinds():
    model = trained(ARFF.encode(), validation=False)
    assert (kinds(model), model.classes) == (["category", "numeric", "date", "category"], [0, 1])
    with pytest.raises(InputError, match=r"line 10 of the ARFF file.* 7 "):
        trained(ARFF.replace("2,?", "7,?").encode())


@pytest.mark.parametrize(
    ("content", "names", "first"),
    [
        (b"AAT_E   0.49  0.29   cp\nACEA_E  0.07  0.40   im\n", ["0", "1", "2", "3"], ["AAT_E", "0.49", "0.29", "cp"]),
        (
            b'18.0   8   3504.\t"ford pinto"\n15.0   ?   3693.\t"a b c"\n',
            ["0", "1", "2", "3"],
            ["18.0", "8", "3504.", "ford pinto"],
        ),
        (b"size kind\n 1.5 a\n\n10.5 b\n", ["size", "kind"], ["1.5", "a"]),
        (b'"u" "v"\n"1" 0.3 0.8\n"2" 0.3 -1.3\n', ["Unnamed: 0", "u", "v"], ["1", "0.3", "0.8"]),
        (b'"u","v"\n"Mazda RX4",21,6\n"Valiant",18,6\n', ["Unnamed: 0", "u", "v"], ["Mazda RX4", "21", "6"]),
        (b"town\tn\nNew York\t5\nSan Jose\t7\n", ["town", "n"], ["New York", "5"]),
        (b"weight\n5 kg\n7 kg\n", ["weight"], ["5 kg"]),
    ],
)
def test_columns_aligned_by_spaces_and_headers_without_a_name_for_the_row_names(content, names, first):
    table = read_table(content)
    assert (list(table.names), cells([table])[0]) == (names, first)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"2,3 1:0.5 2:1\n1 1:2\n", "line 1 has several labels"),
        (b"1 1:2\n0,1,4 1:0.5 2:1\n", "line 2 has several labels"),
        (
            b"Saved today\n\n,Tokyo,Tokyo\nday,sun,sun\n,hours,quality\n2024-01-01,1.5,8\n2024-01-02,2.5,8\n",
            "header of several rows",
        ),
        (b"height,mass,y\ncm,kg,\n170,60,a\n180,70,b\n165,55,a\n", "lines 1 to 2 are a header of several rows"),
        (b"a,b,y\n7,5,2,x\n3,5,3,y\n", "cell"),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_real_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(content, expect=["y"])


def test_an_arrays_shuffled_ranks_are_a_feature_and_numeric_restores_any_column():
    ranks = RANDOM.permutation(400) + 1
    assert svmcore.train(np.c_[ranks, NOISE], ranks > 200).report.validation.accuracy > 0.95
    assert kinds(trained(csv(rank=ranks, x=NOISE, y=ranks > 200), validation=False)) == ["numeric"] * 2
    content = csv(id=np.arange(400), zip=[f"{n % 9:03}" for n in ranks], x=NOISE, y=ranks > 200)
    assert kinds(trained(content, validation=False)) == ["unused", "category", "numeric"]
    assert kinds(trained(content, numeric="id,zip", validation=False)) == ["numeric"] * 3
    assert kinds(trained(content, text="zip", validation=False))[1] == "text"


MINUTES = RANDOM.integers(1440, size=400).tolist()


@pytest.mark.parametrize(
    "spell",
    [
        lambda m: f"{m // 60}:{m % 60:02}",
        lambda m: f"{time(m // 60, m % 60):%I:%M:%S %p}",
        lambda m: time(m // 60, m % 60),
    ],
)
def test_a_time_of_day_is_a_cycle(spell):
    rows = [{"at": spell(m), "x": x, "y": m < 300 or m > 1200} for m, x in zip(MINUTES, NOISE.tolist(), strict=True)]
    model = trained(rows)
    assert (kinds(model)[0], model.report.validation.accuracy > 0.95) == ("time", True)
    before, after = model.encoder.encode([{"at": at, "x": 0} for at in ("23:59", "00:01")]).X
    assert np.linalg.norm(before - after) < 0.02


@pytest.mark.parametrize(
    "spell",
    [
        lambda s: str(pd.Timedelta(seconds=s)),
        lambda s: str(timedelta(seconds=s)),
        lambda s: f"{s // 3600}:{s // 60 % 60:02}:00",
        lambda s: f"{s // 3600}h {s // 60 % 60}m",
        lambda s: f"PT{s // 60}M",
        lambda s: timedelta(seconds=s),
    ],
)
def test_a_duration_is_an_amount_of_seconds(spell):
    seconds = [180 * m for m in MINUTES]
    encoder = Encoder.fit(table := read_table([{"took": spell(s)} for s in seconds]), scale=False)
    assert encoder.encode(table).X[:, 0].tolist() == seconds


def test_digits_with_leading_zeros_are_codes_even_once_a_spreadsheet_has_dropped_the_zeros():
    codes = RANDOM.choice(["00501", "00544", "01002", "01003", "10001", "10002"], 400)
    model = trained(csv(zip=codes, x=NOISE, y=np.isin(codes, ["00501", "01003", "10001"])))
    assert (kinds(model)[0], model.report.validation.accuracy > 0.99) == ("category", True)
    assert model.predict([{"zip": 501, "x": 0}, {"zip": "544", "x": 0}]).tolist() == [True, False]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "frame", "numpy text"])
def test_a_column_of_lists_is_an_embedding(form):
    vectors = np.random.default_rng(1).normal(size=(60, 5)).round(4)
    frame = pd.DataFrame({"emb": vectors.tolist(), "y": vectors[:, 0] > 0})
    source = {
        "csv": lambda: frame.to_csv(index=False).encode(),
        "jsonl": lambda: frame.to_json(orient="records", lines=True).encode(),
        "parquet": frame.to_parquet,
        "frame": lambda: frame.assign(emb=list(vectors)),
        "numpy text": lambda: frame.assign(emb=list(map(str, vectors))).to_csv(index=False).encode(),
    }[form]()
    model, plain = trained(source, validation=False), svmcore.train(vectors, frame.y, kernel="rbf", validation=False)
    for rows in (source, frame.to_dict("records")):
        np.testing.assert_allclose(model.decision_function(rows), plain.decision_function(vectors), atol=1e-9)
    with pytest.raises(InputError, match='row 0, column "emb": expected a list of 5'):
        model.predict([{"emb": [1, 2]}])


@pytest.mark.parametrize(
    ("good", "bad", "filler", "space"),
    [
        ("दिल", "दाल", ["यह", "आज", "कमरा", "खाना", "लोग", "समय"], " "),
        ("ดีมาก", "แย่มาก", ["เรา", "ราคา", "เวลา", "วันนี้", "โรงแรม"], ""),
    ],
)
def test_a_combining_mark_belongs_to_its_word(good, bad, filler, space):
    texts = [space.join(RANDOM.permutation([word, *RANDOM.choice(filler, 5)])) for word in [good, bad] * 100]
    assert trained(csv(review=texts, y=[0, 1] * 100)).report.validation.accuracy > 0.95


def test_a_label_that_reads_as_missing_is_warned_of_and_can_be_kept():
    content = csv(x=NOISE[:30], y=["Europe", "NA", "Asia"] * 10)
    assert any('if "NA" is a label, set missing=[""]' in text for text in trained(content).report.warnings)
    model = trained(content, missing=[""])
    assert (model.classes, model.evaluate(content).rows) == (["Asia", "Europe", "NA"], 30)


def test_serial_numbers_under_the_name_of_a_date_are_dates():
    model = trained(
        csv(signup_date=45292 + np.arange(40) * 3, salary=45292 + NOISE[:40], y=[0, 1] * 20), validation=False
    )
    assert kinds(model) == ["date", "numeric"]
    X = model.encoder.encode([[day, 45292] for day in (45322, "2024-01-31", date(2024, 1, 31))]).X
    assert (X[0] == X).all()


def test_full_width_digits_and_binary_text_are_read():
    wide = str.maketrans("0123456789.-", "".join(map(chr, [*range(0xFF10, 0xFF1A), 0xFF0E, 0xFF0D])))
    content = to_parquet({"x": [str(x).translate(wide).encode() for x in NOISE], "c": ["é".encode(), b"b"] * 200})
    encoder = Encoder.fit(table := read_table(content), scale=False)
    assert (encoder.encode(table).X[:, 0].tolist(), set(encoder.columns[1].levels)) == (NOISE.tolist(), {"é", "b"})


def test_an_id_that_comes_up_a_few_times_is_left_out_for_that_reason():
    table = read_table(csv(who=[f"p{n // 3}" for n in range(399)], x=NOISE[:399]))
    assert "too few rows" in Encoder.fit(table).left_out[0].reason


def test_a_model_of_one_text_column_takes_bare_strings():
    texts = [f"{word} number {n} is here" for n in range(10) for word in ("win a prize", "see you later")]
    model = svmcore.train(texts, ["spam", "ham"] * 10, validation=False)
    for rows in (["win a prize", "see you"], pd.Series(["win a prize", "see you"])):
        assert model.predict(rows).tolist() == ["spam", "ham"]


def test_sparse_rows_may_state_their_width():
    model = svmcore.train(sparse.identity(9, format="csr"), [0, 1, 1] * 3, validation=False)
    with pytest.raises(InputError, match="have 8 values, but the model takes 9"):
        model.predict([{"indices": [0], "values": [1], "size": 8}])


def with_shared_string(length, rows):
    book, plain, out = openpyxl.Workbook(write_only=True), io.BytesIO(), io.BytesIO()
    sheet = book.create_sheet()
    for _ in range(rows):
        sheet.append(["short"])
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            content = source.read(name).replace(b'"inlineStr"><is><t>short</t></is>', b'"s"><v>0</v>')
            if "sharedStrings" not in name:
                archive.writestr(name, content)
        archive.writestr("xl/sharedStrings.xml", b"<sst><si><t>%s</t></si></sst>" % (b"x" * length))
    return out.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        lambda: to_parquet({"a": pa.DictionaryArray.from_arrays([0] * 60_000, ["x" * 100_000])}, store_schema=False),
        lambda: to_parquet({"a": pa.repeat([0.0] * 1000, 5000)}),
        lambda: with_shared_string(30_000, 3000),
        lambda: gzip.compress((json.dumps({"a": "x" * 1000}) + "\n").encode() * 30_000),
        lambda: npy(np.zeros((1, 1)))[:-8].replace(b"(1, 1), }       ", b"(9999999, 999),}") + bytes(1 << 25),
    ],
    ids=["dictionary", "list", "shared string", "gzip", "npy"],
)
def test_a_small_file_that_stands_for_a_huge_one_is_refused_before_it_is_expanded(content):
    content, before = content(), pa.total_allocated_bytes()
    tracemalloc.start()
    with pytest.raises(LimitError):
        for _ in read_batches(content, limits=Limits(bytes=1 << 24), batch_bytes=1 << 20):
            assert pa.total_allocated_bytes() - before < 1 << 24
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 25


def test_a_head_that_would_cost_too_much_is_not_read():
    assert read_head(with_shared_string(30_000, 3000)) is None
    assert read_head(with_shared_string(30, 3)).width == 1


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("quantity", ["07", *map(str, range(10, 900, 9))], "numeric"),
        ("amount", [f"{37 * n * n:06}" for n in range(100)], "numeric"),
        ("age", [f"{n % 80:02}" for n in range(200)], "numeric"),
        ("sales_to_date", [20_000 + 397 * (n % 50) for n in range(100)], "numeric"),
        ("km_since_service", [20_000 + 397 * (n % 50) for n in range(100)], "numeric"),
        ("tenor", [f"{n}{unit}" for n in (1, 2, 3, 6, 7, 9, 12) for unit in "DM"] * 6, "category"),
        ("zone", ["Zone 1", "Zone 2"] * 9, "category"),
        ("doors", ["5more", "2", "3", "4"] * 9, "category"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_columns_that_only_resemble_codes_dates_durations_or_headers(name, cells, kind):
    content = f"{name}\tsame\tclass\n" + "".join(f"{cell}\t{cell}\tlow\n" for cell in cells)
    assert Encoder.fit(read_table(content.encode(), expect=["class"])).columns[0].kind == kind


def test_a_durations_unit_is_the_same_in_every_cell():
    laps = Encoder.fit(read_table([{"lap": cell} for cell in ("1:35.5", "1:30", "2:01.2")]), scale=False)
    assert laps.encode([["1:30"], ["1:30.1"], ["1:02:00"]]).X[:, 0].tolist() == [90, 90.1, 3720]
    unknown = Encoder.fit(read_table([{"duration": cell} for cell in ("59:00", "31:30", "2:01")]))
    with pytest.raises(InputError, match='expected a duration, got "1:02:00"'):
        unknown.encode([["1:02:00"]])
    frame = pd.DataFrame({"took": pd.to_timedelta([60, 7200, 90_000], "s")})
    typed = Encoder.fit(read_table(frame), scale=False)
    for rows in (frame.to_csv(index=False).encode(), frame.to_parquet(), [[cell] for cell in frame.took.to_numpy()]):
        assert typed.encode(rows).X[:, 0].tolist() == [60, 7200, 90_000]


def test_a_cell_too_many_or_a_bare_last_separator_never_shifts_the_columns():
    with pytest.raises(InputError, match="line 2 has 4 cell"):
        read_table(b"name,age,price\nBob,61,12,50\nAnn,65,30,25\n", expect=["age"])
    model = svmcore.train(b"1,8.5,2\n0,2.5,3\n1,7.5,5\n", target=0, validation=False)
    assert model.score(b"8.5,\n" * 3).predictions() == model.score([[8.5, None]] * 3).predictions()
    with pytest.raises(InputError, match="may be padding, or an empty last column"):
        model.score(b"1,8.5,\n" * 3)


@pytest.mark.parametrize(("town", "encoding"), [("Sète", "cp1252"), ("Forlì", "cp1252"), ("Łódź", "cp1250")])
def test_a_models_own_levels_settle_the_code_page_of_a_short_file(town, encoding):
    encoder = Encoder.fit(read_table([{"town": cell} for cell in (town, "Paris") * 3]))
    assert encoder.decode(encoder.encode(f"town\n{town}\n".encode(encoding)).X) == [{"town": town}]


def test_what_one_batch_shows_holds_for_the_next(monkeypatch):
    monkeypatch.setitem(read_batches.__kwdefaults__, "batch_bytes", 500)
    model = svmcore.train([{"day": f"2022-0{n}-15", "u": n} for n in (1, 2, 3, 4)], [0, 0, 1, 1], validation=False)
    assert model.predict(b"day,u\n25/03/2022,3\n" + b"01/04/2022,3\n" * 200).tolist() == [1] * 201
    lacking = b'{"day": "2022-04-01"}\n' * 50
    assert model.score(lacking + b'{"day": "2022-04-01", "u": 4}\n' + lacking).predictions() == [1] * 101
    with pytest.raises(InputError, match='no row has the column "u"'):
        model.score(lacking)


def test_columns_of_bytes_or_sets_can_be_left_out():
    hashes = [bytes([255, n]) for n in range(40)]
    frame = pd.DataFrame({"hash": hashes, "x": NOISE[:40], "y": [0, 1] * 20})
    assert kinds(trained(frame.to_parquet(), validation=False)) == ["unused", "numeric"]
    assert kinds(trained(frame.assign(hash=[{1, 2}] * 40), ignore="hash", validation=False)) == ["unused", "numeric"]


def test_a_small_columns_decimal_comma_holds_beside_the_points_of_another():
    encoder = Encoder.fit(read_table(b"a;b\n0,5;1\n2,5;3\n"), scale=False)
    for rows in (
        [{"a": "1,250", "b": 1.5}],
        ({"a": "1,250", "b": 1.5},),
        b'{"a": "1,250", "b": 1.5}\n',
        b'a,b\n"1,250",1.5\n',
    ):
        assert encoder.encode(rows).X.tolist() == [[1.25, 1.5]]
    assert encoder.encode(b'a,b\n"1,250",1\n2.5,1\n').X[0, 0] == 1250
