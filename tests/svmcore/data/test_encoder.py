import copy
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import svmcore
from svmcore.arrays import as_dense
from svmcore.errors import InputError, ModelFileError
from svmcore.preprocessing import Category, Encoder, Numeric
from svmcore.readers import read_table
from svmcore.schema import Schema, labelled

WORDS = ["late", "parcel", "broken", "thanks", "quick", "again", "refund", "lovely", "box"]


def mixed_rows(count, seed=0, text=True):
    random = np.random.default_rng(seed)
    rows = [
        {
            "width": float(random.normal(50, 9)),
            "height": int(random.integers(5)),
            "job": str(random.choice(["cook", "nurse", "pilot", "poet"], p=[0.6, 0.3, 0.095, 0.005])),
            "member": bool(random.integers(2)),
            "joined": str(np.datetime64("2022-01-01T00:00") + random.integers(10**6)),
            **({"note": " ".join(random.choice(WORDS, 6))} if text else {}),
        }
        for _ in range(count)
    ]
    for row in rows[::7]:
        row[str(random.choice(list(row)))] = None
    return rows


def fitted(source, *arguments, **options):
    return Encoder.fit(read_table(source), *arguments, **options)


@pytest.fixture(scope="module")
def simple():
    """Width has mean 2 and deviation 1; height 20 and 10; the outputs of code are 01, 02 and X1."""
    rows = b"width,height,code,y\n1,10,01,a\n3,30,02,b\n1,10,X1,a\n3,30,01,b\n"
    return Encoder.fit(labelled(read_table(rows), "y").table)


@pytest.fixture(scope="module")
def mixed():
    return fitted(mixed_rows(300))


@pytest.mark.parametrize(
    "rows",
    [
        [{"code": "02", "height": 40, "width": 1, "extra": [1]}],
        [{"CODE": " 02", "Height ": "40", "width": np.float32(1)}],
        [[1, 40, "02"]],
        b"code,height,width\n02,40,1\n",
        b"1,40,02\n",
        b"1,40,02,a\n",
        pd.DataFrame({"code": ["02"], "height": [40], "width": [1]}),
    ],
)
def test_rows_are_read_by_name_or_position_and_by_the_models_schema(simple, rows):
    encoded = simple.encode(rows)
    assert encoded.X.tolist() == [[-1, 2, 0, 1, 0]]
    assert encoded.warnings == ()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"widht": 1, "height": 2, "code": "01"}], 'row 0 has no column "width"'),
        (b"widht,height,code\n1,2,01\n", 'no column "width"'),
        ([[1, 2, "01"], [1, 2]], 'row 1 has 2 values, but the model takes 3 \\("width", "height", "code"'),
        ([[1, 2, "01", "a"]], "row 0 has 4 values"),
        ([[1, 2, "01"], {"width": 1}], "row 1 is"),
        ([1, 2, "01"], "row 0 is 1"),
        ([], "no rows"),
        ([[1, "ten", "01"]], 'row 0, column "height": expected a number, got "ten"'),
        ([[1, "1_0", "01"]], 'got "1_0"'),
        (b"1,1_0,01\n", 'line 1, column "height".*got "1_0"'),
        ([[1, True, "01"]], "got true"),
        ([[1, float("inf"), "01"]], "finite"),
        ([[1, 10**400, "01"]], "finite"),
        ([[1, 2, ["01"]]], 'column "code": expected a single value'),
        ([{"indices": [0], "values": [1]}], "sparse rows hold only numbers"),
    ],
)
def test_bad_rows_are_named(simple, rows, message):
    with pytest.raises(InputError, match=message):
        simple.encode(rows)


def test_a_column_never_stands_in_for_its_namesake():
    encoder = fitted([{"x": 1, "X": 5}, {"x": 2, "X": 3}])
    for rows in ([{"x": 1}], b"x,z\n1,2\n"):
        with pytest.raises(InputError, match='no column "X"'):
            encoder.encode(rows)


def test_the_order_of_json_keys_is_never_taken_for_positions():
    encoder = fitted(np.array([[1.0, 5], [2, 3]]))
    for rows in ([{"b": 1, "a": 2}], b'{"b": 1, "a": 2}\n'):
        with pytest.raises(InputError, match="the model's columns have none"):
            encoder.encode(rows)


