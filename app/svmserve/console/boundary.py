"""The picture of a model: its boundary, margins and support vectors on a plane, or a regression's surface."""

from itertools import pairwise
from typing import Any

import numpy as np

from svmcore.arrays import Floats
from svmcore.data.cells import Bools
from svmcore.errors import InputError
from svmcore.model import Model
from svmcore.spec import REGRESSORS
from svmserve import summary
from svmserve.console.charts import Axis, Chart, Key, colour, round_values, written
from svmserve.console.plane import Plane

_MOST_DOTS = 250
_MOST_KEYS = 12
# A slice is drawn if its two columns have this share of the importance, and it gives the model's own answer for this
# share of each class's support vectors, or leaves under this share of their predictions' variance unexplained.
_IMPORTANCE, _AGREEMENT, _UNEXPLAINED = 0.7, 0.75, 0.2


def boundary_chart(model: Model) -> Chart | None:
    """None for a model with no support vectors, whose scores overflow on the plane, or that no plane is true to."""
    if not model.report.support_vectors:
        return None
    try:
        plane = Plane(model)
        shown, points = plane.support_vectors(_MOST_DOTS)
        if plane.n_features > 2:
            if not (true := _true_to(model, *plane.answers(shown, points))).any():
                return None
            shown, points = shown[true], points[true]
        axes = [Axis.around(one.name, values) for one, values in zip(plane.directions, points.T, strict=True)]
        if len(axes) == 1:
            chart = _curve(model, plane, axes[0])
            points = np.column_stack([points, plane.fields(points)[:, -1]])
        else:
            chart = _regions(model, plane, *axes)
    except InputError:
        return None
    machine = model.machine
    codes = np.repeat(np.arange(len(machine.n_support)), machine.n_support)[shown].tolist()
    if len(axes) == 1 and machine.n_classes > 2:
        points[:, 1] = plane.fields(points[:, :1])[np.arange(len(codes)), codes]
    colours = [colour(code if model.classes else 5) for code in codes]
    chart.mark(points, colours, machine.at_bound[shown].tolist())
    chart.legend.append(Key("dot", "support vector"))
    if machine.at_bound[shown].any():
        chart.legend.append(Key("ring", "at the bound"))
    chart.caption = _caption(model, plane, chart)
    return chart


def _true_to(model: Model, real: Floats, shadows: Floats) -> Bools:
    """The support vectors that a slice shows truly. None of them, if it misrepresents the model as a whole."""
    shares = list((model.report.importance or {}).values())
    same: Bools = real == shadows
    if model.report.type in REGRESSORS:
        return np.full(len(real), _holds_most(shares) and np.mean((real - shadows) ** 2) < _UNEXPLAINED * real.var())
    # A one-class model's support vectors lie on its boundary, and their shadows well inside it.
    if model.classes is None or not _holds_most(shares):
        return np.zeros(len(real), bool)
    return same & all(same[real == code].mean() >= _AGREEMENT for code in np.unique(real))


def _holds_most(shares: list[float]) -> bool:
    return sum(shares[:2]) >= _IMPORTANCE * sum(shares)


