"""The pictures' geometry, on models whose boundaries are known."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import svmcore
from svmcore.interchange import import_model
from svmcore.prediction import Machine
from svmserve.console import tables
from svmserve.console.boundary import boundary_chart
from svmserve.console.charts import colour
from svmserve.console.effects import effects
from svmserve.console.pages import View, report_page
from svmserve.console.plane import Plane
from svmserve.registry import Version

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 5))


def in_users_units(chart, pixels):
    x, y = np.asarray(pixels, float).T
    return np.c_[
        chart.x.low + x / chart.width * (chart.x.high - chart.x.low),
        chart.y.high - y / chart.height * (chart.y.high - chart.y.low),
    ]


def drawn(chart, kind):
    paths = " ".join(shape.path for shape in chart.shapes if shape.kind == kind)
    return in_users_units(chart, re.findall(r"([-\d.]+),([-\d.]+)", paths))


def covers(chart, shape, point):
    """Whether a ray from the point crosses the shape's outline an odd number of times."""
    crossings = 0
    for ring in shape.path.split("M")[1:]:
        x, y = (in_users_units(chart, re.findall(r"([-\d.]+),([-\d.]+)", ring)) - point).T
        (at,) = np.nonzero((y[:-1] > 0) != (y[1:] > 0))
        crossings += (x[at] - y[at] * (x[at + 1] - x[at]) / (y[at + 1] - y[at]) > 0).sum()
    return crossings % 2 == 1


def clusters(count, width=2):
    """Three close rows for each of `count` classes."""
    random = np.random.default_rng(1)
    rows = np.repeat(random.normal(size=(count, width)), 3, axis=0) + 0.01 * random.normal(size=(3 * count, width))
    return svmcore.train(rows, np.repeat(np.arange(count), 3), type="svc", validation=False)


def imported(folder, estimator):
    joblib.dump(estimator, folder / "model.joblib")
    return import_model(folder / "model.joblib")


def page_of(model):
    file = "0" * 64 + "-00000000.safetensors"
    version = Version(version=1, created=datetime.now(UTC), file=file, size=1, type="svc", converged=True)
    return report_page("model", version, {}, model, None)


def test_the_textbook_boundary_margins_and_support_vectors_are_where_the_theory_puts_them():
    # w = (0.5, 0.5) and b = -2, so the boundary is x + y = 4, and the margins are x + y = 2 and 6.
    rows = [[3, 3], [4, 3], [1, 1]]
    chart = boundary_chart(svmcore.train(rows, [1, 1, -1], kernel="linear", C="inf", scale=False))
    np.testing.assert_allclose(drawn(chart, "line").sum(axis=1), 4, atol=0.01)
    assert set(drawn(chart, "dashed").sum(axis=1).round(1)) == {2, 6}
    np.testing.assert_allclose(
        in_users_units(chart, [(dot.x, dot.y) for dot in chart.dots]), [[1, 1], [3, 3]], atol=0.01
    )
    assert "slice" not in chart.caption


def test_a_slice_takes_the_features_that_matter_in_the_users_own_units():
    rows = [{"a": a, "price": 5000 + 1000 * b, "c": c, "age": 40 + 10 * d, "e": e} for a, b, c, d, e in X.tolist()]
    chart = boundary_chart(svmcore.train(rows, X[:, 1] > X[:, 3], kernel="linear", validation=False))
    assert (chart.x.title, chart.y.title) == ("price", "age")
    price, age = drawn(chart, "line").T
    np.testing.assert_allclose((price - 5000) / 1000, (age - 40) / 10, atol=0.3)
    assert "other 3 held" in chart.caption


def test_each_boundary_between_several_classes_separates_different_answers():
    model = svmcore.train(X[:, :2], np.digitize(X[:, 0], [-0.5, 0.5]), kernel="linear", C=100, validation=False)
    points = drawn(boundary_chart(model), "line")
    step = np.array([0.02, 0])
    left, right = model.predict(points - step), model.predict(points + step)
    assert set(zip(left.tolist(), right.tolist(), strict=True)) == {(0, 1), (1, 2)}


