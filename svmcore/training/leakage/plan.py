"""The choice of a split: what the options state, what the data shows, and the reason in words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices
from svmcore.data import Table
from svmcore.errors import InputError
from svmcore.report import Split
from svmcore.schema import Schema
from svmcore.spec import TrainSpec
from svmcore.splitting import Splitter
from svmcore.training.leakage.columns import variables_of
from svmcore.training.leakage.copies import find_copies, find_near_copies
from svmcore.training.leakage.drift import earliest_if_empty, find_clock
from svmcore.training.leakage.entities import find_entities
from svmcore.training.leakage.giveaway import find_giveaways
from svmcore.training.leakage.variables import Variable, apart, codes_of, connected

_NO_FEATURE = "it groups the rows for validation; list it under `categorical` to learn from it too"


@dataclass(frozen=True)
class Plan:
    """`left_out` has the ids that the model must not read, each with the reason."""

    splitter: Splitter
    split: Split
    left_out: dict[str, str]
    warnings: list[str]


def plan_split(table: Table, schema: Schema, y: NDArray[Any] | None, weight: Floats, spec: TrainSpec) -> Plan:
    """`spec.group` and `spec.time` must be names of the table's columns."""
    stated = [name for name in (spec.group, spec.time) if isinstance(name, str)]
    planner = _Planner(variables_of(table, schema, spec, stated), y, len(weight), spec)
    planner.group()
    planner.join_copies(weighted=bool((weight > 1).any()))
    planner.join_near_copies()
    planner.order()
    planner.look_for_giveaways()
    return planner.finish()


@dataclass
class _Planner:
    variables: list[Variable]
    y: NDArray[Any] | None
    rows: int
    spec: TrainSpec
    groups: Indices | None = None
    times: Floats | None = None
    group_names: list[str] = field(default_factory=list)
    time_name: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def features(self) -> list[Variable]:
        return [one for one in self.variables if one.feature and one.name not in self.left_out]

    def group(self) -> None:
        if self.spec.group is not None:
            column = self._named(self.spec.group)
            self.groups, self.group_names = apart(codes_of(column.keys), column.keys == 0), [column.name]
            if not self.groups.any():
                raise InputError(f'group="{column.name}" has one value, so no group can be held out: name another')
            self._leave_out(column)
            self.reasons.append(f'`group` keeps the rows of each "{column.name}" together')
        elif self.spec.split == "auto":
            variables = [one for one in self.variables if one.name != self.spec.time]
            for entity in find_entities(variables, self.y):
                names, before = [one.name for one in entity.columns], self._count()
                if self.features == [entity.id] or not self._join(entity.groups()):
                    continue
                if entity.id is not None:
                    self._leave_out(entity.id)
                if self._count() < before:
                    self.group_names += [name for name in names if name not in self.group_names]
                    self.reasons.append(f"{_listed(names)} {entity.reason}, so its rows stay together")

    def join_copies(self, weighted: bool) -> None:
        before, features = self._count(), self.features
        copies = find_copies(features, weighted) if features else None
        if copies is not None and self._join(copies) and self._count() < before:
            count = self.rows - copies.max() - 1
            self.reasons.append(f"equal rows share a fold: {count:,} {'is a copy' if count == 1 else 'are copies'}")

    def join_near_copies(self) -> None:
        before = self._count()
        copies = find_near_copies(self.features, self.groups) if self.spec.split == "auto" else None
        if copies is not None and self._join(copies) and self._count() < before:
            self.reasons.append("rows that differ only by a little noise share a fold")

    def order(self) -> None:
        if self.spec.time is not None:
            column = self._named(self.spec.time)
            if column.values is None or not np.fmin.reduce(column.values) < np.fmax.reduce(column.values):
                raise InputError(f'time="{column.name}" must hold dates or numbers that differ: name another column')
            self.times, self.time_name = earliest_if_empty(column.values), column.name
            self.reasons.append(f'`time` has the latest rows by "{column.name}" held out')
            return
        if self.spec.split != "auto" or self.y is None:
            return
        clock = find_clock([one for one in self.variables if one.name not in self.left_out], self.y, self.groups)
        if clock is None:
            return
        along = f'"{clock.column.name}"' if clock.column else "the order of the rows"
        if not clock.drifts:
            self.reasons.append(f"the target does not change with {along}")
        elif not Splitter(self.groups, clock.times).holdout(self.rows, self.y, self.spec.seed):
            self.warnings.append(
                f"the target changes with {along}, and the earlier rows are too alike to learn from alone, so the "
                "validation is not in time and may be too hopeful: evaluate the model on later rows"
            )
        else:
            self.times, self.time_name = clock.times, clock.column.name if clock.column else None
            self.reasons.append(f"the data changes with {along}, so the latest rows are held out")
            self.warnings.append(
                f"the data changes with {along}, so the model was validated on the latest rows, and may do worse "
                'as time goes on: retrain it often, or set split="random" if new rows will come from the same period'
            )

    def look_for_giveaways(self) -> None:
        features = [one for one in self.features if one.name]
        if self.y is None or len(features) < 2:
            return
        found = find_giveaways([one for one in features if one.name != self.time_name], self.y, self.groups)
        # Where most columns would do, the task is simply easy.
        if found and len(found) <= max(1, len(features) / 2):
            self.warnings.append(
                f"{_listed([one.name for one in found])} alone all but gives the target away: if it is only known "
                "afterwards, the score will not hold on new rows, so list it under `ignore`"
            )

    def finish(self) -> Plan:
        kinds = ["group"] * bool(self.group_names) + ["time"] * (self.times is not None)
        usual = "no entity or time order was found" if self.spec.split == "auto" else "`split` asks for it"
        split = Split.model_validate(
            {
                "kind": " and ".join(kinds) or "random",
                "group": self.group_names,
                "time": self.time_name,
                "reason": "; ".join(self.reasons) or usual,
            }
        )
        return Plan(Splitter(self.groups, self.times), split, self.left_out, self.warnings)

    def _named(self, name: str | int) -> Variable:
        return next(one for one in self.variables if one.name == name)

    def _leave_out(self, column: Variable) -> None:
        if column.feature and not column.declared:
            self.left_out[column.name] = _NO_FEATURE

    def _count(self) -> int:
        return self.rows if self.groups is None else int(self.groups.max()) + 1

    def _join(self, groups: Indices) -> bool:
        """Keep these together too, unless that chains most rows into one group, as users and their products do."""
        if self.groups is not None:
            known = self._count()
            groups = codes_of(connected(self.groups, known + groups, known + int(groups.max()) + 1)[self.groups])
            if np.bincount(groups).max() > max(self.rows / 4, 1.1 * np.bincount(self.groups).max()):
                return False
        self.groups = groups
        return True


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return f"column{'s' * (len(names) > 1)} " + ", ".join(f'"{name}"' for name in names[:5]) + more