@pytest.mark.parametrize(
    ("rows", "places"),
    [
        ([[None, 30, "01"], [3, 30, "Z9"], [None, "", None]], ["row 2", "row 0", "row 1"]),
        (b"width,height,code\nNA,30,01\n3,30,Z9\n,,\n", ["line 4", "line 2", "line 3"]),
    ],
)
def test_gaps_are_imputed_unseen_levels_are_none_and_an_empty_row_has_no_answer(simple, rows, places):
    X, warnings, empty, *_ = simple.encode(rows)
    assert X[:2].tolist() == [[0, 1, 1, 0, 0], [1, 1, 0, 0, 0]]
    assert empty == (2,)
    assert [warning.split(",")[0].split(":")[0] for warning in warnings] == places
    assert '"width": an empty cell' in warnings[1]
    assert '"code": an unseen category, such as "Z9"' in warnings[2]


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist])
def test_arrays_are_checked_and_never_changed(form):
    encoder = fitted(np.array([[1, 0.1], [3, 0.3]]))
    rows = np.tile([1, 0.2], (20, 1))
    rows[3, 0] = rows[5] = np.nan
    X, warnings, empty, *_ = encoder.encode(form(rows))
    assert (X[3, 0], empty, len(warnings)) == (0, (5,), 2)
    for value, message in ((np.inf, "a finite number"), (1e308, "can be scaled")):
        rows[7, 1] = value
        with pytest.raises(InputError, match=f'row 7, column "1".*{message}'):
            encoder.encode(form(rows))
    assert rows[0].tolist() == [1, 0.2]


@pytest.mark.parametrize("values", [1.7e9 + np.array([0, 1, 3, 4]), 1e300 * np.array([0, 1, 3, 4])])
def test_large_values_are_standardised_exactly(values):
    X = fitted(values[:, None]).encode(values[:, None]).X
    np.testing.assert_allclose(X[:, 0], np.array([-2, -1, 1, 2]) / np.sqrt(2.5), rtol=1e-12)


@pytest.mark.parametrize("text", [False, True])
def test_rows_and_files_encode_alike(text):
    encoder, rows = fitted(mixed_rows(300, text=text)), mixed_rows(200, seed=1, text=text)
    together = encoder.encode(rows)
    alone = np.vstack([as_dense(encoder.encode([row]).X) for row in rows])
    np.testing.assert_array_equal(as_dense(together.X), alone)
    table = encoder.encode(read_table(rows))
    assert table.warnings == together.warnings
    for X in (table.X, encoder.encode(pd.DataFrame(rows).to_csv(index=False).encode()).X):
        np.testing.assert_allclose(as_dense(X), alone, atol=1e-13)


def test_weights_are_repeated_rows_in_everything_that_is_fitted():
    rows = mixed_rows(300)
    rows[1] |= {"width": 1e6, "job": "ghost", "joined": "1999-01-01", "note": "never seen words here"}
    weight = np.random.default_rng(2).integers(0, 5, len(rows))
    weight[1] = 0
    repeated = [row for row, count in zip(rows, weight, strict=True) for _ in range(count)]
    weighted, copied = fitted(rows, weight.astype(float)), fitted(repeated)
    assert weighted.feature_names() == copied.feature_names()
    np.testing.assert_allclose(as_dense(weighted.encode(repeated).X), as_dense(copied.encode(repeated).X), atol=1e-9)


def test_rare_levels_share_an_output_and_frequent_gaps_have_their_own():
    cells = ["a"] * 500 + ["b"] * 5 + ["c"] * 4 + ["d"] + [None] * 9
    encoder = fitted([{"k": cell} for cell in cells])
    assert encoder.feature_names() == ["k=a", "k=b", "k=(other)", "k=(empty)"]
    assert encoder.encode([[cell] for cell in ["a", "b", "c", "d", None]]).X.argmax(axis=1).tolist() == [0, 1, 2, 2, 3]
    assert fitted([{"k": cell} for cell in cells], np.full(519, 1e-4)).feature_names() == encoder.feature_names()


def test_truth_values_are_matched_in_any_spelling_but_short_codes_only_exactly():
    encoder = fitted([["Yes", "AA"], ["No", "Aa"], ["Yes", "AA"]])
    X = encoder.encode([[True, "AA"], ["no", "Aa"], [1, "aa"]]).X
    assert X.tolist() == [[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0]]