def test_the_confusion_matrix_has_true_labels_down_and_the_heat_map_marks_the_choice():
    y = np.where(np.arange(120) < 10, "rare", "usual")  # noise, so the model always answers usual
    report = svmcore.train(X, y, C=0.01, tune=True).report
    grid = tables.confusion(report.validation)
    assert (grid.row_title, grid.row_labels) == ("true", ["rare", "usual"])
    assert [[cell.text for cell in row] for row in grid.cells] == [["·", "10"], ["·", "110"]]

    tuning = svmcore.train(X, X[:, 0] > 0, tune=True, validation=False).report.tuning
    grid = tables.search(tuning)
    ((down, across),) = [(i, j) for i, row in enumerate(grid.cells) for j, one in enumerate(row) if one.kind == "best"]
    chosen = float(grid.row_labels[down].replace(",", "")), float(grid.column_labels[across])
    assert chosen == pytest.approx((tuning.best["C"], tuning.best["gamma"]), rel=0.05)


@pytest.mark.parametrize(
    ("source", "y", "options", "pictures"),
    [
        (X[:, :1], X[:, 0] > 0, {}, {"boundary", "confusion"}),
        (X[:, :1], np.digitize(X[:, 0], [-0.5, 0.5]), {}, {"boundary", "confusion"}),
        (X[:, :1], X[:, 0] ** 2, {}, {"boundary", "residuals"}),
        (X, 1e12 + X[:, 0], {"tune": True, "C": 1}, {"boundary", "residuals", "tuning"}),
        (X, X[:, 0], {"epsilon": 100}, {"residuals"}),
        (X, None, {"type": "one_class"}, {"effect"}),
        (1.7e9 + X[:, :2], X[:, 0] > 0, {"type": "nu_svc", "kernel": "poly"}, {"boundary", "confusion"}),
        (X, np.arange(120) % 40, {"type": "svc"}, set()),
        ([{"c": "abc"[i % 3], "d": "xy"[i % 2]} for i in range(120)], X[:, 0] > 0, {}, {"effect", "confusion"}),
        (sparse.random(120, 5000, 0.002, "csr", rng=0), X[:, 0] > 0, {}, {"effect", "confusion"}),
    ],
)
def test_every_kind_of_model_gets_its_pictures(source, y, options, pictures):
    page = page_of(svmcore.train(source, y, **options))
    assert set(re.findall(r'<figure id="([a-z]+)', page)) - {"importance"} == pictures
    assert not re.search(r"\b(nan|inf|None)\b", page)


def test_the_grid_is_as_fine_as_the_machines_own_cost_allows(monkeypatch):
    model = clusters(30)
    monkeypatch.setattr("svmserve.console.plane._PICTURE_COST", 50**2 * model.machine.cost)
    assert Plane(model).steps == 50


@pytest.mark.parametrize(("rule", "label"), [("top_score", 2), ("votes", 0)])
def test_where_the_votes_tie_the_colour_is_that_of_the_answer(rule, label):
    model = svmcore.train([[0, 0], [4, 0], [1, 3], [5, 4]], [0, 1, 2, 2], kernel="linear", C=100, scale=False)
    model = svmcore.Model(model.spec, model.report, model.encoder, replace(model.machine, label_rule=rule))
    tie = [1.9, 1.3]
    assert model.decision_function([tie]).round().tolist() == [[1, 1, 1]]
    chart = boundary_chart(model)
    assert [one.colour for one in chart.shapes if one.kind == "area" and covers(chart, one, tie)] == [colour(label)]


def test_a_category_that_decides_the_label_is_an_axis_before_amounts_that_do_not():
    rows = [{"c": "abc"[i % 3], "d": d, "e": e} for i, (d, e) in enumerate(X[:, :2].tolist())]
    chart = boundary_chart(svmcore.train(rows, [row["c"] == "a" for row in rows], validation=False))
    assert "c=a" in (chart.x.title, chart.y.title)


def test_choosing_the_axes_of_a_costly_model_takes_less_than_drawing_it(monkeypatch):
    model, scored = clusters(3, width=50), []
    monkeypatch.setattr("svmserve.console.plane._PICTURE_COST", model.machine.cost)
    decision = Machine.decision
    monkeypatch.setattr(Machine, "decision", lambda self, X, shape: scored.append(len(X)) or decision(self, X, shape))
    assert Plane(model).steps ** 2 / 4 > sum(scored) > 0


