"""Versions side by side."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from svmcore.model import Model
from svmserve import summary
from svmserve.records import Version

_ABSENT = "\N{EN DASH}"

Rows = dict[str, list[str]]
"""By its title, a row's cell for each version, or one cell for them all."""


@dataclass(frozen=True)
class Digest:
    """As much of a model as a comparison shows."""

    type: str
    metrics: dict[str, summary.Figure]
    options: dict[str, str]
    facts: dict[str, str]
    warnings: int

    @classmethod
    def of(cls, model: Model) -> "Digest":
        report = model.report
        metrics = summary.overall(report.validation) if report.validation else {}
        # An option that is newer than the model stands at its default. A note is shown with the version.
        given = model.spec.model_dump(mode="json", warnings=False, exclude={"note"}) | model.options
        options = {name: _written(value) for name, value in given.items() if name != "note"}
        kind = summary.TYPES[report.type]
        facts = summary.facts(report) | {"Type": kind, "Data SHA-256": (report.data_hash or _ABSENT)[:8]}
        return cls(kind, metrics, options, facts, len(report.warnings))


@dataclass(frozen=True)
class VersionSummary:
    version: Version
    digest: Digest | None = None
    error: str | None = None


def side_by_side(versions: Sequence[VersionSummary]) -> dict[str, Rows]:
    """Groups of rows, by their headings."""
    digests = [one.digest for one in versions]
    metrics = _rows([{title: figure.value for title, figure in one.metrics.items()} if one else {} for one in digests])
    options = {
        name: cells
        for name, cells in _rows([one.options if one else {} for one in digests]).items()
        if len({cell for cell, one in zip(cells, digests, strict=True) if one}) > 1
    }
    groups = {"Each on its own held-out rows": metrics} if metrics else {}
    groups["Options that differ" if options else "No option differs"] = options
    facts = _rows([one.facts if one else {} for one in digests])
    shared = {title: cells[:1] for title, cells in facts.items() if len(set(cells)) == 1}
    if own := {title: cells for title, cells in facts.items() if title not in shared}:
        groups["Where the fits differ"] = own
    return groups | ({"The same in each": shared} if shared else {})


def _rows(versions: Sequence[Mapping[str, str]]) -> Rows:
    titles = dict.fromkeys(title for own in versions for title in own)
    return {title: [own.get(title, _ABSENT) for own in versions] for title in titles}


def _written(value: object) -> str:
    if value is None or value == []:
        return "default"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
