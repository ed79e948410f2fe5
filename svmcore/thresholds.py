"""The `threshold` option: when a model of two classes answers the positive one."""

import re
from typing import Literal, NamedTuple, cast

from svmcore.errors import InputError

Aim = Literal["probability", "recall", "precision", "cost"]

_FORM = re.compile(r"(?:(recall|precision)>=|(cost)=)?([0-9.][-+0-9.e]*)")


class Rule(NamedTuple):
    aim: Aim
    value: float

    @classmethod
    def parse(cls, given: str | float) -> "Rule":
        found = _FORM.fullmatch("".join(str(given).lower().split()))
        try:
            rule = found and cls(cast(Aim, found[1] or found[2] or "probability"), float(found[3]))
        except ValueError:
            rule = None
        if str(given).lower() in ("recall", "precision"):
            raise InputError(f"add a target, and in a shell quote it, since > redirects the output: '{given}>=0.8'")
        if not rule:
            raise InputError("use a probability such as 0.3, or recall>=0.8, precision>=0.9 or cost=5")
        if rule.aim == "cost" and not 1e-6 <= rule.value <= 1e6:
            raise InputError("cost is how many false alarms one miss is worth: use a number from 1e-6 to 1e6")
        if rule.aim != "cost" and not 0 < rule.value < 1:
            raise InputError(f"use a {rule.aim} above 0 and below 1")
        return rule

    @property
    def probability(self) -> float | None:
        """From which to answer the positive class, if that needs no search."""
        return {"probability": self.value, "cost": 1 / (1 + self.value)}.get(self.aim)

    def __str__(self) -> str:
        prefix = {"probability": "", "cost": "cost="}.get(self.aim, f"{self.aim}>=")
        return prefix + repr(self.value).removesuffix(".0")
