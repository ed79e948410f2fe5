"""Templates into pages, and the files that pages load. The templates escape everything that they are given."""

import hashlib
import re
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from svmserve import summary
from svmserve.console import options

if TYPE_CHECKING:
    from jinja2 import Environment


def render(page: str, **context: Any) -> str:
    """With `root` None, the page stands alone and has no links. With `refreshing`, only its live parts are needed."""
    return _templates().get_template(f"{page}.html").render(context)


def security_policy(nonce: str) -> str:
    """A page runs and loads only what carries its nonce, calls only this server, and shows in no frame."""
    return (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


@cache
def assets() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in files("svmserve.console").joinpath("assets").iterdir()}


@cache
def assets_digest() -> str:
    """It is in each asset's address, so a browser can keep them for good and still never mixes two releases."""
    return hashlib.sha256(b"".join(content for _, content in sorted(assets().items()))).hexdigest()[:12]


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
    templates.policies["json.dumps_kwargs"] = {"sort_keys": False}
    templates.globals.update(
        summary=summary,
        options=options,
        inlined=lambda name: Markup(assets()[name].decode()),
        asset_path=lambda name: f"/console/assets/{assets_digest()}/{name}",
    )
    templates.filters.update(
        when=_when,
        duration=_duration,
        count="{:,}".format,
        label=summary.label,
        percent=lambda share: "\N{EN DASH}" if share is None else f"{share:.1%}",
        share=lambda share: f"{100 * share:g}%",
        sentence=_sentence,
        breakable=lambda name: Markup("<wbr>").join(re.split(r"(?<=_)|(?<=[a-z])(?=[A-Z])", name)),
    )
    return templates


def _when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _duration(start: datetime, end: datetime | None) -> str:
    """A job's times are in whole seconds."""
    minutes, seconds = divmod(max(1, round(((end or datetime.now(UTC)) - start).total_seconds())), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def _sentence(text: str) -> str:
    """A message starts with a capital, unless it starts with an option, as in nu=0.5."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text
