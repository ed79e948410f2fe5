"""The manual's pages, and the examples in them.

Every `sh` and `python` block is an example, unless `<!-- not run -->` stands above it. In a block, a line that starts
with `# ` shows output of the code above it.
"""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(r"^(<!-- not run -->\n+)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_STEP = re.compile(r"((?:^(?!# ).*\n)+)((?:^# .*\n)*)", re.MULTILINE)
_MEASURE = r"-?\d+(?:\.\d+)?%|-?\d+\.\d+(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Example:
    language: str
    code: str
    shown: list[str]

    @property
    def shows_refusal(self):
        return any(re.match(r'error: |.*"status": ?[45]\d\d', line) for line in self.shown)


def examples(text):
    return [
        Example(language, code, [line.removeprefix("# ") for line in shown.splitlines()])
        for skipped, language, block in _BLOCK.findall(text)
        if language in ("sh", "python") and not skipped
        for code, shown in _STEP.findall(block)
    ]


def prose(text):
    return _BLOCK.sub("", text)


def missing_line(shown, output):
    """The first shown line that the output lacks, or None. The lines must come in order.

    `...` stands for anything. Decimals and percentages need only be near, since a fit differs a little between CPUs.
    """
    at = 0
    for line in shown:
        parts = re.split(rf"(\.\.\.|\s+|{_MEASURE})", line.strip())
        figures = [part for part in parts if re.fullmatch(_MEASURE, part)]
        pattern = re.compile(rf"(?<!\w){''.join(map(_pattern, parts))}(?!\w)", re.DOTALL)
        match = next((one for one in pattern.finditer(output, at) if all(map(_near, figures, one.groups()))), None)
        if match is None:
            return line
        at = match.end()
    return None


def _pattern(part):
    if part == "...":
        return ".*?"
    if part.isspace():
        return r"\s*"
    # NumPy pads a figure with spaces in place of its last zeros.
    return f"({_MEASURE}) *" if re.fullmatch(_MEASURE, part) else re.escape(part)


def _near(shown, actual):
    a, b = (float(text.rstrip("%")) / (100 if text.endswith("%") else 1) for text in (shown, actual))
    return abs(a - b) <= max(0.03, 0.05 * abs(a))
