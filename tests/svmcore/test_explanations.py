"""Explanations against Shapley's definition: the sum over all subsets, of the model's own scores."""

import math
import tracemalloc
import warnings
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from svmcore import InputError, Model, load, train
from svmcore.arrays import as_dense
from svmcore.errors import LimitError
from svmcore.explanation import Explanation
from svmcore.shapley import Reference
from svmcore.shapley.quadrature import rules_for

FIXTURES = Path(__file__).parent / "fixtures"
WORDS = ["the", "of", "parcel", "late", "broken", "refund", "great", "thanks", "quick", "lovely", "order"]


def shapley(worth, players):
    values = np.zeros(players)
    for player in range(players):
        others = [other for other in range(players) if other != player]
        for size in range(players):
            for subset in combinations(others, size):
                gain = worth(frozenset([*subset, player])) - worth(frozenset(subset))
                values[player] += gain / (players * math.comb(players - 1, size))
    return values


def by_definition(model, row, score):
    """Absent columns take every combination of the reference's values."""
    reference, owners = as_dense(model.reference.rows), model.encoder.owners
    x, columns = as_dense(model.encoder.encode([row]).X)[0], np.unique(owners)
    place = np.searchsorted(columns, owners)
    picks = np.array(list(product(range(len(reference)), repeat=len(columns))))
    mixed = reference[picks[:, place], np.arange(len(x))]
    form = sparse.csr_matrix if model.encoder.sparse else np.asarray
    subsets = [frozenset(own) for size in range(len(columns) + 1) for own in combinations(range(len(columns)), size)]
    worths = {own: score(form(np.where(np.isin(place, list(own)), x, mixed))).mean() for own in subsets}
    values = np.zeros(model.encoder.n_inputs)
    values[columns] = shapley(worths.__getitem__, len(columns))
    return values, worths[frozenset()]


def with_few_reference_rows(model, count=4):
    reference = Reference(model.reference.rows[:count])
    return Model(model.spec, model.report, model.encoder, model.machine, reference=reference)


def customers(count=90, text=False):
    random = np.random.default_rng(0)
    rows = [
        {
            "age": float(random.normal(40, 10)),
            "plan": str(random.choice(["basic", "plus", "pro"])),
            "same": 1,
            "joined": str(np.datetime64("2020-01-01") + random.integers(1000)),
            "taste": random.normal(size=3).tolist(),
        }
        | ({"note": " ".join(random.choice(WORDS, 6))} if text else {})
        for _ in range(count)
    ]
    amount = [
        (row["age"] - 40) / 10 * (1 + (row["plan"] == "pro")) + row["taste"][0] + 3 * ("refund" in row.get("note", ""))
        for row in rows
    ]
    return rows, np.array(amount)


def quickly(*data, **options):
    return train(*data, validation=False, split="random", **options)


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "rbf"},
        {"kernel": "linear"},
        {"kernel": "0.5*rbf(gamma=0.3)*laplacian(gamma=0.1) + 2*linear() + poly(gamma=0.5, degree=1, coef0=2)"},
        {"kernel": "poly"},
        {"kernel": "poly(degree=2, coef0=-1) + rbf() + 0.1*poly(gamma=0.05, degree=8, coef0=1)"},
        {"max_vectors": 12},
        {"type": "svr"},
        {"type": "one_class"},
    ],
    ids=str,
)
def test_contributions_equal_the_sum_over_all_subsets(options, text):
    rows, amount = customers(text=text)
    y = {"svr": amount, "one_class": None}.get(options.get("type"), amount > 0.5)
    model = with_few_reference_rows(quickly(rows, y, **options, text=["note"] * text))
    found = model.explain(rows[:2])
    assert (found.columns, found.method, found.reference) == (list(rows[0]), "exact", "training rows")
    for row, contributions in zip(rows, found.contributions, strict=False):
        expected, base = by_definition(model, row, model.machine.decision)
        np.testing.assert_allclose(contributions, expected, atol=1e-11)
        assert found.base == pytest.approx(base, abs=1e-11)
    assert not found.contributions[:, 2].any() and np.abs(found.contributions).max() > 1e-3


@pytest.mark.parametrize("options", [{"kernel": "rbf"}, {"kernel": "linear"}, {"kernel": "rbf", "probability": True}])
def test_with_many_classes_the_predicted_class_is_set_against_the_runner_up(options):
    rows, amount = customers()
    labels = np.array(list("cadb"))[np.digitize(amount, [-1, 0, 1])]
    model = with_few_reference_rows(quickly(rows, labels, **options))
    found = model.explain(rows)
    standing = model.predict_proba(rows) if model.has_probabilities else model.decision_function(rows)
    assert found.compared == [(model.classes[a], model.classes[b]) for a, b in np.argsort(-standing)[:, :2]]
    assert [first for first, _ in found.compared] == model.predict(rows).tolist()
    for pair in sorted(set(found.compared)):
        at, number, sign = (
            found.compared.index(pair),
            model.pairs.index(tuple(sorted(pair))),
            1 - 2 * (pair[0] > pair[1]),
        )
        expected, base = by_definition(model, rows[at], lambda X, n=number: model.machine.decision(X, "ovo")[:, n])
        np.testing.assert_allclose(found.contributions[at], sign * expected, atol=1e-11)
        assert found.base[at] == pytest.approx(sign * base, abs=1e-11)


