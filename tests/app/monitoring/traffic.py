"""Made-up customers with a column of every kind, and their counting with no server."""

from datetime import date, timedelta
from functools import cache

import numpy as np

import svmcore
from svmserve.monitoring.archive import SLOT, Entry
from svmserve.monitoring.counts import Counts
from svmserve.monitoring.observation import Observation, count
from svmserve.monitoring.reporting import report_of
from svmserve.registry import Loaded

WORDS = ["the", *(start + end for start in ("ba", "lo", "mi", "tu") for end in ("nd", "st", "rk", "ll", "p", "ve"))]


def customers(rows, seed):
    random = np.random.default_rng(seed)
    return [
        {
            "plan": str(random.choice(["basic", "plus", "pro"], p=[0.5, 0.3, 0.2])),
            "age": float(random.normal(40, 10)),
            "fixed": 1,
            "joined": str(date(2020, 1, 1) + timedelta(int(random.integers(1000)))),
            "calls_at": f"{random.integers(8, 18):02}:{random.integers(60):02}",
            "note": " ".join(random.choice(WORDS, 8)),
            "taste": random.normal(size=4).tolist(),
            "visits": int(random.poisson(3)),
        }
        for _ in range(rows)
    ]


@cache
def customer_model():
    rows = customers(600, 0)
    return svmcore.train(rows, ["yes" if row["age"] > 45 else "no" for row in rows], kernel="linear", text="note")


def observed(model, rows, log=None, ids=None, output="predict"):
    seen, encoded = Observation(True, log), model.encoder.encode(rows)
    seen.add(model, rows, ids, encoded, model.score(encoded, output))
    return seen


def counted(model, rows, output="predict"):
    seen = observed(model, rows, output=output)
    if seen.waiting:
        count(model.profile, [seen.waiting], counts := model.profile.zeros())
        return counts
    return seen.counts


def report(model, rows, times=1):
    above = times * counted(model, rows)
    return report_of(Loaded("m", 1, model), {Entry(1, 0, SLOT): Counts(int(above[0]), above=above)}, 0, SLOT)


def drifted(found):
    return [one.name for one in found.columns if one.drifted]
