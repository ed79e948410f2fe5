"""How a model's answer moves with one column, for a model that no flat picture is true to.

A curve is a partial dependence (Friedman 2001): the mean answer over some rows when that column alone is set to each
value. The rows are support vectors, since a model keeps no others. Those of a one-class model are its least normal
rows, so there the average row stands in for them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from svmcore.arrays import Floats
from svmcore.errors import InputError
from svmcore.model import Model
from svmcore.preprocessing import Sparse
from svmcore.preprocessing.text import Text
from svmserve import summary
from svmserve.console.charts import Axis, Bar, Bars, Chart, Key, colour
from svmserve.console.tables import Cell, HeatMap

# For one picture: multiply-adds, and the cells of rows that Python goes through.
_COST, _CELLS = 5e8, 50_000
_FEWEST_ROWS, _MOST_ROWS = 4, 60
_STEPS, _MOST_LEVELS, _MOST_CLASSES, _WORDS = 24, 10, 6, 7
_MOST_COLUMNS, _MOST_INPUTS = 4, 2000

Effect = Chart | Bars | HeatMap


def effects(model: Model) -> dict[str, Effect]:
    """Pictures by their titles, for the columns that matter most."""
    encoder, report = model.encoder, model.report
    if not report.support_vectors or model.machine.n_classes > _MOST_CLASSES:
        return {}
    if isinstance(matrix := encoder.features[0], Sparse):
        return {"Effect of single features": _features(model, matrix)} if model.machine.n_classes <= 2 else {}
    if encoder.n_inputs > _MOST_INPUTS:
        return {}
    shares = report.importance or {}
    used = sorted(encoder.used, key=lambda j: -shares.get(encoder.names[j], 0))
    # With no importance to go by, the first columns would be an arbitrary choice.
    if not shares and len(used) > 2 * _MOST_COLUMNS:
        used = [j for j in used if encoder.columns[j].kind == "text"]
    elif shares:
        used = [j for j in used if shares.get(encoder.names[j], 0) >= 0.05][:_MOST_COLUMNS]
    count = min(_COST / model.machine.cost, _CELLS / encoder.n_inputs) / _STEPS
    places = np.linspace(0, report.support_vectors - 1, int(np.clip(count, _FEWEST_ROWS, _MOST_ROWS)))
    rows = encoder.decode(model.machine.vectors[np.unique(places.round().astype(np.intp))])
    try:
        drawn = {encoder.names[j]: _effect(model, rows, j) for j in used}
    except InputError:  # the scores overflow
        return {}
    return {f"Effect of {'' if encoder.named else 'column '}{name}": one for name, one in drawn.items() if one}


def _effect(model: Model, rows: list[Any], column: int) -> Effect | None:
    encoder = model.encoder
    info, measure = encoder.columns[column], _measure(model)
    key = info.name if encoder.named else column
    cells, over = [row[key] for row in rows], f"over {len(rows)} support vectors"
    if model.report.type == "one_class":
        rows, over = [model.example()], "of the average row"
    caption = f"The {measure} {over}, when only this column is changed."
    if info.kind == "numeric":
        values = [cell for cell in cells if cell is not None]
        if len(set(values)) < 2:
            return None
        low, high = np.quantile(values, [0.02, 0.98])
        xs = np.linspace(low, high, _STEPS)
        means = _means(model, rows, key, xs.tolist())
        chart = Chart(Axis.around(info.name, xs), Axis.around(measure, means), caption)
        if model.report.type == "one_class" and means.min() < 0 < means.max():
            chart.rule("dashed", 0)
            chart.legend.append(Key("dashed", "below this, an anomaly"))
        for code, curve in enumerate(means.T):
            chart.draw("line", [np.column_stack([xs, curve])], colour(code))
        if means.shape[1] > 1:
            chart.legend += [Key("line", summary.label(one), colour(c)) for c, one in enumerate(model.classes or ())]
        return chart
    if len(info.levels) > 1:
        levels = info.levels[:_MOST_LEVELS]
        rest = f" {len(info.levels) - len(levels):,} more levels are not shown." * (len(info.levels) > len(levels))
        means = _means(model, rows, key, levels)
        if means.shape[1] > 1:
            shares = [[Cell(f"{share:.0%}", share) for share in row] for row in means.tolist()]
            answers = [summary.label(one) for one in model.classes or ()]
            return HeatMap("", "answer", list(levels), answers, shares, caption + rest)
        caption += " Each bar starts at the mean of the levels shown."
        return _bars(levels, means[:, 0] - means.mean(), caption + rest)
    if model.machine.n_classes > 2:
        return None
    text = [(one, at) for one, at in encoder.placed if isinstance(one, Text) and one.column == column]
    return _words(model, key, *text[0]) if text else None


def _words(model: Model, key: str | int, text: Text, offset: int) -> Bars:
    words = [text.vocabulary[slot] for slot in _heaviest(model, offset, text.width)]
    # A full stop is a text with no word in it.
    *scores, blank = _means(model, [model.example()], key, [*words, "."])[:, 0]
    measure = _measure(model).removeprefix("mean ")
    caption = f"The words of greatest weight. Each bar is how far a text of that word alone moves the {measure}."
    return _bars(words, np.array(scores) - blank, caption)


def _features(model: Model, matrix: Sparse) -> Bars:
    slots, base = _heaviest(model, 0, matrix.size), model.encoder.schema.index_base or 0
    *scores, blank = _measured(
        model, [{"indices": [j], "values": [1.0]} for j in slots] + [{"indices": [], "values": []}]
    )
    measure = _measure(model).removeprefix("mean ")
    caption = (
        f"The features of greatest weight, counted from {base}. "
        f"Each bar is how far a 1 in that feature alone moves the {measure}."
    )
    return _bars([f"feature {slot + base}" for slot in slots], np.array(scores) - blank, caption)


def _heaviest(model: Model, offset: int, width: int) -> list[int]:
    """Of some encoded features, those that weigh most on either side in the support vectors."""
    weights = np.asarray(model.machine.vectors.T @ model.machine.dual_coef[0]).ravel()[offset : offset + width]
    ranked: list[int] = np.argsort(weights, kind="stable").tolist()
    return list(dict.fromkeys(ranked[:_WORDS] + ranked[-_WORDS:]))


def _bars(labels: Sequence[str], values: Floats, caption: str) -> Bars:
    pairs = sorted(zip(labels, values.tolist(), strict=True), key=lambda pair: -pair[1])
    return Bars([Bar(label, value, "+" * (value > 0) + summary.number(value)) for label, value in pairs], caption)


def _measure(model: Model) -> str:
    if model.classes is None:
        return "score for normal" if model.report.type == "one_class" else "mean prediction"
    if len(model.classes) > 2:
        return "share of each answer"
    return f"mean score for {summary.label(model.classes[_positive(model)])}"


def _positive(model: Model) -> int:
    return int(model.classes is None or model.report.positive != model.classes[0])


def _means(model: Model, rows: list[Any], key: Any, values: Sequence[Any]) -> Floats:
    """For each value, the measure: one number, or one for each of three classes or more."""
    changed = []
    for value in values:
        for row in rows:
            changed.append(row.copy())
            changed[-1][key] = value
    means: Floats = _measured(model, changed).reshape(len(values), len(rows), -1).mean(axis=1)
    return means


def _measured(model: Model, rows: list[Any]) -> Floats:
    if (k := model.machine.n_classes) > 2:
        return np.eye(k).take(np.asarray(model.score(rows).predicted, np.intp), axis=0)
    if k or model.report.type == "one_class":
        scores = np.asarray(model.score(rows, "decision_function").values, np.float64)
        return scores if _positive(model) else -scores
    return np.asarray(model.score(rows).predicted)
