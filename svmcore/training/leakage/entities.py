"""Rows that belong to one customer, patient or device, which a model can recognise instead of learning from them.

An id is known by its name. Otherwise an entity shows as a set of columns that repeat together, its fixed attributes.
Correlated columns do that too, so such a set counts only if the target jumps between it and the most similar other
set: only then would knowing the entity be worth anything to a model.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, totals
from svmcore.training.leakage.attributes import agreement_within, in_runs_of_rows, repeating_together
from svmcore.training.leakage.variables import (
    Variable,
    apart,
    codes_of,
    joint,
    regressors,
    repeated_share,
    residuals,
    set_sizes,
    some_rows,
    standardised,
    target_columns,
    whole_sets,
)

_PEOPLE = "customer|cust|client|user|patient|subject|participant|person|member|student|employee|speaker|author|player"
_THINGS = "account|acct|device|machine|session|household|order|visitor|vehicle|serial|e ?mail|ip|driver|respondent"
_SUFFIX = "id|uu?id|guid|no|nr|nbr|num|number|code|key|ref|name|address|#"
_PERSON = re.compile(rf"(.* )?({_PEOPLE}) ?({_SUFFIX})|{_PEOPLE}")
_ID = re.compile(rf"(.* )?(id|uu?id|guid|({_THINGS}|product|item|store) ?id)|id .*|({_THINGS}) ?({_SUFFIX})?")
# New rows come from the same places and kinds as the old, whatever their number.
_CLOSED = re.compile(
    r"\b(zip|post|postal|zipcode|postcode|city|town|county|state|country|region|district|neighbou?rhood|category|"
    r"type|brand|make|genre|language|currency|occupation|department|status|origin|dest|destination|"
    r"day|week|month|year|hour)\b"
)
_MANY = 20
_MANY_PEOPLE = 10
_SMALL_GROUP = 30
_MOST_COLUMNS = 40


@dataclass(frozen=True)
class Entity:
    """`id` is the column that names the entity, if it is sure enough to be one that the model should not read."""

    columns: tuple[Variable, ...]
    reason: str
    id: Variable | None = None

    def groups(self) -> Indices:
        """A code for each row. Rows with no value, or with a stand-in that a quarter of them share, are each alone."""
        codes = codes_of(joint([one.keys for one in self.columns]))
        empty = np.logical_and.reduce([one.keys == 0 for one in self.columns])
        return apart(codes, empty | (np.bincount(codes)[codes] > len(codes) / 4))


def find_entities(variables: Sequence[Variable], y: NDArray[Any] | None) -> list[Entity]:
    """The entities, first that on which the target depends most."""
    named = [Entity((one,), "is an id that repeats", one) for one in variables if _is_repeated_id(one)]
    if y is None:
        return named
    if len(named) > 1:
        named.sort(key=lambda entity: -_jump(entity.columns, variables, y, whole_sets(entity.columns[0].keys))[0])
    rest = [one for one in variables if not any(one is entity.id for entity in named)]
    # An id may miss a coarser entity, as an order's does its customer. That shows among one row for each id.
    rows = np.unique(named[0].groups(), return_index=True)[1] if named else None
    taken = {one if rows is None else one.take(rows): one for one in rest}
    if (found := _unnamed(list(taken), y if rows is None else y[rows])) is None:
        return named
    return [*named, Entity(tuple(taken[one] for one in found.columns), found.reason, found.id and taken[found.id])]


def _is_repeated_id(one: Variable) -> bool:
    person = _PERSON.fullmatch(one.words)
    if one.declared or not (person or (_ID.fullmatch(one.words) and not _CLOSED.search(one.words))):
        return False
    if one.kind == "date" or not one.whole:
        return False
    sizes = set_sizes(one.keys[one.keys != 0])
    return len(sizes) > (_MANY_PEOPLE if person else _MANY) and repeated_share(sizes) >= 0.02


def _unnamed(variables: Sequence[Variable], y: NDArray[Any]) -> Entity | None:
    sizes = {one: set_sizes(one.keys[whole_sets(one.keys)]) for one in variables if one.name}
    repeating = [one for one, own in sizes.items() if repeated_share(own) >= 0.2 and not _is_constant(one)]
    repeating = sorted(repeating, key=lambda one: float(np.square(sizes[one] / sizes[one].sum()).sum()))[:_MOST_COLUMNS]
    seeds = [one for one in repeating if one.kind != "date"]
    seeds = [
        *[one for one in seeds if one.kind != "numeric" and len(sizes[one]) > _MANY][:3],
        *[one for one in seeds if repeated_share(sizes[one]) >= 0.9][:2],
        *seeds[:2],
    ]
    candidates: dict[frozenset[Variable], tuple[list[Variable], Indices]] = {}
    for seed in dict.fromkeys(seeds):
        rows = whole_sets(seed.keys)
        for columns in repeating_together(seed, repeating, rows):
            candidates.setdefault(frozenset(columns), (columns, rows))
    if runs := in_runs_of_rows(repeating):
        candidates[frozenset(runs)] = (runs, whole_sets(joint([one.keys for one in runs])))
    best, most = None, 0.0
    for columns, rows in candidates.values():
        # Rows that agree in every feature are copies, which have a test of their own.
        if any(one.feature and one not in columns for one in variables) and (
            found := _judge(columns, variables, y, rows, columns is runs)
        ):
            entity, least = found
            jump, error = _jump(columns, variables, y, rows)
            # Of two that explain as much, the one with an id is the better account.
            if jump - 2 * error > least and jump * (1.2 if entity.id else 1) > most:
                best, most = entity, jump * (1.2 if entity.id else 1)
    return best


def _is_constant(one: Variable) -> bool:
    return bool(one.keys.min() == one.keys.max())


def _judge(
    columns: list[Variable], variables: Sequence[Variable], y: NDArray[Any], rows: Indices, in_runs: bool
) -> tuple[Entity, float] | None:
    """The entity that these columns may stand for, with the least jump in the target that would confirm it."""
    groups = codes_of(joint([one.keys[rows] for one in columns]))
    sizes = np.bincount(groups)
    if np.count_nonzero(sizes > 1) <= _MANY_PEOPLE or len(sizes) < _MANY:
        return None
    # Many rows alone, or a few huge sets, look like chance meetings, as of two houses on one street.
    least = 0.01 if repeated_share(sizes) >= 0.9 and sizes.std() < 1.5 * sizes.mean() else 0.1
    keys = [one for one in columns if len(set_sizes(one.keys[rows])) >= 0.95 * len(sizes)]
    widest = max(columns, key=lambda one: len(set_sizes(one.keys[rows])))
    # A place or a day has attributes too. A person's postcode or birthday comes with few rows and other attributes.
    if any(map(_is_place_or_time, [widest, *keys])) and (sizes.mean() > _MANY_PEOPLE or len(columns) < 3):
        return None
    label = next((one for one in keys if one.kind in ("category", "id") and not _is_place_or_time(one)), None)
    if label is not None:
        if label.declared:
            return None
        fixed = [one for one in columns if one is not label and (one.kind != "category" or one not in keys)]
        if fixed and len(set_sizes(joint([one.keys[rows] for one in fixed]))) >= min(_MANY, 0.75 * len(sizes)):
            return Entity((label,), "names something whose other columns repeat with it", label), least
        if _clusters(groups, [one for one in variables if one not in columns], rows):
            return Entity((label,), "names something whose rows resemble each other", label), least
        if sizes.mean() <= _SMALL_GROUP and (_bunched(groups) or _has_one_target(groups, y[rows])):
            return Entity((label,), "seems to name something that has several rows"), least
        return None
    numbers = [one for one in columns if one.kind == "numeric" and len(set_sizes(one.keys[rows])) >= 10]
    entity = Entity(tuple(columns), "repeat together, like the fixed attributes of one customer or device")
    attributes = [one.keys[rows] for one in columns if not (keys and one is keys[0])]
    if not attributes or len(set_sizes(joint(attributes))) < min(_MANY, 0.75 * len(sizes)):
        # One column says it all, and the others follow from it.
        columns = keys[:1]
        lone = columns[0].kind == "other" or _is_scattered(columns[0], rows)
        lone = lone or (sizes.mean() <= _SMALL_GROUP and _bunched(groups))
        return (Entity(tuple(columns), "repeats like an attribute of one customer or device"), 0.2) if lone else None
    generator = np.random.default_rng(0)
    shuffled = set_sizes(joint([one.keys[generator.permutation(rows)] for one in columns]))
    excess = int(sizes @ (sizes - 1)) / max(1, int(shuffled @ (shuffled - 1)))
    if not (numbers or len(columns) >= 4 or in_runs) or (excess < 1.15 and not in_runs):
        return None
    return entity, least if excess >= 5 else 0.2


def _is_place_or_time(one: Variable) -> bool:
    return one.kind == "date" or bool(one.whole and _CLOSED.search(one.words))


def _is_scattered(one: Variable, rows: Indices) -> bool:
    """Whether the values are far fewer than their precision allows, so that rounding cannot be why they repeat."""
    gaps = np.diff(np.unique(one.values[rows] / 2)) if one.values is not None else np.zeros(1)
    return bool(np.nanmedian(gaps) > 5 * np.nanmin(gaps))


def _bunched(groups: Indices) -> bool:
    """Whether each group's rows lie together, or its size is more even than independent draws would leave it."""
    sizes = np.bincount(groups)
    together = np.count_nonzero(np.diff(groups)) < 1.2 * len(sizes)
    return bool(together or (sizes.mean() >= 2 and sizes.var() < 0.25 * (sizes.mean() - 1)))