def test_text_is_the_tf_idf_of_scikit_learn(data):
    texts = [line.split("\t")[1] for line in (data / "sms.tsv").read_text("utf-8").splitlines() if line.isascii()]
    reference = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(texts[:2000])
    encoder = fitted([[text] for text in texts[:2000]])
    X = encoder.encode([[text] for text in texts[2000:]]).X
    assert abs(X - reference.transform(texts[2000:])).max() < 1e-12


def test_vectors_decode_to_the_users_own_values(mixed):
    row = {
        "width": 41.3,
        "height": 2,
        "job": "nurse",
        "member": False,
        "joined": "2022-06-01T10:30:00",
        "note": "box late",
    }
    assert mixed.decode(mixed.encode([row]).X) == [row]


def test_the_example_scores_cleanly_and_is_no_training_row(mixed):
    assert mixed.encode([json.loads(json.dumps(mixed.example()))]).warnings == ()
    assert mixed.example() not in mixed_rows(300)


def test_an_encoder_can_be_built_from_parts():
    numbers = Numeric(np.array([1]), fill=np.array([7.0]), center=np.array([1.0]), scale=np.array([2.0]))
    encoder = Encoder(Schema(2), [Category(0, ("a", "b", "c"), (-1, 0, 1), 2, heights=(2.0, 3.0)), numbers])
    rows = [["a", 3], ["c", None]]
    for source in (rows, read_table(rows)):
        assert encoder.encode(source).X.tolist() == [[0, 0, 1], [0, 3, 3]]


def test_parts_survive_json(mixed):
    meta, arrays = mixed.to_parts()
    again = Encoder.from_parts(json.loads(json.dumps(meta)), arrays)
    rows = mixed_rows(50, seed=3)
    assert (again.encode(rows).X != mixed.encode(rows).X).nnz == 0
    assert json.dumps(again.describe()) == json.dumps(mixed.describe())


@pytest.mark.parametrize(
    "damage",
    [
        lambda meta, arrays: meta.pop("names"),
        lambda meta, arrays: meta.update(n_inputs=3),
        lambda meta, arrays: meta.update(features=[]),
        lambda meta, arrays: meta.update(reasons=[[9, "?"]]),
        lambda meta, arrays: meta["features"][1].update(kind="pickle"),
        lambda meta, arrays: meta["features"][1].update(column=-1),
        lambda meta, arrays: meta["features"][1].update(missing=99),
        lambda meta, arrays: meta["features"][1].update(width=10**9),
        lambda meta, arrays: meta["features"][3].update(cycles=["moon"]),
        lambda meta, arrays: meta["features"][4]["vocabulary"].append("extra"),
        lambda meta, arrays: arrays.pop("0.fill"),
        lambda meta, arrays: arrays.update({"0.columns": np.array([0, 6])}),
        lambda meta, arrays: arrays.update({"0.center": np.zeros(1)}),
        lambda meta, arrays: arrays.update({"0.scale": np.zeros(2)}),
        lambda meta, arrays: arrays.update({"0.fill": np.full(2, np.nan)}),
    ],
)
def test_parts_that_do_not_fit_are_refused(mixed, damage):
    meta, arrays = copy.deepcopy(mixed.to_parts())
    damage(meta, arrays)
    with pytest.raises(ModelFileError, match="encoder is damaged"):
        Encoder.from_parts(meta, arrays)


def test_scoring_json_rows_and_arrays_needs_no_table_library(tmp_path):
    rows = mixed_rows(40)
    svmcore.train(rows, [0, 1] * 20, validation=False).save(tmp_path / "rows")
    svmcore.train(np.eye(3), [0, 1, 1], validation=False).save(tmp_path / "array")
    script = f"""
import sys, numpy, svmcore
svmcore.load("{tmp_path}/rows").score({rows!r})
svmcore.load("{tmp_path}/array").score(numpy.array([[0, numpy.nan, 1]]))
print(sorted({{"duckdb", "pandas", "polars", "pyarrow", "sklearn"}} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_a_frames_categorical_numbers_are_categories():
    frame = pd.DataFrame({"grade": pd.Categorical([3, 1, None, 3]), "band": pd.cut([1, 2, 3, 4], 2)})
    assert [column.kind for column in fitted(frame).columns] == ["category", "category"]
    assert fitted(frame).columns[0].levels == ("3", "1")


def test_a_known_code_above_numeric_codes_is_a_row_and_no_header():
    encoder = fitted([["01"], ["02"], ["X1"]])
    assert encoder.encode(b"X1\n01\n02\n").X.argmax(axis=1).tolist() == [2, 0, 1]
