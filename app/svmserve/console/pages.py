"""What each page shows, and its rendering. The templates escape everything that they are given."""

import base64
import hashlib
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from svmcore.model import Model
from svmcore.preprocessing import ColumnInfo
from svmcore.report import Report
from svmserve import summary
from svmserve.console import charts, tables
from svmserve.console.boundary import boundary_chart
from svmserve.records import Version
from svmserve.registry import ModelState

if TYPE_CHECKING:
    from jinja2 import Environment

# Linux allows one argument of a command 128 KiB.
_LONGEST_ARGUMENT = 100_000


@dataclass(frozen=True)
class Digest:
    """As much of a report as a comparison of versions shows."""

    type: str
    metrics: dict[str, summary.Figure]
    facts: dict[str, str]
    warnings: int

    @classmethod
    def of(cls, report: Report) -> "Digest":
        metrics = summary.overall(report.validation) if report.validation else {}
        kind = summary.TYPES[report.type]
        return cls(kind, metrics, summary.facts(report) | {"Type": kind}, len(report.warnings))


@dataclass(frozen=True)
class VersionSummary:
    version: Version
    digest: Digest | None = None
    error: str | None = None


@dataclass(frozen=True)
class Card:
    """A model on the first page, with its live version or else its latest."""

    name: str
    state: ModelState | None = None
    shown: VersionSummary | None = None
    error: str | None = None


@dataclass(frozen=True)
class View:
    """All that a version's page takes from its model file, which never changes."""

    report: Report
    schema: tuple[ColumnInfo, ...]
    n_inputs: int
    example: Any
    boundary: charts.Chart | None
    residuals: charts.Chart | None
    confusion: tables.HeatMap | None
    search: tables.HeatMap | None

    @classmethod
    def of(cls, model: Model) -> "View":
        report, validation = model.report, model.report.validation
        return cls(
            report,
            model.encoder.columns,
            model.encoder.n_inputs,
            model.example(),
            boundary_chart(model),
            charts.residual_chart(validation) if validation else None,
            tables.confusion(validation) if validation else None,
            tables.search(report.tuning) if report.tuning else None,
        )


def version_page(
    name: str, version: Version, aliases: Mapping[str, int], view: View, origin: str, keyed: bool, root: str | None
) -> str:
    """With no `root`, the page stands alone and has no links."""
    curl = _curl_line(f"{origin}/predict?model={name}&version={version.version}", view.example, keyed)
    return render("version", root=root, name=name, version=version, aliases=aliases, view=view, curl=curl)


def report_page(name: str, version: Version, aliases: Mapping[str, int], model: Model, origin: str | None) -> str:
    return version_page(name, version, aliases, View.of(model), origin or "http://127.0.0.1:8000", True, None)


def _curl_line(url: str, example: Any, keyed: bool) -> str:
    body = json.dumps({"instances": [example]})
    parts = [f"curl {shlex.quote(url)}", "-H 'Content-Type: application/json'"]
    if keyed:
        parts.append('-H "Authorization: Bearer ${SVMSERVE_API_KEY:-$SVMSERVE_ADMIN_KEY}"')
    parts.append(f"-d {shlex.quote(body)}" if len(body) < _LONGEST_ARGUMENT else f"-d @- <<'END'\n{body}\nEND")
    return " \\\n  ".join(parts)


def render(page: str, **context: Any) -> str:
    return _templates().get_template(f"{page}.html").render(context)


@cache
def security_policy() -> str:
    """A page may run its own script and no other, and loads nothing from elsewhere."""
    digest = base64.b64encode(hashlib.sha256(_asset("live.js").encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


def _asset(name: str) -> str:
    return files("svmserve.console").joinpath("templates", name).read_text(encoding="utf-8")


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    templates = Environment(
        loader=PackageLoader("svmserve.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(style=Markup(_asset("console.css")), script=Markup(_asset("live.js")), summary=summary)
    templates.filters.update(when=_when, duration=_duration, count="{:,}".format, label=summary.label)
    return templates


def _when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _duration(start: datetime, end: datetime | None) -> str:
    seconds = max(0.0, ((end or datetime.now(UTC)) - start).total_seconds())
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"
