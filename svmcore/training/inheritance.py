"""`like`: the options of an earlier model, under those that are given now.

Options are inherited as they were given, so what was detected, learnt or tuned then is worked out again.
"""

import os
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from svmcore.errors import InputError
from svmcore.model import Model, load
from svmcore.readers.signatures import WORKBOOKS
from svmcore.spec import COLUMN_LISTS, NULL, Overrides, TrainSpec

Options = dict[str, Any]

# A note tells of one version. A time limit belongs to one job, and a server fills in its own.
_OF_ONE_JOB = ("note", "max_time")
_SAME_TASK = {"svc": "nu_svc", "nu_svc": "svc", "svr": "nu_svr", "nu_svr": "svr"}
# An option's value, and the options that would override it in silence.
_DEFEATED_BY = {("kernel", "auto"): ("gamma", "scale"), ("split", "random"): ("group", "time")}
# An option that names a column, and the options that the same column cannot then have.
_COLUMN_CONFLICTS = {
    **dict.fromkeys(("target", "weight"), ("target", "weight", "group", "time", *COLUMN_LISTS)),
    **dict.fromkeys(COLUMN_LISTS, ("weight", *COLUMN_LISTS)),
    **dict.fromkeys(("group", "time"), ("weight",)),
}


def inherit(
    like: Model | str | os.PathLike[str],
    given: Mapping[str, Any],
    source: Any = None,
    *,
    has_y: bool = False,
    has_weights: bool = False,
) -> TrainSpec:
    """What is `given` wins, also over an inherited option of another name. An option given as null takes its default.

    `source` is the new data. `has_y` and `has_weights` say that its targets or weights come apart, in no column.
    """
    model = like if isinstance(like, Model) else _opened(like)
    stated = Overrides.parse_given(given)
    unset = {name for name, value in stated.items() if value == NULL}
    stated = {name: value for name, value in stated.items() if name not in unset}
    unset |= {"target"} if has_y else set()
    unset |= {"weight"} if has_weights else set()
    unset |= set() if _may_be_a_workbook(source) else {"sheet"}
    unset |= {name for (option, value), names in _DEFEATED_BY.items() if stated.get(option) == value for name in names}
    earlier = _options_of(model, stated.get("target"))
    inherited = {name: value for name, value in earlier.items() if name not in unset and name not in stated}
    inherited = _without_columns_of(stated, inherited)
    for base in _bases(stated, inherited):
        if _agree(base):
            return TrainSpec.parse(_extended(base, inherited))
    # No choice of inherited options suits the given ones, and this or the fit says why.
    return TrainSpec.parse(inherited | stated)


def _opened(path: Any) -> Model:
    if not isinstance(path, (str, os.PathLike)) or not os.path.exists(path):
        raise InputError(
            f"like={path!r:.80} is no model and no model file: give one of those. "
            "A version such as live is known only to Client.train and svmserve train"
        )
    return load(path)


def _may_be_a_workbook(source: Any) -> bool:
    if isinstance(source, (bytes, bytearray, memoryview)):
        return bytes(source[:64]).startswith(WORKBOOKS)
    if not isinstance(source, (str, os.PathLike)):
        return False
    if not os.path.isfile(source):  # a pipe gives its bytes once
        return True
    with open(source, "rb") as file:
        return file.read(64).startswith(WORKBOOKS)


def _options_of(model: Model, new_target: Any) -> Options:
    report = model.report
    if report.rows is None:
        raise InputError("like names an imported model, which has no training options: give the options themselves")
    options = model.spec.model_dump(mode="json", exclude_defaults=True, exclude=set(_OF_ONE_JOB), warnings=False)
    if "target" in options and report.target and model.encoder.named:
        options["target"] = report.target  # its position may have moved
    if (
        "threshold" in options
        and report.positive is not None
        and new_target in (None, report.target, model.spec.target)
    ):
        options["positive"] = str(report.positive)  # the other class may be the rarer now
    return options


def _without_columns_of(stated: Options, inherited: Options) -> Options:
    """A column to which `stated` gives a role loses the inherited roles that it cannot have as well."""
    left = dict(inherited)
    for option in stated.keys() & _COLUMN_CONFLICTS.keys():
        columns = set(map(str, stated[option] if option in COLUMN_LISTS else [stated[option]]))
        for other in left.keys() & set(_COLUMN_CONFLICTS[option]):
            if other in COLUMN_LISTS:
                left[other] = [column for column in left[other] if str(column) not in columns]
            elif str(left[other]) in columns:
                del left[other]
    return left


def _bases(stated: Options, inherited: Options) -> Iterator[Options]:
    """Ways to give `stated` a type and the switches that it may need, those closest to the earlier model first."""
    types = [inherited["type"], _SAME_TASK.get(inherited["type"], "auto"), "auto"] if "type" in inherited else ["auto"]
    switches = [name for name, value in inherited.items() if value is True]
    for svm_type in types:
        for count in range(len(switches) + 1):
            for names in combinations(switches, count):
                yield {"type": svm_type} | dict.fromkeys(names, True) | stated


def _extended(base: Options, inherited: Options) -> Options:
    """`base` with each inherited option that agrees with it. The switches go first, since other options need them."""
    options = base
    for name in sorted(inherited.keys() - base.keys(), key=lambda name: (inherited[name] is not True, name)):
        if _agree(more := options | {name: inherited[name]}):
            options = more
    return options


def _agree(options: Options) -> bool:
    try:
        spec = TrainSpec.parse(options)
    except InputError:
        return False
    # auto chooses svc or svr, and neither has nu.
    return spec.type != "auto" or spec.nu is None