@pytest.mark.parametrize("kernel", ["poly(coef0=1)*linear()", "sigmoid(gamma=0.05)", "rbf()*linear()"])
def test_other_kernels_are_sampled_repeatably_and_still_add_up(kernel):
    rows, amount = customers()
    model = quickly(rows, amount > 0.5, kernel=kernel)
    found = model.explain(rows[:5])
    assert found.method == "sampled"
    np.testing.assert_allclose(found.base + found.contributions.sum(axis=1), model.decision_function(rows[:5]))
    np.testing.assert_array_equal(model.explain(rows[3:4]).contributions[0], found.contributions[3])
    # With one reference row, only the orders are left to chance.
    model = with_few_reference_rows(model, 1)
    expected = by_definition(model, rows[0], model.machine.decision)[0]
    np.testing.assert_allclose(model.explain(rows[:1]).contributions[0], expected, atol=0.05 * np.abs(expected).max())


def test_a_linear_models_contribution_is_its_slope_times_the_distance_from_the_weighted_mean():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 3)) * [1, 10, 100] + 5
    weight = np.where(X[:, 0] > 5, 9.0, 1.0)
    model = quickly(X, X @ [2, -0.3, 0.01], sample_weight=weight, kernel="linear", epsilon=0.001)
    expected = (X[:5] - np.average(X, axis=0, weights=weight)) * [2, -0.3, 0.01]
    np.testing.assert_allclose(model.explain(X[:5]).contributions, expected, atol=0.15)


@pytest.mark.parametrize("factors", [5, 60, 700])
@pytest.mark.parametrize("gap", [1e-3, 0.05, 1.0])
def test_the_shortest_rule_that_reaches_integrates_to_rounding(factors, gap):
    # With m = 1 - gap and k = 1 in every factor, the integral has a closed form.
    rules = rules_for(factors)
    rule = int(np.searchsorted(rules.reach, factors * gap))
    own = slice(*rules.starts[rule : rule + 2])
    found = rules.weights[own] @ (1 - gap + gap * rules.nodes[own]) ** (factors - 1)
    assert found == pytest.approx((1 - (1 - gap) ** factors) / (factors * gap), abs=1e-13)


def test_many_columns_add_up_near_the_data_and_far_from_it():
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 300))
    model = quickly(X, X[:, 0] > 0, kernel="laplacian", gamma=0.02)
    rows = np.vstack([X[:2], X[2:4] * 1000, np.full((1, 300), 1e200)])
    with warnings.catch_warnings(action="ignore"):
        found, scores = model.explain(rows), model.decision_function(rows)
    np.testing.assert_allclose(found.base + found.contributions.sum(axis=1), scores, atol=1e-11)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian", "poly(coef0=1)"])
def test_words_are_the_shapley_values_of_the_rows_own_words(kernel):
    rows, amount = customers(text=True)
    model = quickly(rows, amount > 1.5, kernel=kernel, text="note")
    row = rows[0] | {"note": "Refund the parcel, zebra!"}
    X, names = model.encoder.encode([row]).X, model.encoder.feature_names()
    own = ["refund", "the", "parcel"]

    def worth(present):
        x = X.toarray()
        x[0, [names.index(f"note={word}") for at, word in enumerate(own) if at not in present]] = 0
        return model.machine.decision(sparse.csr_matrix(x))[0]

    found = model.explain([row]).words[0]["note"]
    assert found == pytest.approx(dict(zip(own, shapley(worth, 3), strict=True)), abs=1e-11)
    assert next(iter(found)) == "refund"


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly(coef0=1)"])
def test_a_wide_sparse_row_is_explained_by_its_own_entries_alone(kernel):
    X = sparse.random(120, 20_000, 0.0002, "csr", random_state=np.random.default_rng(0))
    model = quickly(X, np.arange(120) % 2, kernel=kernel)
    rows = sparse.vstack([X[:3], sparse.csr_matrix((1, 20_000))], "csr")
    found = model.explain(rows)
    assert (found.columns, found.reference) == (None, "empty row")
    np.testing.assert_array_equal(found.contributions.indices, rows.indices)
    assert found.base == pytest.approx(model.decision_function(rows)[-1])

    def worth(present):
        row = X[0].copy()
        row.data *= np.isin(np.arange(row.nnz), list(present))
        return model.machine.decision(row)[0]

    np.testing.assert_allclose(found.contributions[0].data, shapley(worth, X[0].nnz), atol=1e-11)
    assert (Explanation.from_json(found.to_json()).contributions != found.contributions).nnz == 0
    with pytest.raises(LimitError, match="20,000 values, and at most 10,000"):
        model.explain(sparse.csr_matrix(np.ones((1, 20_000))))


