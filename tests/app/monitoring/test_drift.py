"""What the report says of traffic, for every kind of column."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import svmcore
from svmserve.monitoring.drift import two_shares
from svmserve.monitoring.observation import count
from tests.app.monitoring.traffic import counted, customer_model, customers, drifted, observed, report

NEW = customers(1000, 1)


@cache
def normal_model(rows, columns, **options):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    return svmcore.train(X, X[:, 0] > 0, kernel="linear", **options)


def changed(name, change, rows=NEW):
    return [row | {name: change(row[name], i)} for i, row in enumerate(rows)]


def test_unshifted_traffic_has_its_columns_in_input_order_and_no_drift():
    found = report(customer_model(), NEW)
    kinds = ["category", "numeric", "unused", "date", "time", "text", "vector", "numeric"]
    assert [(one.name, one.kind) for one in found.columns] == list(zip(NEW[0], kinds, strict=True))
    assert (found.rows, found.training_rows, found.drifted, found.warnings) == (1000, 600, False, [])
    plans = {one.label: one.traffic for one in found.columns[0].bins}
    assert plans == {plan: sum(row["plan"] == plan for row in NEW) / 1000 for plan in ("basic", "plus", "pro")}
    mix = {one.label: one.traffic for one in found.predictions.bins}
    assert mix["yes"] == (customer_model().score(NEW).predicted == 1).mean()
    *_, decile, over, above = found.columns[1].bins
    low, high = map(float, decile.label.split(" to "))
    assert decile.traffic == pytest.approx(np.mean([low < row["age"] <= high for row in NEW]), abs=0.002)
    assert (decile.training, over.training, above.training) == (0.1, 0.1, 0)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("age", lambda age, _: age + 5),
        ("age", lambda age, _: 40 + 2 * (age - 40)),
        ("age", lambda age, i: None if i % 10 == 0 else age),
        ("visits", lambda visits, _: visits - 0.5 * 3**0.5),
        ("plan", lambda plan, i: "pro" if i % 4 == 0 else plan),
        ("plan", lambda plan, i: "new" if i % 10 == 0 else plan),
        ("joined", lambda day, _: "2020" + day[4:]),
        ("calls_at", lambda at, _: f"{int(at[:2]) + 2:02}{at[2:]}"),
        ("note", lambda note, _: note.replace("the", "der")),
        ("taste", lambda taste, _: [*taste[:3], taste[3] + 0.5]),
    ],
)
def test_a_change_in_one_column_is_found_in_that_column_alone(name, change):
    assert drifted(report(customer_model(), changed(name, change))) == [name]


def test_shares_missing_unseen_and_out_of_range_are_exact():
    ages = [row["age"] for row in customers(600, 0)]
    rows = changed("age", lambda age, i: [None, max(ages) + 0.01, min(ages), max(ages), 1e6][i % 5])
    rows = changed("plan", lambda plan, i: ["", "new", "newer", plan][i % 4], rows)
    rows = changed("note", lambda note, i: {0: "", 1: "nur fremde Worte"}.get(i % 10, note), rows)
    shares = {one.name: (one.missing, one.unseen, one.out_of_range) for one in report(customer_model(), rows).columns}
    assert (shares["age"], shares["plan"], shares["note"]) == ((0.2, 0, 0.4), (0.25, 0.5, 0), (0.1, 0.1, 0))


def test_the_passing_of_time_is_out_of_range_but_no_drift():
    found = report(customer_model(), changed("joined", lambda day, _: "2032" + day[4:]))
    assert (drifted(found), found.columns[3].out_of_range) == ([], 1)


def test_new_levels_are_no_drift_where_training_had_as_many_alone():
    def rows(count, seed):
        return [{"city": f"c{city}", "x": i % 7} for i, city in enumerate(np.random.default_rng(seed).zipf(1.2, count))]

    model = svmcore.train(rows(1000, 0), np.arange(1000) % 7 > 3, kernel="linear", categorical="city")
    city = report(model, rows(5000, 1), times=1000).columns[0]
    assert (city.unseen > 0.2, city.drifted) == (True, False)
    assert drifted(report(model, rows(1000, 0))) == []


def test_a_trivial_shift_is_no_drift_however_much_traffic_there_is():
    X = np.random.default_rng(1).normal(size=(50_000, 3))
    found = report(normal_model(10_000, 3, validation=False), X + 0.15, times=10**6)
    assert all(one.p_value < 1e-6 for one in found.columns)
    assert not found.drifted


@pytest.mark.parametrize(("training", "traffic", "times"), [(60, 3000, 10**6), (2000, 5, 1), (300, 100, 1)])
def test_small_samples_of_many_columns_raise_no_false_alarm(training, traffic, times):
    model, random = normal_model(training, 100, validation=False), np.random.default_rng(2)
    for _ in range(5):
        found = report(model, random.normal(size=(traffic, 100)), times)
        assert max(one.statistic for one in found.columns) > 0.3
        assert not found.drifted


def test_rows_of_one_customer_count_once_for_what_they_share_and_each_for_what_they_do_not():
    def visits(customers, seed):
        random = np.random.default_rng(seed)
        traits = pd.DataFrame(random.normal(size=(customers, 5)).repeat(10, axis=0), columns=list("abcde"))
        traits["town"] = [f"t{town}" for town in random.zipf(1.2, customers).repeat(10)]
        return traits.assign(customer=np.arange(customers).repeat(10), paid=random.normal(size=10 * customers))

    rows = visits(80, 0)
    model = svmcore.train(rows, rows.a + rows.b > 0, kernel="linear", group="customer")
    assert not any(report(model, visits(customers, seed)).drifted for seed in range(1, 6) for customers in (10, 500))
    new = visits(100, 6)
    assert drifted(report(model, new.assign(paid=new.paid + 0.5, e=new.e + 1.5))) == ["e", "paid"]


def test_an_unstable_model_is_not_held_to_the_predictions_of_its_folds():
    X = np.random.default_rng(0).normal(size=(3300, 40))
    labels = np.random.default_rng(2).integers(12, size=300)
    unstable = svmcore.train(X[:300], labels, type="svc", kernel="rbf", gamma=0.12)
    predictions = report(unstable, X[300:], times=100).predictions
    assert (predictions.statistic > 0.2, predictions.p_value) == (True, 1)
    assert normal_model(2000, 3).profile.design_effects.max() == pytest.approx(1, abs=0.1)


def test_a_model_validated_in_time_expects_the_predictions_of_all_its_periods():
    def rows(seed):
        random = np.random.default_rng(seed)
        return pd.DataFrame({"week": random.uniform(0, 100, 600), "x": random.normal(size=600)})

    past, new = rows(0), rows(1)
    model = svmcore.train(past, past.week + past.x, kernel="linear", time="week")
    assert not report(model, new).drifted
    assert report(model, new[new.week > 80]).predictions.drifted


@pytest.mark.parametrize(("n", "m"), [(3, 3), (10, 400), (40, 40), (300, 300), (2000, 1), (2000, 20)])
def test_the_stated_chance_is_no_less_than_the_true_one_summed_over_all_samples(n, m):
    a, b = (grid.ravel() for grid in np.meshgrid(np.arange(n + 1), np.arange(m + 1)))
    stated = 2 * np.exp(-two_shares(a, np.full(len(a), n), b, np.full(len(a), m))[1])
    for share in (0.002, 0.02, 0.1, 0.5):
        chance = stats.binom.pmf(np.arange(n + 1), n, share)[a] * stats.binom.pmf(np.arange(m + 1), m, share)[b]
        assert all(chance[stated <= level].sum() <= level for level in (1e-3, 1e-4, 1e-6))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_wide_data_is_watched_in_a_bounded_number_of_groups(form):
    def rows(count, seed):
        random = np.random.default_rng(seed)
        return random.random((count, 3000)) * (random.random((count, 3000)) < 0.05)

    model, new = svmcore.train(form(rows(300, 0)), np.arange(300) % 2, kernel="linear", validation=False), rows(300, 1)
    assert drifted(report(model, form(new))) == []
    new[::2, 1501] = 1
    found = report(model, form(new))
    assert (len(found.columns), drifted(found)) == (1000, ["1500 to 1502"])


def test_requests_counted_together_count_as_they_would_alone():
    rows = [*changed("plan", lambda plan, i: [None, "new", plan][i % 3], NEW[:40]), dict.fromkeys(NEW[0])]
    numbers = np.where(np.eye(41, 3), np.nan, np.random.default_rng(0).normal(size=(41, 3)))
    for model, given in ((customer_model(), rows), (normal_model(60, 3), numbers)):
        batches = [observed(model, given[start:end]).waiting for start, end in ((0, 1), (1, 8), (8, 9), (9, 41))]
        count(model.profile, batches, together := model.profile.zeros())
        assert together.tolist() == counted(model, given).tolist()


@pytest.mark.parametrize(
    ("classes", "options"),
    [(2, {}), (2, {"threshold": 0.2}), (2, {"probability": True}), (3, {}), (0, {}), (0, {"type": "one_class"})],
)
def test_scores_count_as_the_predictions_that_they_stand_for(classes, options):
    X, new = np.random.default_rng(0).normal(size=(2, 150, 2))
    y = np.maximum(X.sum(axis=1), 0) if not classes else np.digitize(X[:, 0] + new[:, 1], [0, 1][: classes - 1])
    model = svmcore.train(X, None if "type" in options else y, kernel="rbf", **options)
    assert counted(model, new, "decision_function").tolist() == counted(model, new).tolist()
    assert not report(model, new).predictions.drifted
    assert report(model, new / 5 + 2).predictions.drifted
