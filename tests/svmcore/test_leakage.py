"""The split that each kind of data gets, and the scores that come of it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from svmcore import InputError, train
from tests.svmcore.dependence import (
    category,
    coded,
    customers,
    dates,
    independent,
    panel,
    sensors,
    shuffled,
    speakers,
    turning,
    walk,
)

QUICK = {"target": "y", "kernel": "linear", "validation": False}
SPLITS = {
    "random": {
        "plain": independent,
        "a date": lambda r: independent(r, date=dates(600)),
        "a shuffled date and a year": lambda r: independent(
            r, at=r.permutation(dates(600)), year=r.integers(2015, 2024, 600)
        ),
        "a date of birth": lambda r: (
            independent(r, birth_date=dates(600)).assign(y=r.normal(np.arange(600), 90)).sample(frac=1, random_state=0)
        ),
        "sorted by class": lambda r: independent(r).sort_values("y"),
        "sorted by a feature": lambda r: independent(r).sort_values("a"),
        "a curve on a grid": lambda r: pd.DataFrame({"x": (x := np.linspace(0, 9, 300)), "y": np.sin(x)}),
        "ten stores": lambda r: category(r, "store_id", 10),
        "a category": category,
        "a sparse category": lambda r: category(r, levels=250),
        "sorted by a category": lambda r: category(r, levels=25).sort_values("colour"),
        "a category within another": lambda r: (f := category(r)).assign(family=f.colour.str[-1] + "f"),
        "towns and their sizes": lambda r: (f := category(r, "town")).assign(size=f.town.str[1:].astype(int) ** 2.5),
        "a category as numbers": lambda r: (f := category(r)).assign(colour=f.colour.str[1:].astype(int)),
        "few codes": coded,
    },
    "group": {
        "a named id": customers,
        "a numeric id": lambda r: (f := customers(r, "PatientID", fixed=())).assign(
            PatientID=f.PatientID.str[1:].astype(int)
        ),
        "an id by another name": lambda r: shuffled(r, customers(r, "ref")),
        "an id with uneven visits": lambda r: shuffled(r, customers(r, "who", 200, None, ("age", "plan"))),
        "an id that fixes only the target": lambda r: shuffled(r, customers(r, "who", 200, None, ())),
        "an order's id only": lambda r: (f := customers(r, None)).assign(order_id=np.arange(len(f)) // 2),
        "no id": lambda r: shuffled(r, customers(r, None)),
        "no id, uneven visits": lambda r: shuffled(r, customers(r, None, 200, None)),
        "no id, two rows each": lambda r: shuffled(r, customers(r, None, 300, 2)),
        "no id, one attribute": lambda r: shuffled(r, customers(r, None, fixed=["income"])),
        "no id, coarse attributes": lambda r: shuffled(r, customers(r, None, fixed=["age", "height", "plan"])),
        "no id, coarse attributes in runs": lambda r: customers(r, None, fixed=["age", "plan"]),
        "no id, a questionnaire": lambda r: shuffled(r, customers(r, None, fixed=[f"q{j}" for j in range(8)])),
        "no id, a questionnaire and a weekday": lambda r: (
            f := customers(r, None, fixed=[f"q{j}" for j in range(8)])
        ).assign(on=r.choice(list("mtwfs"), len(f))),
        "a few customers with many rows": lambda r: shuffled(r, customers(r, None, 50, 200)),
        "no id, and a birthday": lambda r: customers(r, None).assign(dob=r.permutation(dates(120)).repeat(6)),
        "speakers": lambda r: shuffled(r, speakers(r)),
        "customers with a date each": lambda r: customers(r).assign(joined=r.permutation(dates(120)).repeat(6)),
    },
    "time": {
        "a walk by date": lambda r: walk(r, date=dates(500)),
        "a shuffled walk": lambda r: shuffled(r, walk(r, when=dates(500, "h"))),
        "latest first": lambda r: walk(r, date=dates(500))[::-1],
        "unix times": lambda r: walk(r, seen=1.7e9 + r.integers(1, 9000, 500).cumsum()),
        "a day's number": lambda r: walk(r, day=np.arange(500) // 3),
        "shuffled weeks": lambda r: shuffled(r, walk(r, week=np.arange(500))),
        "years": lambda r: shuffled(r, turning(r, year=2010 + np.arange(800) // 100)),
        "a turning boundary": lambda r: turning(r, date=dates(800)),
        "a turning boundary in row order": turning,
        "a walk in row order": walk,
        "sensors in row order": sensors,
    },
    "group and time": {"a panel": panel},
}


def generator(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind, cases in SPLITS.items() for name in cases])
def test_each_kind_of_data_gets_its_split(kind, name):
    report = train(SPLITS[kind][name](generator()), **QUICK).report
    assert report.split.kind == kind
    assert any("validated on the latest rows" in text for text in report.warnings) == ("time" in kind)


@pytest.mark.parametrize("key", ["customer_id", "ref", None])
def test_labels_tossed_for_each_customer_are_reported_as_a_toss(key):
    frame, options = customers(generator(), key), {"target": "y", "kernel": "rbf", "gamma": 3, "C": 30}
    assert train(frame, split="random", **options).report.validation.accuracy > 0.75
    report = train(frame, **options).report
    assert report.validation.accuracy == pytest.approx(0.5, abs=0.1)
    # 120 tosses, and not 720.
    assert 0.03 < report.validation.standard_error < 0.5 / 120**0.5 + 0.002
    assert report.baseline_failure
    assert list(report.left_out) == [key] * bool(key)


def test_a_store_id_of_ten_values_stays_a_feature():
    report = train(category(generator(), "store_id", 10), target="y").report
    assert (report.left_out, report.split.kind) == ({}, "random")
    assert report.validation.r2 > 0.75


@pytest.mark.parametrize("form", ["copies", "noisy copies", "an id differs", "weights", "sparse", "wide"])
def test_copies_of_noise_fool_neither_validation_nor_the_search_nor_calibration(form):
    rng = generator()
    X, y = rng.normal(size=(120, 60 if form in ("sparse", "wide") else 6)), np.arange(120) % 2
    rows = np.arange(120) if form == "weights" else rng.permutation(np.arange(360) % 120)
    data = pd.DataFrame(X[rows]).assign(id=np.arange(360)) if form == "an id differs" else X[rows]
    data = data + rng.normal(0, 0.02, data.shape) if form == "noisy copies" else data
    data = scipy.sparse.csr_matrix(data) if form == "sparse" else data
    weight = np.full(120, 3) if form == "weights" else None
    model = train(data, y[rows], sample_weight=weight, gamma=1 / X.shape[1], tune=True, probability=True)
    assert model.report.validation.accuracy < 0.62
    assert max(one.score for one in model.report.tuning.grid if one.folds == 5) < 0.65
    new = rng.normal(size=X.shape)
    new = pd.DataFrame(new).assign(id=0) if form == "an id differs" else new
    assert np.abs(model.predict_proba(new) - 0.5).mean() < 0.1


def test_rows_that_are_equal_by_chance_are_not_made_to_look_worse():
    report = train(coded(generator()), target="y", kernel="rbf", gamma=2, C=100, probability=True).report
    assert report.validation.accuracy == 1


def test_a_walk_is_reported_as_evaluate_would_find_its_last_fifth():
    frame = walk(generator(), date=dates(500))
    frame.loc[400:, "y"] += np.arange(100) / 10 + 100
    found = train(shuffled(generator(), frame), target="y", kernel="rbf", tol=1e-6).report
    expected = train(frame[:400], target="y", kernel="rbf", tol=1e-6).evaluate(frame[400:])
    assert (found.split.time, found.validation.method, found.validation.rows) == ("date", "the latest rows", 100)
    assert found.validation.r2 == pytest.approx(expected.r2, rel=1e-3)
    assert found.validation.r2 < 0.5 < train(frame, target="y", kernel="rbf", split="random").report.validation.r2


def test_a_bad_period_before_the_latest_is_not_hidden():
    rng = generator()
    x, day = rng.normal(size=500), np.arange(500)
    frame = pd.DataFrame({"day": day, "x": x, "y": np.where((day >= 320) & (day < 400), -x, x) > 0})
    found = train(frame, target="y", kernel="linear", ignore="day").report.validation
    assert (found.method, found.rows) == ("the worst of the latest 3 periods", 80)
    assert found.accuracy < 0.1


def test_group_and_time_state_what_detection_would_not_find():
    frame = independent(generator(), site=np.arange(600) % 3, batch=generator().integers(50, size=600))
    report = train(frame, target="y", group="site", split="random").report
    assert (report.split.group, list(report.left_out)) == (["site"], ["site"])
    assert report.validation.method == "3-fold cross-validation"
    assert train(frame, group=3, categorical="site", **QUICK).report.left_out == {}
    report = train(frame, target="y", time="batch", ignore="batch").report
    assert (report.split.kind, report.split.time) == ("time", "batch")
    assert report.validation.rows == pytest.approx(120, abs=12)


def test_an_ignored_id_still_groups_and_a_declared_one_does_not():
    frame = customers(generator(), fixed=())
    assert train(frame, ignore="customer_id", **QUICK).report.split.group == ["customer_id"]
    assert train(frame, categorical="customer_id", **QUICK).report.split.kind == "random"
    numbered = frame.assign(customer_id=np.arange(len(frame)) // 6)
    assert train(numbered, numeric="customer_id", **QUICK).report.left_out == {}


def test_rows_with_no_id_are_not_one_customer():
    frame = independent(generator(), user_id=[f"u{row // 4}" if row < 500 else "" for row in range(600)])
    frame.loc[500:, "y"] = "w"
    assert train(frame, target="y").report.validation.per_class[2].rows == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "nobody"}, 'no column "nobody"'),
        ({"group": "y"}, "both `target` and `group`"),
        ({"group": "one"}, "has one value"),
        ({"time": "one"}, "dates or numbers that differ"),
        ({"time": "word"}, "dates or numbers that differ"),
        ({"split": "time"}, "auto"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        train(independent(generator(), one=1, word=["p", "q"] * 300), **QUICK, **options)


def test_groups_that_each_hold_a_whole_class_cost_the_validation_and_not_the_model():
    frame = independent(generator(), 100)
    report = train(frame.assign(site=frame.y), target="y", group="site", tune=True, probability=True).report
    assert report.validation is None
    assert any("validation was skipped" in text for text in report.warnings)


@pytest.mark.parametrize("told", ["reason", "note", "refund", "taxed"])
def test_a_column_that_gives_the_answer_away_is_named(told):
    rng = generator()
    frame = independent(rng)
    left = frame.y == "u"
    if told == "taxed":
        frame["y"] = frame.a + rng.normal(size=600)
    frame[told] = {
        "reason": np.where(left, rng.choice(["price", "moved", "service"], 600), ""),
        "note": [" ".join(rng.choice(list("abcdefgh"), 9)) if gone else None for gone in left],
        "refund": left * rng.uniform(1, 90, 600),
        "taxed": frame.y * 1.2 if told == "taxed" else 0,
    }[told]
    named = [text for text in train(frame, **QUICK).report.warnings if "gives the target away" in text]
    assert [text.split(" alone")[0] for text in named] == [f'column "{told}"']
    assert not any("away" in text for text in train(frame, ignore=told, **QUICK).report.warnings)


@pytest.mark.parametrize(
    ("name", "target"),
    [("Telco-Customer-Churn.csv", "Churn"), ("titanic.csv", "Survived"), ("housing.csv", "median_house_value")],
)
def test_real_independent_rows_keep_random_folds_and_draw_no_warning_of_a_leak(data, name, target):
    report = train(data / name, **QUICK | {"target": target}).report
    assert report.split.kind == "random"
    assert not any("away" in text or "latest" in text for text in report.warnings)