def _has_one_target(groups: Indices, y: NDArray[Any]) -> bool:
    shares = set_sizes(y) / len(y)
    return bool(1 - agreement_within(groups, y[None])[0][0] < 0.1 * (1 - shares @ shares))


def _clusters(groups: Indices, variables: Sequence[Variable], rows: Indices) -> bool:
    """Whether the groups account for much of the variance of most numeric columns."""
    X = regressors([one for one in variables if one.kind == "numeric" and one.feature], rows)
    return bool(X.shape[1] and np.median(_spread(groups, X)[1]) < 0.6)


def _spread(groups: Indices, X: Floats) -> tuple[Floats, Floats]:
    """Each group's mean of each column, and each column's variance within the groups."""
    sizes = np.bincount(groups)
    means = np.column_stack([totals(groups, column) / sizes for column in X.T])
    return means, np.square(X - means[groups]).sum(axis=0) / max(1, len(X) - len(sizes))


def _jump(
    columns: Sequence[Variable], variables: Sequence[Variable], y: NDArray[Any], rows: Indices
) -> tuple[float, float]:
    """The share of the target's variance that a row's own group tells and the nearest other does not, and its error."""
    _, first, groups, sizes = np.unique(
        joint([one.keys[rows] for one in columns]), return_index=True, return_inverse=True, return_counts=True
    )
    own = np.flatnonzero(sizes > 1)
    own = own[some_rows(len(own), 200)]
    if len(own) < 2 or len(sizes) < 3:
        return 0.0, 0.0
    others = regressors([one for one in variables if one.feature and one not in columns], rows)
    target = residuals(target_columns(y[rows]), others)
    means = _spread(groups, target)[0]
    # A little chance settles ties, so that no one group is everybody's neighbour.
    lots = np.random.default_rng(0).random(len(sizes), np.float32) / 100
    distance = np.abs(lots[own, None] - lots)
    for one in columns[:12]:
        if one.kind in ("numeric", "date") and one.values is not None:
            values = standardised(one.values[rows[first]]).astype(np.float32)
            distance += np.abs(values[own, None] - values)
        else:
            distance += one.keys[rows[first[own]], None] != one.keys[rows[first]]
    distance[np.arange(len(own)), own] = np.inf
    near = distance.argmin(axis=1)
    within = totals(groups, np.square(target - means[groups]).sum(axis=1))[own] / (sizes[own] - 1)
    gains = (np.square(means[own] - means[near]).sum(axis=1) - within * (1 / sizes[own] + 1 / sizes[near])) / 2
    share = repeated_share(sizes)
    return share * float(gains.mean()), share * float(gains.std() / math.sqrt(len(own)))
