"""Values that are not measurements: sentinels and wild cells in training, far values in scoring, and anomalies."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import svmcore
from svmcore.errors import InputError
from svmcore.readers import read_table
from svmcore.schema import infer

RANDOM = np.random.default_rng(0)
ROWS = 1000
TEMPERATURE, WIND = RANDOM.normal(20, 5, ROWS).round(2), RANDOM.gamma(3, size=ROWS).round(2)
WARM = TEMPERATURE + RANDOM.normal(size=ROWS) / 2 > 20


def spoilt(values, *marks, rows=30):
    values = np.array(values, float)
    for k, mark in enumerate(marks):
        values[k * rows : (k + 1) * rows] = mark
    return values


def field_of(values):
    return infer(read_table(np.c_[values, WIND]))[0]


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf"}], ids=["default", "rbf"])
@pytest.mark.parametrize(
    ("marks", "rows"), [([-9999], 30), ([9999999], 1), ([-999, 9999], 15), ([3.7e8], 1), ([-200], 90)]
)
def test_a_column_with_sentinels_or_a_wild_cell_is_as_good_as_with_those_cells_blank(marks, rows, options):
    marked, blank = (
        svmcore.train(pd.DataFrame({"t": spoilt(TEMPERATURE, *own, rows=rows), "wind": WIND}), WARM, **options).report
        for own in (marks, [np.nan] * len(marks))
    )
    assert marked.validation.accuracy > blank.validation.accuracy - 0.015 > 0.85
    assert any(text.startswith('column "t"') and "the other values lie from" in text for text in marked.warnings)


@pytest.mark.parametrize(
    "values",
    [
        spoilt(1000 + TEMPERATURE, 0, rows=200),
        np.minimum(RANDOM.lognormal(12, 0.6, ROWS), 500_001),
        RANDOM.choice([1, 10, 100, 1000], ROWS),
        RANDOM.choice([-1, 0, 1], ROWS),
        RANDOM.lognormal(0, 1.5, ROWS),
        RANDOM.poisson(3, ROWS) - 1,
        np.r_[TEMPERATURE[:500], 5000 + TEMPERATURE[500:]],
        RANDOM.choice([4.99, 9.99, 19.99, 99.99], ROWS),
    ],
    ids=["spike at zero", "cap", "doses", "signs", "heavy tail", "counts from -1", "two regimes", "prices"],
)
def test_real_values_are_no_outliers(values):
    assert (field_of(values).sentinels, field_of(values).bounds) == ((), None)
    svmcore.train(WIND[:, None], values + 0.0, type="svr", kernel="linear", validation=False)


def test_a_sentinel_that_means_something_is_still_learnt_from():
    days = spoilt(RANDOM.integers(20, size=ROWS), 999, rows=700)
    assert field_of(days).sentinels == (999,)
    assert svmcore.train(np.c_[days, WIND], days == 999).report.validation.accuracy == 1


def test_a_sentinel_is_empty_in_scoring_too_unless_the_column_is_taken_as_it_is():
    X = np.c_[spoilt(TEMPERATURE, -999, rows=3), WIND]
    model = svmcore.train(X, WARM, validation=False)
    expected = model.score([[None, 3]], "decision_function")
    for rows in ([[-999, 3]], np.array([[-999.0, 3]]), b"-999.00,3\n"):
        scored = model.score(rows, "decision_function")
        assert (scored.values, "imputed" in scored.warnings[0]) == (expected.values, True)
    for options in ({"numeric": [0]}, {"missing": [""]}):
        assert svmcore.train(X, WARM, validation=False, **options).score([[-999, 3]]).warnings == ()


@pytest.mark.parametrize(("mark", "rows", "size"), [(-200, 100, 0.1), (-200, 100, 60), (9999999, 1, 1), (-1, 40, 1)])
def test_a_sentinel_in_the_target_is_refused_until_missing_names_it(mark, rows, size):
    frame = pd.DataFrame({"t": TEMPERATURE, "y": spoilt(size * (TEMPERATURE + 5), mark, rows=rows)})
    with pytest.raises(InputError, match=f"the target is {mark}.*set missing={mark}"):
        svmcore.train(frame, target="y")
    model = svmcore.train(frame.to_csv(index=False).encode(), target="y", missing=mark)
    assert (model.report.rows_without_target, model.evaluate(frame).rows) == (rows, ROWS - rows)
    assert model.report.validation.r2 > 0.95
    assert svmcore.train(frame, target="y", missing=[""], validation=False).report.rows == ROWS


def test_a_value_far_outside_the_trained_range_is_warned_of_in_every_form():
    model = svmcore.train(pd.DataFrame({"t": np.linspace(10.5, 20, ROWS), "wind": WIND}), WARM, validation=False)
    rows = [[29, 3], [1500, 3], [1.5, 3], [-40, 3]]
    for form in (rows, np.array(rows), pd.DataFrame(rows, columns=["t", "wind"])):
        (warning,) = model.score(form).warnings
        assert warning.startswith('rows 1, 3, column "t": a value is far outside the trained range, 10.5 to 20')


@pytest.mark.parametrize("options", [{}, {"kernel": "laplacian"}, {"scale": False}], ids=str)
def test_to_an_anomaly_detector_what_never_happened_is_evidence(options):
    frame = pd.DataFrame({"t": TEMPERATURE, "wind": WIND, "errors": 0, "status": "OK", "line": ["a", "b"] * 500})
    model = svmcore.train(frame.assign(alarm=None), type="one_class", **options)
    usual = {"t": 20, "wind": 2.5, "errors": 0, "status": "OK", "line": "a", "alarm": None}
    changes = [{"status": "FAULT"}, {"line": "c"}, {"t": None}, {"line": None}, {"errors": None}, {"alarm": "fire"}]
    changes += [{"errors": 500 if options == {"scale": False} else 1}]
    rows = [usual, *(usual | change for change in changes)]
    for form in (rows, pd.DataFrame(rows)):
        assert model.score(form).predictions() == [1] + [-1] * len(changes)
    assert 0.02 < model.report.validation.flagged < 0.09


def test_to_an_anomaly_detector_usual_gaps_and_usually_new_levels_are_no_evidence():
    towns = [f"town {n}" for n in np.r_[np.arange(300), np.full(700, -1)]]
    frame = pd.DataFrame({"t": spoilt(TEMPERATURE, np.nan, rows=400), "wind": WIND, "town": RANDOM.permutation(towns)})
    model = svmcore.train(frame, type="one_class", categorical="town", validation=False)
    assert model.score([[None, 2.5, "town -1"], [20, 2.5, "a new town"]]).predictions() == [1, 1]


RATINGS = RANDOM.integers(1, 6, ROWS)


@pytest.mark.parametrize(
    ("clean", "marks", "rows", "form"),
    [
        (RATINGS, [5e6], 1, np.asarray),
        (TEMPERATURE, 1e4 * TEMPERATURE[:9], 1, np.asarray),
        (RANDOM.uniform(-20, 35, ROWS), [-99], 30, np.asarray),
        (RANDOM.uniform(0, 400, ROWS), [999], 30, np.asarray),
        (TEMPERATURE, [9999999], 1, lambda X: [[row] for row in X.tolist()]),
        (TEMPERATURE, [9999999], 1, lambda X: sparse.csr_matrix(np.c_[X, np.eye(ROWS, 20)])),
    ],
    ids=["ratings", "several", "-99", "999", "vector", "sparse"],
)
def test_no_kind_of_column_is_flattened(clean, marks, rows, form):
    X, y = np.c_[spoilt(clean, *marks, rows=rows), WIND], clean > np.median(clean)
    model = svmcore.train(form(X), y, kernel="rbf", validation=False)
    assert np.mean(np.array(model.score(form(X)).predictions())[30:] == y[30:]) > 0.95
    assert model.report.warnings or model.encoder.sparse


@pytest.mark.parametrize(
    "values",
    [
        spoilt(RANDOM.integers(100, size=ROWS), 5000, 10_000),
        spoilt(RANDOM.integers(20, 500, ROWS), 8080, rows=250),
        spoilt(TEMPERATURE.clip(17, 32), -10, rows=500),
        RANDOM.choice([5, 9, 12, 99], ROWS),
    ],
    ids=["tiers", "port", "stake", "plans"],
)
def test_a_far_value_that_many_rows_share_is_real_unless_it_looks_like_a_code(values):
    test_real_values_are_no_outliers(values)