def traced(work):
    """The bytes that it leaves held, and the most that it held."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_a_long_sparse_row_is_explained_in_bounded_memory():
    X = sparse.random(600, 20_000, 0.001, "csr", random_state=np.random.default_rng(0))
    model, row = quickly(X, np.arange(600) % 2, kernel="rbf"), sparse.csr_matrix(np.full((1, 20_000), 0.01))
    row.data[5000:] = 0
    row.eliminate_zeros()
    found = model.explain(row)
    assert found.base + found.contributions.sum() == pytest.approx(model.decision_function(row)[0])
    assert traced(lambda: model.explain(row))[1] < 30e6


@pytest.mark.parametrize(
    ("density", "classes", "kernel"), [(None, 3, "rbf"), (0.02, 2, "rbf"), (0.02, 2, "poly"), (None, 30, "linear")]
)
def test_a_models_size_counts_what_explaining_keeps(density, classes, kernel):
    random = np.random.default_rng(0)
    X = sparse.random(300, 200, density, "csr", random_state=random) if density else random.normal(size=(300, 200))
    trained = quickly(X, np.arange(300) % classes, type="svc", kernel=kernel)
    trained.explain(X[:1])  # compiles
    model, rows = Model.from_bytes(trained.to_bytes()), X[: 10 * classes]
    model.decision_function(rows)
    kept = traced(lambda: model.explain(rows))[0]
    assert 0.9 * kept < model.explainer.nbytes < min(2 * kept, model.nbytes)


def test_a_narrow_sparse_model_is_explained_like_a_table():
    X = sparse.random(200, 4, 0.15, "csr", random_state=np.random.default_rng(0))
    model = with_few_reference_rows(quickly(X, X.toarray()[:, 0] > 0), 8)
    row = [0.5, 0.0, 0.3, 0.0]
    assert model.encoder.sparse
    expected = by_definition(model, row, model.machine.decision)[0]
    np.testing.assert_allclose(model.explain([row]).contributions[0], expected, atol=1e-11)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.safetensors")), ids=lambda path: path.stem)
def test_every_stored_model_can_be_explained(path):
    model = load(path)
    rows = model.support_vectors(0, 3).instances
    with warnings.catch_warnings(action="ignore"):
        found, scores = model.explain(rows), model.decision_function(rows, "ovo")
    if found.compared:
        scores = [
            own[model.pairs.index(pair)] if pair in model.pairs else -own[model.pairs.index(pair[::-1])]
            for own, pair in zip(scores, found.compared, strict=True)
        ]
    np.testing.assert_allclose(found.base + np.asarray(found.contributions.sum(axis=1)).ravel(), scores, atol=1e-9)


def test_a_model_with_no_reference_and_two_vectors_does_not_give_away_their_midpoint():
    X = np.array([[0.0, 0], [4, 4], [-9, -1], [20, 30]])
    trained = quickly(X, [0, 1, 0, 1], kernel="linear", C="inf")
    found = Model(trained.spec, trained.report, trained.encoder, trained.machine).explain(X.mean(axis=0, keepdims=True))
    assert found.reference == "example row"
    np.testing.assert_allclose(found.contributions, 0, atol=1e-9)


@pytest.mark.parametrize("text", [False, True])
def test_an_explanation_is_the_same_after_saving_and_in_any_batch(text):
    rows, amount = customers(text=text)
    model = quickly(rows, amount, text=["note"] * text)
    whole, alone = model.explain(rows), Model.from_bytes(model.to_bytes()).explain(rows[7:8])
    assert alone.base == whole.base and (alone.words or [None])[0] == (whole.words or [None] * 8)[7]
    np.testing.assert_array_equal(alone.contributions[0], whole.contributions[7])


def test_a_row_with_no_value_has_no_explanation_and_an_overflow_is_refused():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = quickly(X, np.arange(60) % 3, kernel="poly")
    with pytest.warns(UserWarning, match="no value at all"):
        found = model.explain([[None, None], [1, 2]])
    assert found.compared[0] is None and np.isnan(found.contributions[0]).all() and np.isfinite(found.base[1])
    with pytest.raises(InputError, match="row 1: its score overflows"):
        quickly(X, X[:, 0], kernel="poly").explain([[1, 2], [1e140, 1]])
