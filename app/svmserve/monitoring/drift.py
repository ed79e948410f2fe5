"""Whether traffic is distributed as the training rows were.

Each test compares one share of the training rows with the same share of the traffic: the rows above a cut, those of a
level, the missing and the unseen. With shares a and b of n and m rows, and p that of both together:

- The gap is |a - b| / sqrt(p (1 - p)), the standardised difference.
- Were both drawn from one population, a likelihood ratio L = n KL(a, p) + m KL(b, p) or more has a chance of at most
  about 2 exp(-L) (Chernoff 1952). This treats the training rows as the sample that they are, and holds for few rows.
- Where the training rows came in groups, the traffic is taken to do so too, and L is divided by the share's design
  effect (Rao and Scott 1981). That of the predictions also allows for their being the folds' and not the model's own.
- That chance is multiplied by the number of tests in the report (Bonferroni).

A drift must be both certain and large, since enough traffic makes any difference certain.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.data.cells import Ints
from svmcore.model import Model
from svmcore.model.marginals import Watched
from svmcore.preprocessing import Category, Date, Numeric, Sparse, Text
from svmserve import summary
from svmserve.monitoring.reports import Bin, Drift

SIGNIFICANCE = 0.01
# Cohen's small effect: ten points of a share near a half, and what a quarter of a deviation does to a normal column.
LEAST_GAP = 0.2
# With it, a rare share must move by two points.
_LEAST_VARIANCE = 0.01
_MOST_UNUSED = 1024

_ROWS, _NOTHING = 0, -1


class Comparer:
    """Counts of traffic against a model's profile. Indices here are into such counts, followed by a zero."""

    def __init__(self, model: Model, traffic: Ints) -> None:
        assert model.profile is not None
        self._model, self._profile = model, model.profile
        self._training, self._traffic = np.append(model.profile.counts, 0), np.append(traffic, 0)
        self._columns, self._offsets = model.profile.marginals.columns, (model.profile.offsets + 1).tolist()
        self._last = len(model.profile.marginals)

    def columns(self, bins: bool = True) -> list[Drift]:
        encoder, found = self._model.encoder, {one.first: self._column(one, bins) for one in self._columns}
        unused = () if len(encoder.reasons) > _MOST_UNUSED else encoder.reasons
        found = {j: Drift(name=encoder.names[j], kind="unused", rows=self._rows) for j, _ in unused} | found
        return [found[j] for j in sorted(found)]

    def predictions(self) -> Drift:
        first, last = self._ends(self._last)
        drift = Drift(name="predictions", kind="category" if self._labels else "numeric", rows=self._traffic[first])
        self._judge(drift, range(self._last, self._last + 1))
        if self._labels:
            drift.bins = self._bins(range(first, last + 1), self._labels)
        else:
            drift.out_of_range = self._outside(self._last) / max(1, drift.rows)
            drift.bins = self._ranges(self._last, _distinct(self._cuts(self._last)))
        return drift

    @property
    def _rows(self) -> int:
        return int(self._traffic[_ROWS])

    @cached_property
    def _labels(self) -> list[str] | None:
        if self._model.report.type == "one_class":
            return ["-1", "1"]
        classes = self._model.classes
        return None if classes is None else list(map(summary.label, classes))

    def _column(self, one: Watched, bins: bool) -> Drift:
        encoder, rows, (first, last) = self._model.encoder, max(1, self._rows), self._ends(one.marginals.start)
        name = encoder.names[one.first] + (f" to {encoder.names[one.last]}" if one.last > one.first else "")
        drift = Drift(name=name, kind=encoder.schema[one.first].kind, rows=self._rows)
        clearest = self._judge(drift, one.marginals)
        drift.missing = (self._rows - int(self._traffic[first])) / rows
        drift.unseen = int(self._traffic[last]) / rows
        if not isinstance(one.feature, (Category, Text)):
            drift.out_of_range = sum(map(self._outside, one.marginals)) / len(one.marginals) / rows
        if bins:
            drift.bins = self._column_bins(one, clearest)
        return drift

    def _judge(self, drift: Drift, marginals: range) -> int:
        """Give `drift` the figures of the surest of its large gaps, or else of the largest. Returns whose that is."""
        owners, gaps, chances = self._outcomes
        start, end = owners.searchsorted([marginals.start, marginals.stop])
        if start == end:
            return marginals.start
        large = gaps[start:end] >= LEAST_GAP
        at = start + (np.where(large, chances[start:end], np.inf).argmin() if large.any() else gaps[start:end].argmax())
        drift.statistic, drift.p_value = float(gaps[at]), float(np.exp(min(0.0, chances[at])))
        drift.drifted = drift.statistic >= LEAST_GAP and drift.p_value <= SIGNIFICANCE
        return int(owners[at])

    @cached_property
    def _outcomes(self) -> tuple[Indices, Floats, Floats]:
        """For each test that has rows on both sides: its marginal, its gap, and the logarithm of its chance."""
        features = {m: one.feature for one in self._columns for m in one.marginals}
        tests = np.array([(m, *test) for m in range(self._last + 1) for test in self._tests(m, features.get(m))])
        training, traffic = (own[tests[:, 1::2]] - own[tests[:, 2::2]] for own in (self._training, self._traffic))
        kept = (training[:, 1] > 0) & (traffic[:, 1] > 0)
        gaps, ratios = two_shares(*training[kept].T, *traffic[kept].T)
        # Only more unseen values are a change. There are none when training rows, or their customers, come again.
        fewer = traffic[kept, 0] / traffic[kept, 1] < training[kept, 0] / training[kept, 1]
        usual = fewer & (tests[kept, 2] == _NOTHING)
        gaps[usual] = ratios[usual] = 0
        effects = np.append(self._profile.design_effects, 1)[tests[kept, 1:3]].max(axis=1)
        return tests[kept, 0], gaps, np.log(2 * max(1, len(gaps))) - ratios / effects

    def _tests(self, m: int, feature: object) -> list[tuple[int, int, int, int]]:
        """Each (i, j, k, l) stands for the share (counts[i] - counts[j]) / (counts[k] - counts[l])."""
        first, last = self._ends(m)
        if feature is None:
            tests = []
        else:
            tests = [(_ROWS, first, _ROWS, _NOTHING)]
            tests += [(last, _NOTHING, first, _NOTHING)] if isinstance(feature, (Category, Text)) else []
        if isinstance(feature, Category):
            # Not the last bin, of all the other levels: being rare in one sample makes them commoner in the next.
            return tests + [(at, at + 1, first, _NOTHING) for at in range(first, last - 1)]
        if isinstance(feature, Text) or (feature is None and self._labels):
            return tests + [(at, at + 1, first, last) for at in range(first, last)][isinstance(feature, Text) :]
        low, high = first + 2, last - 2
        if isinstance(feature, Date):
            # Time passes, so only the dates within the trained period are compared.
            return tests + [(at, high, low, high) for at in range(low + 1, high)]
        # Not the range's own ends, past which a trivial shift would move all the rows of a common value.
        return tests + [(at, last, first, last) for at in range(first + 1, last) if at not in (low, high)]

    def _ends(self, m: int) -> tuple[int, int]:
        return self._offsets[m], self._offsets[m + 1] - 1

    def _outside(self, m: int) -> int:
        (first, last), above = self._ends(m), self._traffic
        return int(above[first] - above[first + 2] + above[last - 2] - above[last])

    def _cuts(self, m: int) -> Floats:
        """The range's low end, the cuts within it, and its high end."""
        first, last = self._ends(m)
        return self._profile.cuts[first + 1 : last - 2]

    def _column_bins(self, one: Watched, m: int) -> list[Bin]:
        feature, marginals, schema = one.feature, self._profile.marginals, self._model.encoder.schema
        (first, last), slot = self._ends(m), int(marginals.starts[m]) - one.offset
        if isinstance(feature, Category):
            labels = [*feature.levels[: last - first - 1], "(other)", "(unseen)"]
            found = self._bins([*range(first, last + 1), _NOTHING], labels)
            return found[:-2] + [extra for extra in found[-2:] if extra.training or extra.traffic]
        if isinstance(feature, Text):
            words = [feature.vocabulary[marginals.starts[own] - one.offset] for own in one.marginals]
            having = [self._offsets[own] + 1 for own in one.marginals]
            return [self._bin(word, at, at + 1, first) for word, at in zip(words, having, strict=True)]
        cuts = self._cuts(m)
        if isinstance(feature, Date):
            return self._ranges(m, [str(feature.decode([cut], schema)[one.first])[:16] for cut in cuts])
        if isinstance(feature, (Numeric, Sparse)) and one.first == one.last:
            with np.errstate(over="ignore"):
                if isinstance(feature, Numeric):
                    cuts = cuts * feature.scale[slot] + feature.center[slot]
                else:
                    cuts = cuts * feature.divisors(np.array([slot]))
            return self._ranges(m, _distinct(cuts))
        return []

    def _ranges(self, m: int, cuts: list[str]) -> list[Bin]:
        (first, last), inner = self._ends(m), cuts[1:-1]
        labels = [f"{low} to {high}" for low, high in pairwise(inner)]
        labels = [f"up to {inner[0]}", *labels, f"over {inner[-1]}"] if inner else ["in range"]
        return self._bins([first, *range(first + 2, last - 1), last], ["below range", *labels, "above range"])

    def _bins(self, bounds: range | list[int], labels: list[str]) -> list[Bin]:
        return [self._bin(*own, bounds[0]) for own in zip(labels, bounds, bounds[1:], strict=False)]

    def _bin(self, label: str, start: int, end: int, whole: int) -> Bin:
        training, traffic = (int(own[start] - own[end]) / max(1, own[whole]) for own in (self._training, self._traffic))
        return Bin(label=label, training=training if self._training[whole] else None, traffic=traffic)


def two_shares(hits: Ints, rows: Ints, other_hits: Ints, other_rows: Ints) -> tuple[Floats, Floats]:
    """The standardised difference of two shares, and the logarithm of the likelihood ratio against their equality."""
    pooled, ratios = (hits + other_hits) / (rows + other_rows), np.zeros(len(hits))
    for some, of in ((hits, rows), (other_hits, other_rows)):
        for seen, expected in ((some, of * pooled), (of - some, of * (1 - pooled))):
            ratios += seen * np.log(np.divide(seen, expected, out=np.ones(len(seen)), where=seen > 0))
    deviation = np.sqrt(np.maximum(pooled * (1 - pooled), _LEAST_VARIANCE))
    return np.abs(hits / rows - other_hits / other_rows) / deviation, ratios


def _distinct(values: Floats) -> list[str]:
    """With four digits, or as many more as tell them apart."""
    for digits in range(4, 17):
        texts = [np.format_float_positional(one, digits, fractional=False, trim="-") for one in values]
        if len(set(texts)) == len(texts):
            break
    return [text if len(text) < 18 else f"{float(text):.{digits}g}" for text in texts]
