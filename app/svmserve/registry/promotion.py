"""What keeps a version from going live: a poor fit, or a change that would break the live version's callers."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from svmcore.data.cells import folded, loosely
from svmcore.data.numerals import is_number

if TYPE_CHECKING:
    from svmcore.model import Model
    from svmcore.preprocessing import ColumnInfo

UNCONVERGED = "its fit did not converge (the report's warnings say what to change)"

_ANSWERS = {
    "svc": "labels",
    "nu_svc": "labels",
    "svr": "numbers",
    "nu_svr": "numbers",
    "one_class": "1 or -1 for an anomaly",
}
_WORDS = ("category", "boolean", "text")
_FEWEST_VALIDATED = 20  # rows
_MOST_NAMED = 10


def flaws(model: "Model", promoted: bool) -> list[str]:
    """Why this fit should not serve. A first version that no one promoted only has to converge: it displaces none."""
    report = model.report
    found = [] if report.converged else [UNCONVERGED]
    if promoted and (failure := report.baseline_failure):
        found.append(f"on held-out rows its {failure}")
    if promoted and model.spec.validation and not report.validation and (report.rows or 0) >= _FEWEST_VALIDATED:
        found.append("it could not be validated (the report's warnings say why)")
    return found


def breaks(live: "Model", new: "Model") -> list[str]:
    """Each way in which a caller that `live` serves would be refused or misled by `new`."""
    return _answer_changes(live, new) + _input_changes(live, new)


def held_back(reasons: Iterable[str]) -> str:
    return (
        f"this version did not go live, because {'; and '.join(reasons)}. "
        "To serve it all the same, promote it with force"
    )


def refusal(name: str, version: int, reasons: Iterable[str], step: str) -> str:
    return (
        f'version {version} of model "{name}" would break the live version\'s callers, because '
        f"{'; and '.join(reasons)}. Change the callers first, then {step} with force"
    )


def _answer_changes(live: "Model", new: "Model") -> list[str]:
    before, after = _ANSWERS[live.report.type], _ANSWERS[new.report.type]
    if before != after:
        return [f"it answers {after}, where the live version answers {before}"]
    found = []
    if _typed(live) != _typed(new):
        found.append(f"its labels are {_named(new.classes)}, where the live version's are {_named(live.classes)}")
    targets = [one.report.target for one in (live, new) if one.encoder.named and one.report.target]
    if after == "numbers" and len(set(map(folded, targets))) > 1:
        found.append(f"it predicts {_named(targets[1:])}, where the live version predicts {_named(targets[:1])}")
    if live.has_probabilities and not new.has_probabilities:
        found.append("it has no probabilities, which the live version has (train it with probability)")
    if live.has_intervals and not new.has_intervals:
        found.append("it has no intervals, which the live version has (train it with validation)")
    return found


def _typed(model: "Model") -> set[tuple[bool, object]]:
    """Python counts True as 1, which a reader of JSON does not."""
    return {(isinstance(label, bool), label) for label in model.classes or ()}


def _input_changes(live: "Model", new: "Model") -> list[str]:
    old, now = live.encoder, new.encoder
    if old.named and not now.named:
        return ["its columns have no names, and the live version takes rows by name"]
    if not old.named:
        if old.numeric and not now.numeric and not old.columns:
            return ["it reads more than numbers, and the live version takes sparse rows"]
        # Sparse rows have no fixed length, so a wider model reads all that a narrower one did.
        wider_sparse = not old.columns and not now.columns and now.n_inputs > old.n_inputs
        if now.n_inputs != old.n_inputs and not wider_sparse:
            return [f"it takes {now.n_inputs:,} columns, where the live version takes {old.n_inputs:,}"]
        twins = list(zip(old.columns, now.columns, strict=False))
    else:
        used = {column.name: column for column in old.columns if column.kind != "unused"}
        if added := [column.name for column in now.columns if column.kind != "unused" and column.name not in used]:
            columns = "a column" if len(added) == 1 else "columns"
            return [f"it needs {columns} that the live version does not: {_named(added)}"]
        # A row sent as a list would still be accepted, and read wrongly.
        if now.n_inputs == old.n_inputs and (moved := _moved(live, new)):
            return [f"its columns are in another order, which would misread rows sent as lists: {_named(moved)}"]
        twins = [(used[column.name], column) for column in now.columns if column.name in used]
    return [change for before, after in twins if (change := _column_change(before, after))][:_MOST_NAMED]


def _column_change(before: "ColumnInfo", after: "ColumnInfo") -> str | None:
    """A category takes any cell, but gives nothing for one that it does not know."""
    if "unused" in (before.kind, after.kind):
        return None
    as_codes = before.kind == "numeric" and any(map(is_number, after.levels))
    if before.kind != after.kind and not as_codes and not (before.kind in _WORDS and after.kind in _WORDS):
        return f'it reads column "{after.name}" as {after.kind}, where the live version reads it as {before.kind}'
    if before.levels and after.levels and not before.kind == after.kind == "boolean":
        known = set(map(loosely, after.levels)).intersection(map(loosely, before.levels))
        return None if known else f'it knows none of the live version\'s levels of column "{after.name}"'
    return None


def _moved(live: "Model", new: "Model") -> list[str]:
    pairs = zip(live.encoder.columns, new.encoder.columns, strict=False)
    return [after.name for before, after in pairs if after.kind != "unused" and after.name != before.name]


def _named(values: list[Any] | None) -> str:
    shown = [f"{json.dumps(value, ensure_ascii=False):.80}" for value in (values or [])[:_MOST_NAMED]]
    return ", ".join(shown) + (", ..." if len(values or []) > _MOST_NAMED else "")