def test_a_date_axis_counts_days():
    rows = [{"day": str(np.datetime64("2024-01-01") + i), "noise": X[i, 0]} for i in range(120)]
    model = svmcore.train(rows, np.arange(120) >= 60, kernel="linear", validation=False)
    chart = boundary_chart(model)
    axis = [chart.x.title, chart.y.title].index("day, days after 2024-01-01")
    days = in_users_units(chart, [(dot.x, dot.y) for dot in chart.dots])[:, axis]
    assert len(days) > 10 and np.abs(days[:, None] - model.machine.support).min(axis=1).max() < 0.05


def test_a_scaled_categorys_axis_runs_from_0_to_1(tmp_path):
    pipeline = make_pipeline(OneHotEncoder(sparse_output=False), StandardScaler(), SVC())
    chart = boundary_chart(imported(tmp_path, pipeline.fit([[c] for c in "abcd" * 5], [1, 0, 0, 0] * 5)))
    assert set(in_users_units(chart, [(dot.x, dot.y) for dot in chart.dots]).round(2).ravel()) == {0, 1}


def test_a_libsvm_model_of_one_feature_has_no_second_one(tmp_path):
    head = "svm_type c_svc\nkernel_type rbf\ngamma 1\nnr_class 2\ntotal_sv 2\nrho 0\nlabel 1 -1\nnr_sv 1 1\n"
    (tmp_path / "model").write_text(head + "SV\n1\n-1 1:2\n")
    chart = boundary_chart(import_model(tmp_path / "model"))
    assert (chart.x.title, chart.y.title, len(chart.dots), chart.caption) == ("feature 1", "score", 2, "")


def test_the_caption_warns_of_probabilities_exactly_where_they_choose_the_label(tmp_path):
    y = X[:, 0] > 0
    ours = imported(tmp_path, svmcore.SVC(probability=True).fit(X, y))
    theirs = svmcore.Model(ours.spec, ours.report, ours.encoder, replace(ours.machine, certificate=None))
    assert "follow the probabilities" in boundary_chart(ours).caption
    assert "follow the probabilities" not in boundary_chart(theirs).caption


def test_the_legend_says_how_many_classes_it_leaves_out():
    for model in (clusters(20), clusters(20, width=1)):
        texts = [key.text for key in boundary_chart(model).legend]
        assert f"and {20 - sum(map(str.isdigit, texts))} more" in texts


def test_a_caption_explains_a_picture_that_would_mislead():
    def caption(rows, y=None, **options):
        return boundary_chart(svmcore.train(rows, y, validation=False, **options)).caption

    assert "does not cross" in caption(X[:, :2], np.arange(120) < 5, kernel="rbf", C=1e-3)
    assert "does not cross" not in caption(X, X[:, 0] > 0)
    assert "not at their targets" in caption(X[:, :1], X[:, 0] + X[:, 1])
    assert "least score against another" in caption(X[:, :1], np.digitize(X[:, 0], [-0.5, 0.5]))


def test_small_tuning_scores_keep_their_digits():
    tuning = svmcore.train(X, 0.01 * X[:, 0], C=1, epsilon=0, tune=True, metric="neg_mean_squared_error").report.tuning
    shown = [float(cell.text) for row in tables.search(tuning).cells for cell in row]
    assert sorted(shown) == pytest.approx(sorted(one.score for one in tuning.grid if one.parameters), rel=0.01)


def test_the_plane_of_a_learnt_geometry_is_in_the_users_units():
    rows = np.exp(X[:, :2])
    model = svmcore.train(rows, X[:, 0] > X[:, 1], validation=False)
    plane = Plane(model)
    shown, places = plane.support_vectors(20)
    assert model.encoder.geometry is not None
    assert places == pytest.approx(rows[model.machine.support[shown]])
    assert plane.fields(rows)[:, 1] == pytest.approx(model.decision_function(rows))


def test_with_a_threshold_the_line_is_where_the_answer_changes():
    model = svmcore.train(X[:, :2], X[:, 0] + 0.5 * X[:, 2] > 0, kernel="linear", threshold=0.2)
    chart, step = boundary_chart(model), np.array([0.02, 0])
    points = drawn(chart, "line")
    assert not model.predict(points - step).any() and model.predict(points + step).all()
    assert "dashed" not in [shape.kind for shape in chart.shapes]