def _regions(model: Model, plane: Plane, x: Axis, y: Axis) -> Chart:
    from contourpy import contour_generator

    chart = Chart(x, y)
    xs, ys = np.meshgrid(np.linspace(x.low, x.high, plane.steps), np.linspace(y.low, y.high, plane.steps))
    fields = (plane.regions if model.classes else plane.fields)(np.column_stack([xs.ravel(), ys.ravel()]))

    def contours(values: Floats) -> Any:
        return contour_generator(xs, ys, values.reshape(xs.shape), line_type="Separate", fill_type="OuterOffset")

    def fill(found: Any, low: float, high: float, paint: str, opacity: float) -> None:
        rings = [part[a:b] for part, ends in zip(*found.filled(low, high), strict=True) for a, b in pairwise(ends)]
        chart.draw("area", rings, paint, opacity)

    if model.classes:
        winners = np.flatnonzero(fields.max(axis=0) > 0).tolist()
        for code in winners:
            found = contours(fields[:, code])
            fill(found, 0, 1, colour(code), 0.1)
            fill(found, 1, np.inf, colour(code), 0.1 if model.report.threshold else 0.26)
            chart.draw("dashed", [] if model.report.threshold else found.lines(1), colour(code))
            chart.draw("line", found.lines(0))
        chart.legend += _class_keys(model, winners, "area")
    elif model.report.type == "one_class":
        found = contours(fields)
        fill(found, 0, np.inf, colour(0), 0.22)
        chart.draw("line", found.lines(0))
        chart.legend += [Key("area", "normal", colour(0), 0.4), Key("line", "boundary")]
    else:
        levels = round_values(fields.min(), fields.max(), 7)
        found, texts = contours(fields), written(levels)
        for band, (low, high) in enumerate(pairwise([-np.inf, *levels, np.inf])):
            opacity = round(0.04 + 0.7 * band / max(1, len(levels)), 2)
            fill(found, low, high, colour(0), opacity)
            text = f"from {texts[band - 1]}" if band else f"under {texts[0]}" if texts else summary.number(fields[0, 0])
            chart.legend.append(Key("area", text, colour(0), opacity))
    return chart


def _curve(model: Model, plane: Plane, x: Axis) -> Chart:
    """With one feature, the score is the second axis."""
    xs = np.linspace(x.low, x.high, 2 * plane.steps)
    fields, k = plane.fields(xs[:, None]), model.machine.n_classes
    drawn = range(k) if k > 2 else [fields.shape[1] - 1]
    predicts = model.report.type in REGRESSORS
    levels = [] if predicts else [0, -1, 1] if k and not model.report.threshold else [0]
    chart = Chart(x, Axis.around("prediction" if predicts else "score", np.append(fields[:, drawn], levels)))
    for level in levels:
        chart.rule("dashed" if level else "line", level)
    for code in drawn:
        chart.draw("line", [np.column_stack([xs, fields[:, code]])], colour(code))
    if k:
        chart.legend += _class_keys(model, list(range(k)), "dot")
    return chart


def _class_keys(model: Model, first: list[int], kind: str) -> list[Key]:
    classes = model.classes or []
    codes = range(len(classes)) if len(classes) <= _MOST_KEYS else first[:_MOST_KEYS]
    keys = [Key(kind, summary.label(classes[code]), colour(code), 0.8) for code in codes]
    if len(keys) < len(classes):
        keys.append(Key("note", f"and {len(classes) - len(keys):,} more"))
    if model.report.threshold:
        return [*keys, Key("line", "threshold")]
    return [*keys, Key("line", "boundary"), Key("dashed", "margin")]


def _caption(model: Model, plane: Plane, chart: Chart) -> str:
    report, shown, sentences = model.report, len(chart.dots), []
    predicts = report.type in REGRESSORS
    if (others := plane.n_features - len(plane.directions)) > 0:
        held = "zero" if plane.sparse else "the support vectors' mean"
        sentences.append(
            f"A slice along the two most influential features, with the other {others:,} held at {held}. "
            f"Support vectors are projected onto it{'' if predicts else ', unless that would change their answer'}."
        )
    if not predicts and not any(shape.kind == "line" for shape in chart.shapes):
        sentences.append("The boundary does not cross this picture.")
    if plane.n_features == 1 and predicts:
        sentences.append("Support vectors are marked on the curve, not at their targets.")
    if plane.n_features == 1 and model.machine.n_classes > 2:
        sentences.append("Each class's curve is its least score against another.")
    if shown < report.support_vectors:
        sentences.append(f"{shown:,} of {report.support_vectors:,} support vectors are shown.")
    if model.labeller.platt is not None and not report.threshold:
        sentences.append("Labels follow the probabilities, so their boundary can differ.")
    return " ".join(sentences)
