"""scikit-learn's fitted preprocessing as an Encoder.

Each input column is followed through the steps as a symbol, which records what has been done to it so far.
"""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from svmcore.arrays import Floats, Matrix, as_dense, is_dense
from svmcore.data.cells import level_text
from svmcore.errors import ModelFileError
from svmcore.preprocessing import Category, Encoder, Numeric, Sparse
from svmcore.preprocessing.storage import category_field
from svmcore.schema import Field, Schema
from svmcore.schema.field import TRUE_OR_FALSE


@dataclass(frozen=True, slots=True)
class _Value:
    """(x - center) / scale of an input column, whose empty cells an imputer has given `fill`."""

    column: int
    fill: Any = None
    center: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True, slots=True)
class _Indicator:
    """(x - center) / scale of one output of a one-hot encoded column."""

    category: Category
    slot: int
    center: float = 0.0
    scale: float = 1.0


_Symbol = _Value | _Indicator


def encoder_of(steps: list[Any], final: Any) -> tuple[Encoder, Floats]:
    """The encoder for the steps before the estimator `final`, and how far its outputs lie above theirs.

    They differ where a scaler centred one-hot columns, since an encoder keeps their zeros at zero.
    """
    first = next(step for step in (*steps, final) if hasattr(step, "n_features_in_"))
    count, names = first.n_features_in_, getattr(first, "feature_names_in_", None)
    symbols: list[_Symbol] = [_Value(column) for column in range(count)]
    for step in steps:
        symbols = _through(step, symbols)
    vectors, names = final.support_vectors_, None if names is None else tuple(names.tolist())
    if len(symbols) != vectors.shape[1]:
        raise ModelFileError(f"the steps give {len(symbols)} features, and the SVM takes {vectors.shape[1]}")
    values = [symbol for symbol in symbols if isinstance(symbol, _Value)]
    untouched = [(value.column, value.center, value.fill) for value in values] == [(j, 0, None) for j in range(count)]
    if not is_dense(vectors) and untouched and len(values) == len(symbols):
        scale = np.array([value.scale for value in values])
        scaled = np.flatnonzero(scale != 1)
        return Encoder(Schema(count, names), [Sparse(count, scaled, scale[scaled])]), np.zeros(count)
    features, fields = _features(symbols, vectors)
    used = {symbol.column if isinstance(symbol, _Value) else symbol.category.column for symbol in symbols}
    reasons = [(column, "the pipeline drops it") for column in range(count) if column not in used]
    shift = [symbol.center / symbol.scale if isinstance(symbol, _Indicator) else 0.0 for symbol in symbols]
    return Encoder(Schema(count, names, fields), features, reasons), np.array(shift)


def _features(symbols: list[_Symbol], vectors: Matrix) -> tuple[list[Numeric | Category], dict[int, Field]]:
    """Where no imputer gave a fill, an empty cell takes the support vectors' mean.

    A column in which they hold only 0 and 1 may have been of booleans, so it takes those too.
    """
    features: list[Numeric | Category] = []
    fields: dict[int, Field] = {}
    start = 0
    for category, group in groupby(symbols, lambda symbol: symbol.category if isinstance(symbol, _Indicator) else None):
        run: list[Any] = list(group)
        if category is None:
            columns, center, scale = (
                np.array([getattr(v, name) for v in run]) for name in ("column", "center", "scale")
            )
            raw = center + scale * as_dense(vectors[:, start : start + len(run)])
            usual = raw.mean(axis=0) if len(raw) else center
            fill = np.array(
                [mean if value.fill is None else value.fill for value, mean in zip(run, usual, strict=True)], float
            )
            binary = (np.isclose(raw, 0, atol=1e-6) | np.isclose(raw, 1) | np.isclose(raw, fill)).all(axis=0)
            fields = dict.fromkeys(columns[binary].tolist(), Field(unit=TRUE_OR_FALSE)) | fields
            features.append(Numeric(columns, fill, center, scale))
        elif [indicator.slot for indicator in run] == list(range(category.width)):
            fields[category.column] = category_field(category.levels)
            heights = tuple(1 / indicator.scale for indicator in run)
            features.append(category if set(heights) == {1} else replace(category, heights=heights))
        else:
            raise _refusal("a ColumnTransformer that splits a one-hot encoded column")
        start += len(run)
    return features, fields


def _through(step: Any, symbols: list[_Symbol]) -> list[_Symbol]:
    kind = type(step)
    if step is None or step == "passthrough" or (kind is preprocessing.FunctionTransformer and step.func is None):
        return symbols
    if kind is Pipeline:
        for _, inner in step.steps:
            symbols = _through(inner, symbols)
        return symbols
    if kind is ColumnTransformer:
        return _side_by_side(step, symbols)
    if kind is SimpleImputer:
        return _imputed(step, symbols)
    if kind is preprocessing.OneHotEncoder:
        return [indicator for place, symbol in enumerate(symbols) for indicator in _one_hot(step, place, symbol)]
    return _scaled(symbols, *_affine(step))