def test_every_dot_of_a_slice_lies_in_the_region_of_its_own_answer():
    model = svmcore.train(X, X[:, 0] + X[:, 1] + 0.15 * X[:, 2] > 0, kernel="linear", C=0.1)
    chart, rows = boundary_chart(model), X[model.machine.support]
    assert 20 < len(chart.dots) < len(rows)
    for point in in_users_units(chart, [(dot.x, dot.y) for dot in chart.dots]):
        answer = model.predict(rows[[np.abs(rows[:, :2] - point).sum(axis=1).argmin()]])[0]
        under = [one.colour for one in chart.shapes if one.kind == "area" and covers(chart, one, point)]
        assert under == [colour(int(answer))]


def test_where_no_plane_is_true_the_most_important_columns_get_curves_of_their_real_slopes():
    slopes = np.array([0, 4, -3.5, 3, 3.2])
    model = svmcore.train(X, X @ slopes, kernel="linear", C=100, epsilon=0.01)
    pictures = effects(model)
    assert boundary_chart(model) is None
    assert set(pictures) == {f"Effect of column {j}" for j in (1, 2, 3, 4)}
    for title, chart in pictures.items():
        assert np.polyfit(*drawn(chart, "line").T, 1)[0] == pytest.approx(slopes[int(title[-1])], rel=0.02)


def test_a_text_model_shows_its_words_on_the_side_that_they_speak_for():
    spam, ham, random = (
        ["win", "prize", "cash", "free", "now"],
        ["lunch", "later", "home", "mum", "sorry"],
        np.random.default_rng(0),
    )
    texts = [" ".join(random.choice([*(ham if n % 4 else spam), "the", "you"], 6)) for n in range(160)]
    model = svmcore.train(
        [{"message": text} for text in texts], ["ham" if n % 4 else "spam" for n in range(160)], text="message"
    )
    assert boundary_chart(model) is None
    bars = effects(model)["Effect of message"]
    assert "score for spam" in bars.caption
    assert {bar.label for bar in bars.bars[:5]} == set(spam) and {bar.label for bar in bars.bars[-5:]} == set(ham)


def test_levels_are_drawn_against_their_mean_or_as_the_answers_that_they_lead_to():
    rows = [{"plan": "abc"[n % 3], "day": "xy"[n % 2]} for n in range(60)]
    amounts = [{"a": 100, "b": 110, "c": 150}[row["plan"]] for row in rows]
    bars = effects(svmcore.train(rows, amounts, type="svr", kernel="linear", C=100, epsilon=0.01))["Effect of plan"]
    assert {bar.label: bar.value for bar in bars.bars} == pytest.approx({"a": -20, "b": -10, "c": 30}, abs=0.1)
    table = effects(svmcore.train(rows, [row["plan"].upper() for row in rows], kernel="linear"))["Effect of plan"]
    for level, cells in zip(table.row_labels, table.cells, strict=True):
        assert [cell.text for cell in cells] == ["100%" if one == level.upper() else "0%" for one in "ABC"]


def test_a_one_class_model_is_drawn_as_normal_in_the_middle_of_its_rows():
    for chart in effects(svmcore.train(X, type="one_class")).values():
        x, score = drawn(chart, "line").T
        assert score[np.abs(x).argmin()] > 0


def test_a_column_of_one_level_gets_no_picture_and_an_unusual_gap_no_stand_in():
    model = svmcore.train([{"x": x, "status": "OK"} for x in X[:, 0]], type="one_class")
    assert list(effects(model)) == ["Effect of x"]
    assert View.of(model).fills == {}


def test_a_row_to_try_starts_from_values_that_its_columns_can_have():
    rows = [{"senior": int(n % 6 == 0), "children": [0, 1, 1, 1, 4][n % 5], "x": x} for n, x in enumerate(X[:, 0])]
    view = View.of(svmcore.train(rows, X[:, 0] > 0))
    assert [one.value for one in view.inputs[:2]] == ["0", "1"]
    assert [view.fills[0], view.fills[1]] == pytest.approx([1 / 6, 7 / 5])
