"""An encoder's parts as a model file holds them, checked whole on the way back."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Annotated, Any, get_type_hints

import msgspec
import numpy as np

from svmcore.arrays import Floats
from svmcore.data.categories import Category
from svmcore.data.cells import Ints
from svmcore.data.dates import Date
from svmcore.data.learning import Feature
from svmcore.data.numeric import Numeric, Sparse
from svmcore.data.text import Text
from svmcore.errors import ModelFileError

_FEATURES: dict[str, Any] = {feature.kind: feature for feature in (Numeric, Sparse, Category, Date, Text)}
_Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_MOST_UNUSED = 1_000_000


class Stored(msgspec.Struct, forbid_unknown_fields=True):
    features: list[dict[str, Any]]
    n_inputs: _Index
    names: tuple[str, ...] | None
    index_base: Annotated[int, msgspec.Meta(ge=0, le=1)] | None
    taken: tuple[_Index, ...]
    decimal: Annotated[str, msgspec.Meta(pattern=r"\A[.,]\Z")] | None
    reasons: tuple[tuple[_Index, str], ...]
    notes: tuple[str, ...]


def inputs_of(feature: Feature) -> Sequence[int]:
    if isinstance(feature, Sparse):
        return range(feature.size)
    return feature.columns.tolist() if isinstance(feature, Numeric) else [feature.column]


def fields_of(feature: Feature) -> dict[str, Any]:
    return {"kind": feature.kind} | {field.name: getattr(feature, field.name) for field in fields(feature)}


def split(features: Sequence[Feature]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The features' plain fields, and their arrays under names like "0.center"."""
    plain, arrays = [], {}
    for i, own in enumerate(map(fields_of, features)):
        for name in [name for name, value in own.items() if isinstance(value, np.ndarray)]:
            array = own.pop(name)
            arrays[f"{i}.{name}"] = np.ascontiguousarray(array, np.float64 if array.dtype.kind == "f" else np.int64)
        plain.append(own)
    return plain, arrays


def join(meta: Any, arrays: Mapping[str, Any]) -> tuple[Stored, list[Feature]]:
    try:
        stored = msgspec.convert(meta, Stored)
        features = [_feature(own, f"{i}.", arrays) for i, own in enumerate(stored.features)]
    except (msgspec.ValidationError, KeyError, TypeError) as error:
        raise _damaged(f"a part is missing or malformed ({error})") from None
    count = stored.n_inputs
    if not features or not all(feature.width > 0 and feature.is_sound() for feature in features):
        raise _damaged("a feature's parts do not fit together")
    if isinstance(features[0], Sparse):
        fits = len(features) == 1 and features[0].size == count
    else:
        fits = not any(isinstance(feature, Sparse) for feature in features)
        used = [j for feature in features for j in inputs_of(feature)] if fits else []
        fits = fits and min(used) >= 0 and max(used) < count <= len(used) + _MOST_UNUSED
    named = stored.names is None or len(stored.names) == len(set(stored.names)) == count
    taken = len(set(stored.taken)) == len(stored.taken) and all(j < count + len(stored.taken) for j in stored.taken)
    if not (fits and named and taken and all(j < count for j, _ in stored.reasons)):
        raise _damaged("its features do not fit its columns")
    return stored, features


def _feature(own: dict[str, Any], prefix: str, arrays: Mapping[str, Any]) -> Feature:
    kind = _FEATURES[own["kind"]]
    hints = get_type_hints(kind)
    values = {}
    for name in (field.name for field in fields(kind)):
        if hints[name] in (Floats, Ints):
            values[name] = array = arrays[prefix + name]
            dtype = np.float64 if hints[name] == Floats else np.int64
            if array.dtype != dtype or array.ndim != 1 or not np.isfinite(array).all():
                raise _damaged(f"array {prefix + name} is not a list of finite {dtype.__name__} values")
        else:
            values[name] = msgspec.convert(own[name], hints[name])
    feature: Feature = kind(**values)
    return feature


def _damaged(what: str) -> ModelFileError:
    return ModelFileError(f"the model's encoder is damaged: {what}; restore the file from a copy, or train again")