def _affine(step: Any) -> tuple[Any, Any]:
    """A scaler's center and scale."""
    kind = type(step)
    if getattr(step, "clip", False):
        raise _refusal(f"{kind.__name__}(clip=True)")
    if kind is preprocessing.StandardScaler:
        return step.mean_ if step.with_mean else 0, step.scale_ if step.with_std else 1
    if kind is preprocessing.RobustScaler:
        return step.center_ if step.with_centering else 0, step.scale_ if step.with_scaling else 1
    if kind is preprocessing.MinMaxScaler:
        return -step.min_ / step.scale_, 1 / step.scale_
    if kind is preprocessing.MaxAbsScaler:
        return 0, step.scale_
    raise _refusal(f"the step {kind.__name__}")


def _scaled(symbols: list[_Symbol], centers: Any, scales: Any) -> list[_Symbol]:
    parts = (np.broadcast_to(part, len(symbols)).astype(float).tolist() for part in (centers, scales))
    return [
        replace(symbol, center=symbol.center + center * symbol.scale, scale=symbol.scale * scale)
        for symbol, center, scale in zip(symbols, *parts, strict=True)
    ]


def _side_by_side(step: Any, symbols: list[_Symbol]) -> list[_Symbol]:
    result: list[_Symbol] = []
    for name, inner, _ in step.transformers_:
        chosen = [symbols[place] for place in step._transformer_to_input_indices[name]]
        if inner != "drop" and chosen:
            weight = (step.transformer_weights or {}).get(name, 1)
            result += _scaled(_through(inner, chosen), 0, 1 / weight) if weight else []
    return result


def _imputed(step: Any, symbols: list[_Symbol]) -> list[_Symbol]:
    if step.add_indicator:
        raise _refusal("SimpleImputer(add_indicator=True)")
    if not _is_empty(step.missing_values):
        raise _refusal(f"SimpleImputer(missing_values={step.missing_values!r})")
    result: list[_Symbol] = []
    for symbol, fill in zip(symbols, step.statistics_.tolist(), strict=True):
        if _is_empty(fill):
            continue  # the column was empty in training, and the imputer drops it
        if isinstance(symbol, _Value) and symbol.fill is None:
            raw = (symbol.center, symbol.scale) == (0, 1)
            symbol = replace(symbol, fill=fill if raw else symbol.center + symbol.scale * fill)
        result.append(symbol)
    return result


def _one_hot(step: Any, place: int, symbol: _Symbol) -> list[_Symbol]:
    if not isinstance(symbol, _Value) or (symbol.center, symbol.scale) != (0, 1):
        raise _refusal("OneHotEncoder on columns that were already scaled or encoded")
    texts = ["" if _is_empty(category) else level_text(category) for category in step.categories_[place]]
    if len(set(texts)) < len(texts):
        raise _refusal("OneHotEncoder with categories that differ only in padding or in type")
    pooled = step.infrequent_categories_[place] if hasattr(step, "infrequent_categories_") else None
    if pooled is not None and step.handle_unknown in ("infrequent_if_exist", "warn"):
        raise _refusal(f"OneHotEncoder(handle_unknown={step.handle_unknown!r})")
    rare = {"" if _is_empty(category) else level_text(category) for category in (() if pooled is None else pooled)}
    # The rare categories share the last output.
    outputs = [[text] for text in texts if text not in rare] + ([list(rare)] if rare else [])
    if step.drop_idx_ is not None and step.drop_idx_[place] is not None:
        outputs = [output for output in outputs if texts[step.drop_idx_[place]] not in output]
    slot_of = {text: slot for slot, output in enumerate(outputs) for text in output}
    levels = tuple(text for text in texts if text)
    # An imputer of NaN lets None through, which then is a category of its own.
    fill = "" if symbol.fill is None else level_text(symbol.fill)
    if fill and {fill, ""} <= set(texts):
        raise _refusal("a SimpleImputer that fills NaN while None stays a category")
    missing = slot_of.get("" if "" in texts else fill, -1)
    category = Category(symbol.column, levels, tuple(slot_of.get(level, -1) for level in levels), len(outputs), missing)
    return [_Indicator(category, slot) for slot in range(category.width)]


def _is_empty(value: Any) -> bool:
    """None, NaN or pandas's NA."""
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>"))


def _refusal(what: str) -> ModelFileError:
    return ModelFileError(f"{what} cannot be carried over: train on the original data instead")
