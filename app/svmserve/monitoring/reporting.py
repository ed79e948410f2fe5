"""A version's counts, made into its report."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from svmcore.spec import REGRESSORS
from svmserve.errors import Damaged
from svmserve.monitoring.archive import Entry
from svmserve.monitoring.counts import Counts
from svmserve.monitoring.drift import Comparer
from svmserve.monitoring.periods import as_time
from svmserve.monitoring.reports import Disagreement, MonitorReport, Period
from svmserve.registry import Loaded

_NO_PROFILE = (
    "this version has no profile of its training data, as a format 1 file or an imported model has none, "
    "so only its rows are counted: train it again to have its inputs compared"
)
_NOT_HELD_OUT = "the predictions are not compared, since this version was trained without validation"


def report_of(
    loaded: Loaded, parts: Mapping[Entry, Counts | Damaged], since: float, until: float, bins: bool = True
) -> MonitorReport:
    """`parts` lie in the period. Without `bins` the columns have none, which saves most of the time."""
    model, profile, warnings = loaded.model, loaded.model.profile, []
    total, rows = Counts() if profile is None else Counts(above=profile.zeros()), Counter[tuple[int, int]]()
    for entry, counts in sorted(parts.items(), key=lambda item: item[0].start):
        try:
            if isinstance(counts, Damaged):
                raise Damaged(str(counts))
            total.add(counts)
            rows[entry.start, entry.seconds] += counts.rows
        except Damaged as error:
            warnings.append(f"the counts in {entry.key(loaded.name)} are left out, because {error}")
    columns, predictions, warnings = [], None, warnings[:5]
    if profile is None:
        warnings.append(_NO_PROFILE)
    else:
        comparer = Comparer(model, total.above)
        columns, predictions = comparer.columns(bins), comparer.predictions()
        warnings += [] if np.any(profile.counts[1 + profile.offsets[-2] :]) else [_NOT_HELD_OUT]
    return MonitorReport(
        model=loaded.name,
        version=loaded.version,
        since=as_time(since),
        until=as_time(until),
        rows=total.rows,
        profile=profile is not None,
        training_rows=None if profile is None else profile.counts[0],
        drifted=any(one.drifted for one in [*columns, predictions] if one),
        columns=columns,
        predictions=predictions,
        canary=_disagreement(total, model.report.type in REGRESSORS),
        timeline=[Period(start=as_time(start), seconds=own, rows=count) for (start, own), count in (+rows).items()],
        unlogged=total.unlogged,
        warnings=warnings,
    )


def _disagreement(total: Counts, regressor: bool) -> Disagreement | None:
    if not total.comparisons:
        return None
    (live, canary), sums = next(reversed(total.comparisons.items()))
    return Disagreement(
        live=live,
        canary=canary,
        rows=sums.rows,
        disagreement=sums.disagreeing / sums.rows if sums.rows and not regressor else None,
        mean_difference=sums.difference / sums.rows if sums.rows and regressor else None,
        mean_absolute_difference=sums.absolute_difference / sums.rows if sums.rows and regressor else None,
        failed=sums.failed,
        dropped=sums.dropped,
    )
