"""An encoder's parts as a model file holds them, checked whole on the way back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, get_type_hints

import msgspec
import numpy as np

from svmcore.arrays import Floats
from svmcore.data import ReadOptions
from svmcore.data.cells import MISSING, Ints
from svmcore.errors import ModelFileError
from svmcore.preprocessing.categories import Category
from svmcore.preprocessing.dates import Date, TimeOfDay
from svmcore.preprocessing.feature import Feature
from svmcore.preprocessing.geometry import Geometry
from svmcore.preprocessing.numeric import Empty, Numeric, Vector
from svmcore.preprocessing.sparse import Sparse
from svmcore.preprocessing.text import Text
from svmcore.schema import Field, Schema

_FEATURES: dict[str, Any] = {one.kind: one for one in (Numeric, Sparse, Category, Date, TimeOfDay, Text, Vector, Empty)}
_Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_MOST_UNUSED = 1_000_000
_LONGEST = 1_000_000  # vector or code

Reasons = tuple[tuple[int, str], ...]


class _Stored(msgspec.Struct):
    features: list[dict[str, Any]]
    n_inputs: _Index
    names: tuple[str, ...] | None
    fields: list[tuple[_Index, Field]]
    usual: Field
    index_base: Annotated[int, msgspec.Meta(ge=0, le=1)] | None
    taken: tuple[_Index, ...]
    reasons: tuple[tuple[_Index, str], ...]
    encoding: str | None
    geometry: bool = False


def fields_of(feature: Any) -> dict[str, Any]:
    return {"kind": feature.kind} | {field.name: getattr(feature, field.name) for field in fields(feature)}


def split(
    schema: Schema, features: Sequence[Feature], reasons: Reasons, encoding: str | None, geometry: Geometry | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """JSON, and the features' arrays under names like "0.center"."""
    plain, arrays = [], {}
    for i, own in enumerate(map(fields_of, features)):
        for name in [name for name, value in own.items() if isinstance(value, np.ndarray)]:
            array = own.pop(name)
            arrays[f"{i}.{name}"] = np.ascontiguousarray(array, np.float64 if array.dtype.kind == "f" else np.int64)
        plain.append(own)
    if geometry is not None:
        arrays |= {f"geometry.{field.name}": getattr(geometry, field.name) for field in fields(geometry)}
    columns: Any = [(j, own.describe()) for j, own in sorted(schema.fields.items())]
    usual: Any = schema.usual.describe()
    stored = _Stored(
        plain, schema.width, schema.header, columns, usual, schema.index_base, schema.taken, reasons, encoding
    )
    stored.geometry = geometry is not None
    return msgspec.json.decode(msgspec.json.encode(stored)), arrays


def join(meta: Any, arrays: Mapping[str, Any]) -> tuple[Schema, list[Feature], Reasons, str | None, Geometry | None]:
    try:
        stored = msgspec.convert(meta, _Stored)
        features = [_part(_FEATURES[own["kind"]], own, f"{i}.", arrays) for i, own in enumerate(stored.features)]
        geometry = _part(Geometry, {}, "geometry.", arrays) if stored.geometry else None
        ReadOptions(encoding=stored.encoding)
    except (msgspec.ValidationError, KeyError, TypeError, ValueError) as error:
        if isinstance(error, ModelFileError):
            raise
        raise _damaged(f"a part is missing or malformed ({error})") from None
    count = stored.n_inputs
    schema = Schema(count, stored.names, dict(stored.fields), stored.usual, stored.taken, stored.index_base)
    if not features or not all(feature.width > 0 and feature.is_sound(schema) for feature in features):
        raise _damaged("a feature's parts do not fit together")
    if any(isinstance(feature, Sparse) for feature in features):
        fits = len(features) == 1 and geometry is None
    else:
        used = [j for feature in features for j in feature.inputs]
        fits = min(used) >= 0 and max(used) < count <= len(used) + _MOST_UNUSED
    named = stored.names is None or len(stored.names) == len(set(stored.names)) == count
    taken = len(set(stored.taken)) == len(stored.taken) and all(j < count + len(stored.taken) for j in stored.taken)
    listed = all(j < count for j, _ in (*stored.reasons, *stored.fields))
    if not (fits and named and taken and listed and all(map(_is_sound, [schema.usual, *schema.fields.values()]))):
        raise _damaged("its features do not fit its columns")
    if geometry is not None and not geometry.is_sound(sum(feature.width for feature in features)):
        raise _damaged("its geometry is not one rising map for each output")
    return schema, features, stored.reasons, stored.encoding, geometry


def category_field(levels: Sequence[str]) -> Field:
    """For a category that was not fitted here, whose levels may be words that otherwise mean no value."""
    return Field("category", missing=None if MISSING.isdisjoint(levels) else tuple(sorted(MISSING.difference(levels))))


def from_format_1(meta: Any, arrays: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Format 1 had no schema: each feature held its own notation, and no column its range."""
    usual, features, arrays = Field(decimal=meta["decimal"] or "."), [], dict(arrays)
    columns: dict[int, Field] = {}
    for i, old in enumerate(meta["features"]):
        features.append(new := dict(old))
        if new["kind"] == "numeric":
            units = dict(new.pop("units"))
            arrays[f"{i}.low"] = arrays[f"{i}.high"] = np.empty(0)
            columns |= {j: replace(usual, unit=unit) for j, unit in units.items()}
        elif new["kind"] == "sparse":
            arrays[f"{i}.limit"] = np.empty(0)
        elif new["kind"] == "category":
            new["unseen"], columns[new["column"]] = -1, category_field(new["levels"])
        elif new["kind"] == "date":
            columns[new["column"]] = Field("date", date_format=new.pop("form"))
        elif new["kind"] == "text":
            new["marks"], columns[new["column"]] = False, Field("text")
    listed = [(j, own.describe()) for j, own in columns.items()]
    return meta | {"features": features, "fields": listed, "usual": usual.describe(), "encoding": None}, arrays


def _is_sound(own: Field) -> bool:
    try:
        ReadOptions(date_format=own.date_format if "%" in own.date_format else None)
    except ValueError:
        return False
    return 0 <= own.size <= _LONGEST and all(map(math.isfinite, (*own.sentinels, *(own.bounds or ()))))


def _part(kind: Any, own: dict[str, Any], prefix: str, arrays: Mapping[str, Any]) -> Any:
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
    return kind(**values)


def _damaged(what: str) -> ModelFileError:
    return ModelFileError(f"the model's encoder is damaged: {what}; restore the file from a copy, or train again")
