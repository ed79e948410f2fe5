"""One model's rows and labels as JSON Schema, and an example row.

A user's text stands here only as a property's name or as a value, and never in a title or a description, which viewers
read as Markdown and generators copy into comments.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from svmcore.data.cells import TRUTH
from svmcore.data.numerals import is_number
from svmcore.dialect import SERIAL, UNIX_UNITS
from svmcore.model import Model
from svmcore.preprocessing.categories import Category
from svmcore.schema import Field
from svmcore.schema.field import TRUE_OR_FALSE
from svmserve.api.openapi import SCHEMAS, Json

# Compilers limit an enumeration's size, Java's at under 3,000 members.
MOST_LEVELS = 1000
MOST_LEVELS_IN_ALL = 20_000
# Up to this many columns, a row that is a list has a type for each position.
MOST_POSITIONS = 200
ANY_LEVEL = "some level"

_NULL = {"type": "null"}
_ANY_CELL = ("number", "string", "boolean")
_WRITTEN_AS = {
    "text": "Free text.",
    "date": "A date, such as 2024-03-31 or 2024-03-31T09:30:00, or as the training data wrote it.",
    "time": "A time of day, such as 09:30:00.",
    "duration": "A duration: seconds, or text such as 1:30:00.",
}


class ModelTypes:
    """`schemas` has Label, the rows' forms, and an enumeration for each category whose levels are shown.

    Levels are cells of the training data, so they are left out unless `with_levels`. Even then, those too rare for the
    model to tell apart are: they may each be one person's, and a document is handed on, in generated code too.
    """

    def __init__(self, model: Model, with_levels: bool) -> None:
        self._model, self._encoder = model, model.encoder
        self._categories = {one.column: one for one in model.encoder.features if isinstance(one, Category)}
        most = min(MOST_LEVELS, MOST_LEVELS_IN_ALL // max(1, len(self._categories))) or 1
        self._levels = {
            j: _distinguished(one)[:most] if with_levels and not one.is_boolean else []
            for j, one in self._categories.items()
        }
        shown = [j for j, levels in self._levels.items() if levels]
        names = ("".join(map(str.title, words)) for words in _identifiers(model.encoder.names[j] for j in shown))
        self._enumerations = {j: f"{name}Level" for j, name in zip(shown, names, strict=True)}
        self.schemas = {name: _enumeration(self._levels[j]) for j, name in self._enumerations.items()}
        self.schemas["Label"] = self._label()
        self.row = {"anyOf": self._forms()}

    def example(self) -> Any:
        """The model's own, which is made of means, with only such levels as the document shows."""
        row = self._model.example()
        for j, levels in self._levels.items():
            category = self._categories[j]
            unlisted = TRUTH[category.levels[0].lower()] if category.is_boolean else ANY_LEVEL
            row[self._encoder.names[j] if self._encoder.named else j] = levels[0] if levels else unlisted
        return row

    def _label(self) -> Json:
        classes = self._model.classes
        if self._model.report.type == "one_class":
            return _enumeration([1, -1], ["normal", "anomaly"]) | {"description": "1 is normal, and -1 an anomaly."}
        if not classes:
            return {"type": "number"}
        if isinstance(classes[0], bool):
            return {"type": "boolean"}
        # Generators have no enumeration of fractions, and drop a schema that asks for one.
        return {"type": "number", "examples": classes} if isinstance(classes[0], float) else _enumeration(classes)

    def _forms(self) -> list[Json]:
        encoder, width = self._encoder, self._encoder.n_inputs
        listed: Json = {"type": "array", "minItems": width, "maxItems": width}
        if not encoder.columns:
            self.schemas["Row"] = _sparse_row(width)
            return [_reference("Row"), listed | {"items": _cell("number")}]
        cells = {j: self._column(j) for j in encoder.used}
        by_position = [cells.get(j, _cell(*_ANY_CELL)) for j in range(width)]
        if all(cell == by_position[0] for cell in by_position):
            listed["items"] = by_position[0]
        elif width <= MOST_POSITIONS:
            listed["prefixItems"] = by_position
        else:
            listed["items"] = {}
        forms = [listed | {"description": "The training columns in order, without the target and the weight."}]
        if encoder.named:
            self.schemas["Row"] = _named_row({encoder.names[j]: cell for j, cell in cells.items()})
            forms.insert(0, _reference("Row"))
        if [encoder.schema[j].kind for j in encoder.used] == ["text"]:
            forms += [{"type": "string", "description": "The text alone."}, _NULL]
        return forms

    def _column(self, j: int) -> Json:
        if (category := self._categories.get(j)) is None:
            return _plain_column(self._encoder.schema[j])
        # A category takes any value: one that is not among its levels gets a warning.
        types = [*["boolean"] * category.is_boolean, "string", *["number"] * any(map(is_number, category.levels))]
        known = [_reference(self._enumerations[j])] if self._levels[j] else []
        text = (
            "True or false, or yes or no."
            if category.is_boolean
            else "A category. A level that training never saw gives a warning."
        )
        return {"anyOf": known + _cell(*types)["anyOf"], "description": text}


