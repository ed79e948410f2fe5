"""Charts as the geometry of an SVG picture. Labels stay text, for the template to escape."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from svmcore.arrays import Floats
from svmcore.report import Metrics
from svmserve import summary

# Okabe and Ito's colours, which readers with colour blindness can tell apart, then more by the golden angle.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"]
_MOST_BARS = 12


def colour(index: int) -> str:
    return _COLOURS[index] if index < len(_COLOURS) else f"hsl({index * 137.5 % 360:.0f} 55% 50%)"


def round_values(low: float, high: float, most: int) -> list[float]:
    """Up to about `most` multiples of 1, 2 or 5 times a power of ten, from `low` to `high`."""
    least = (high - low) / most
    if not 1e-300 < least < math.inf:
        return []
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= least)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)][: most + 2]


def written(values: list[float]) -> list[str]:
    """Short forms, with as many digits as it takes to tell the values apart."""
    texts = [summary.number(value) for value in values]
    return texts if len(set(texts)) == len(texts) else [f"{value:.13g}" for value in values]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float

    @classmethod
    def around(cls, title: str, values: Floats) -> "Axis":
        low, high = float(values.min()), float(values.max())
        margin = 0.08 * (high - low) or 0.1 * abs(high) or 1.0
        return cls(title, low - margin, high + margin)

    def share(self, values: Floats) -> Floats:
        return (values - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Shape:
    """`kind` is area, line or dashed. A shape with no colour is drawn in the text's."""

    kind: str
    path: str
    colour: str | None = None
    opacity: float = 1.0


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    colour: str
    hollow: bool = False


@dataclass(frozen=True)
class Key:
    """An entry of the legend. `kind` is that of a shape, or dot, ring, or note for text alone."""

    kind: str
    text: str
    colour: str | None = None
    opacity: float = 1.0


@dataclass
class Chart:
    """`x` and `y` are in the user's units, and so is everything that is drawn."""

    width: ClassVar[int] = 560
    height: ClassVar[int] = 340
    letter: ClassVar[int] = 11  # the width of a tick's letter on a phone, where it is largest beside the picture

    x: Axis
    y: Axis
    caption: str = ""
    shapes: list[Shape] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    legend: list[Key] = field(default_factory=list)

    def ticks(self, vertical: bool) -> list[tuple[float, str]]:
        axis = self.y if vertical else self.x
        for most in range(7, 1, -1):
            values = round_values(axis.low, axis.high, most)
            needed = self.letter * (1 + max(map(len, written(values)), default=0))
            if vertical or (self.width * np.diff(axis.share(np.array(values))) >= needed).all():
                break
        shares = axis.share(np.array(values))
        places = self.height * (1 - shares) if vertical else self.width * shares
        return list(zip(places.round(1).tolist(), written(values), strict=True))

    def draw(self, kind: str, lines: list[Floats], colour: str | None = None, opacity: float = 1.0) -> None:
        """Each line is an array of (x, y) points."""
        if lines:
            runs = (" ".join(f"{x},{y}" for x, y in self._pixels(line)) for line in lines)
            self.shapes.append(Shape(kind, "".join(f"M{run}" for run in runs), colour, opacity))

    def mark(self, points: Floats, colours: list[str], hollow: list[bool]) -> None:
        looks = zip(self._pixels(points), colours, hollow, strict=True)
        self.dots += [Dot(x, y, paint, ring) for (x, y), paint, ring in looks]

    def rule(self, kind: str, y: float) -> None:
        self.draw(kind, [np.array([[self.x.low, y], [self.x.high, y]])])

    def _pixels(self, points: Floats) -> list[list[float]]:
        pixels = [self.width * self.x.share(points[:, 0]), self.height * (1 - self.y.share(points[:, 1]))]
        rounded: list[list[float]] = np.column_stack(pixels).round(1).tolist()
        return rounded


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    text: str


@dataclass(frozen=True)
class Bars:
    """Bars from zero. Their places are in hundredths of the width."""

    bars: list[Bar]
    caption: str

    def start(self, bar: Bar) -> float:
        return self._scaled(min(0, bar.value) - min(0, *(one.value for one in self.bars)))

    def length(self, bar: Bar) -> float:
        return self._scaled(abs(bar.value))

    def _scaled(self, size: float) -> float:
        return round(100 * size / (float(np.ptp([0, *(one.value for one in self.bars)])) or 1), 1)


def importance_bars(shares: dict[str, float]) -> Bars | None:
    if len(shares) < 2 or not any(shares.values()):
        return None
    pairs = list(shares.items())
    if len(pairs) > _MOST_BARS:
        rest = pairs[_MOST_BARS - 1 :]
        pairs[_MOST_BARS - 1 :] = [(f"{len(rest):,} others", sum(share for _, share in rest))]
    caption = "Each column's share of the harm done on held-out rows when it is shuffled."
    return Bars([Bar(name, share, f"{share:.0%}") for name, share in pairs], caption)


def residual_chart(metrics: Metrics) -> Chart | None:
    if not metrics.residual_sample:
        return None
    points = np.array(metrics.residual_sample)
    errors = Axis.around("actual minus predicted", np.concatenate([points[:, 1], -points[:, 1]]))
    caption = (
        f"{len(points):,} of {metrics.rows:,} held-out rows. A trend or a funnel is something that the model misses."
    )
    chart = Chart(Axis.around("predicted", points[:, 0]), errors, caption)
    chart.rule("line", 0)
    chart.mark(points, [colour(0)] * len(points), [False] * len(points))
    return chart