def _distinguished(category: Category) -> list[str]:
    """The levels that have an output to themselves, commonest first."""
    sharing = Counter(category.slots)
    return [level for level, slot in zip(category.levels, category.slots, strict=True) if sharing[slot] == 1]


def _plain_column(field: Field) -> Json:
    if field.kind == "vector":
        vector = {"type": "array", "items": _cell("number"), "minItems": field.size, "maxItems": field.size}
        return {"anyOf": [vector, _NULL]}
    if field.kind != "numeric":
        counted = field.kind == "duration" or field.date_format in (SERIAL, *UNIX_UNITS)
        return _cell("string", *["number"] * counted) | {"description": _WRITTEN_AS[field.kind]}
    if field.unit == TRUE_OR_FALSE:
        return _cell("number", "boolean")
    if field.unit or field.decimal == ",":
        return _cell("number", "string") | {"description": "A number, or text as the training data wrote it."}
    return _cell("number")


def _named_row(cells: dict[str, Json]) -> Json:
    """Generators fail on names that differ only in their signs, as C, C# and C++ do. A pattern types the later ones."""
    first = {re.sub(r"\W", "", name): name for name in reversed(cells)}
    plain = set(first.values())
    row = {
        "type": "object",
        "description": "Each column is needed, and null means that its value is not known. Other fields are ignored.",
        "required": list(cells),
        "properties": {name: cell for name, cell in cells.items() if name in plain},
    }
    patterns = {f"^{_escaped(name)}$": cell for name, cell in cells.items() if name not in plain}
    return row | {"patternProperties": patterns} if patterns else row


def _escaped(text: str) -> str:
    """For a JavaScript pattern, which refuses some of the escapes that `re.escape` makes."""
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)


def _sparse_row(width: int) -> Json:
    index = {"type": "integer", "minimum": 0, "maximum": width - 1}
    indices = f"The columns that are not zero, from 0 to {width - 1:,}."
    return {
        "type": "object",
        "required": ["indices", "values"],
        "properties": {
            "indices": {"type": "array", "items": index, "uniqueItems": True, "description": indices},
            "values": {"type": "array", "items": {"type": "number"}, "description": "A number for each of those."},
        },
    }


def _cell(*types: str) -> Json:
    return {"anyOf": [*({"type": name} for name in types), _NULL]}


def _reference(name: str) -> Json:
    return {"$ref": SCHEMAS + name}


def _enumeration(values: Sequence[Any], names: Sequence[str] = ()) -> Json:
    members = _identifiers(names or (re.sub(r"^-(?=\d)", "minus ", str(value)) for value in values))
    kind = "string" if isinstance(values[0], str) else "integer"
    return {"type": kind, "enum": list(values), "x-enum-varnames": ["_".join(words).upper() for words in members]}


def _identifiers(texts: Iterable[str]) -> list[list[str]]:
    """For each text, the ASCII words of a name that stays unlike the others in any case and with any separator."""
    found: dict[str, list[str]] = {}
    for position, text in enumerate(texts):
        words = re.findall("[a-z]+|[0-9]+", text[:60].lower())
        if not words or words[0].isdigit():
            words.insert(0, "value")
        while "".join(words) in found:
            words.append(str(position))
        found["".join(words)] = words
    return list(found.values())
