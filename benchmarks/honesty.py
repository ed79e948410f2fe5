"""The score that a report gives, beside the score on really new data.

    python -m benchmarks.honesty [default] [tune] [SET ...] [--seeds 0 1 2] [--against CHECKOUT]

New data is what a model would meet in use: other rows, other customers, or later days. `--against` adds the gap that
another checkout of this project has on the same rows. Scores are accuracy or R2 in points, and an R2 under 0 counts
as 0: below that a model is useless, and by how much is mostly luck.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.timing import DATA, print_table

Random = np.random.Generator
Pair = tuple[pd.DataFrame, pd.DataFrame]
TOLERANCE = 3.0

# Run in each checkout, on pairs of files whose target is y.
SCORE = """
import json, sys, svmcore
for line in sys.stdin:
    old, new, tune = json.loads(line)
    model = svmcore.train(old, target="y", tune=tune)
    found = [one.model_dump() for one in (model.report.validation, model.evaluate(new))]
    print(json.dumps([*found, model.report.model_dump().get("split")]), flush=True)
"""


def real(file: str, target: str, rows: int) -> Callable[[Random], Pair]:
    def draw(random: Random) -> Pair:
        frame = pd.read_csv(DATA / file, sep=None, engine="python").rename(columns={target: "y"})
        frame = frame.iloc[random.permutation(len(frame))]
        return frame[:rows], frame[rows : rows + 5000]

    return draw


def signal(X: Any) -> Any:
    return X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * X[:, 2] * X[:, 3]


def measurements(random: Random, rows: int) -> pd.DataFrame:
    X = random.normal(size=(rows, 5)).round(3)
    return pd.DataFrame(X, columns=list("abcde")).assign(y=signal(X) + random.normal(0, 0.7, rows) > 0)


def days(start: int, numbers: Any) -> Any:
    return (pd.Timestamp("2020-01-01") + pd.to_timedelta(start + numbers, unit="D")).strftime("%Y-%m-%d")


def dated(random: Random) -> Pair:
    frame = measurements(random, 4000).assign(created=days(0, np.arange(4000) // 4))
    return frame[:1000], frame[1000:]


def shops(random: Random) -> Pair:
    shop, X = random.zipf(1.3, 4500) % 80, random.normal(size=(4500, 4))
    y = signal(X) + random.normal(size=80)[shop] + random.normal(0, 0.5, 4500)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(outlet=[f"no. {one}" for one in shop], y=y)
    return frame[:1500], frame[1500:]


def patients(key: str | None) -> Callable[[Random], Pair]:
    def cohort(random: Random, people: int, first: int) -> pd.DataFrame:
        who = random.permutation(np.repeat(np.arange(people), 1 + random.poisson(4, people)))
        age, mass, smokes = random.integers(20, 90, people), random.normal(75, 12, people), random.random(people) < 0.3
        risk = ((age - 55) / 30 + smokes + random.normal(0, 1.2, people))[who]
        pulse = random.normal(70, 8, len(who))
        y = risk + (pulse - 70) / 20 > 0.3
        frame = pd.DataFrame({"age": age[who], "kg": mass.round(1)[who], "smokes": smokes[who], "pulse": pulse, "y": y})
        return frame.assign(**{key: [f"{first + one:05x}h" for one in who]}) if key else frame

    return lambda random: (cohort(random, 250, 0), cohort(random, 1000, 250))


def machines(random: Random) -> Pair:
    unit = np.arange(300).repeat(20)
    X = random.normal(size=(300, 6))[unit] + random.normal(0, 0.3, (6000, 6))
    y = X[:, 0] + random.normal(size=300)[unit] + random.normal(0, 0.3, 6000)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(rig=[f"R-{one}" for one in unit], y=y)
    return frame[:1200], frame[1200:]


def households(random: Random) -> Pair:
    home = np.repeat(np.arange(1200), random.integers(2, 10, 1200))
    area, rooms, fuel = random.integers(40, 220, 1200), random.integers(1, 7, 1200), random.choice(["gas", "oil"], 1200)
    cold = random.uniform(0, 20, len(home)).round(1)
    y = (area / 2 + 20 * (fuel == "oil") + random.normal(0, 25, 1200))[home] + 3 * cold + random.normal(0, 5, len(home))
    frame = pd.DataFrame({"area": area[home], "rooms": rooms[home], "fuel": fuel[home], "cold": cold, "y": y})
    return frame[home < 250].sample(frac=1, random_state=0), frame[home >= 250]


def ratings(random: Random) -> Pair:
    user, film = random.integers(450, size=6000), random.integers(60, size=6000)
    y = random.normal(size=450)[user] + random.normal(size=60)[film] + random.normal(0, 0.5, 6000) > 0
    frame = pd.DataFrame({"userId": user, "title": [f"f{one}" for one in film], "hour": random.integers(24, size=6000)})
    return frame.assign(y=y)[user < 110], frame.assign(y=y)[user >= 110]


def augmented(random: Random) -> Pair:
    old, new = measurements(random, 400), measurements(random, 3000)
    old = old.iloc[random.permutation(1200) % 400]
    return old.assign(**{name: old[name] + random.normal(0, 0.03, 1200) for name in "abcde"}), new


def air(random: Random) -> Pair:
    frame = pd.read_csv(DATA / "AirQualityUCI.csv", sep=None, engine="python", na_values=["-200", "-200.0"])
    frame = frame.filter(regex=r"^(Date|PT08|T$|RH|CO)").rename(columns={"CO(GT)": "y"}).dropna()
    start = random.integers(len(frame) - 1800)
    return frame[start : start + 1500], frame[start + 1500 : start + 1800]


def copied(draw: Callable[[Random], Pair], renumber: bool = False) -> Callable[[Random], Pair]:
    def with_copies(random: Random) -> Pair:
        old, new = draw(random)
        old = old.iloc[random.permutation(np.repeat(np.arange(len(old)), random.integers(1, 5, len(old))))]
        return (old.assign(record=np.arange(len(old))), new.assign(record=0)) if renumber else (old, new)

    return with_copies


def plain(random: Random) -> Pair:
    return measurements(random, 500), measurements(random, 3000)


def demand(random: Random) -> Pair:
    day, offer, price = np.arange(1000), random.integers(2, size=1000), random.uniform(5, 9, 1000).round(2)
    y = 400 + 30 * offer - 20 * price + 2 * random.normal(size=1000).cumsum() + random.normal(0, 8, 1000)
    frame = pd.DataFrame({"date": days(0, day), "offer": offer, "price": price, "y": y})
    return frame[:800], frame[800:]


def fraud(clock: str) -> Callable[[Random], Pair]:
    def draw(random: Random) -> Pair:
        X, when = random.normal(size=(1800, 4)), np.arange(1800)
        y = X[:, 0] * (1 - when / 1200) + X[:, 1] * when / 1200 + random.normal(0, 0.3, 1800) > 0.5
        times = {"timestamp": 1_650_000_000 + 3600 * when, "year": 2012 + when // 300}
        frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y, **{clock: times[clock]})
        return frame.iloc[random.permutation(1500)], frame[1500:]

    return draw


def in_order(file: str, target: str) -> Callable[[Random], Pair]:
    def draw(random: Random) -> Pair:
        frame = pd.read_csv(DATA / file).rename(columns={target: "y"})
        start = random.integers(len(frame) - 2400)
        return frame[start : start + 2000], frame[start + 2000 : start + 2400]

    return draw


def with_sentinel(draw: Callable[[Random], Pair], column: str, value: float) -> Callable[[Random], Pair]:
    def spoilt(random: Random) -> Pair:
        old, new = (
            frame.assign(**{column: frame[column].mask(random.random(len(frame)) < 0.04, value)})
            for frame in draw(random)
        )
        return old, new

    return spoilt


SETS: dict[str, dict[str, Callable[[Random], Pair]]] = {
    "independent": {
        "Telco": real("Telco-Customer-Churn.csv", "Churn", 1500),
        "titanic": real("titanic.csv", "Survived", 600),
        "housing": real("housing.csv", "median_house_value", 2500),
        "credit": real("credit_data.csv", "Status", 1000),
        "bank": real("bank-additional.csv", "y", 1200),
        "dated": dated,
        "shops": shops,
    },
    "grouped": {
        "patient_id": patients("patient_id"),
        "chart": patients("chart"),
        "no-id": patients(None),
        "machines": machines,
        "households": households,
        "ratings": ratings,
    },
    "copied": {
        "Telco-copies": copied(real("Telco-Customer-Churn.csv", "Churn", 500)),
        "renumbered": copied(plain, renumber=True),
        "augmented": augmented,
    },
    "in time": {
        "demand": demand,
        "fraud": fraud("timestamp"),
        "fraud-by-year": fraud("year"),
        "bikeshare": in_order("bikeshare.csv", "bikers"),
        "air": air,
    },
    "sentinels": {
        "minus-9999": with_sentinel(plain, "a", -9999),
        "credit-999999": with_sentinel(real("credit_data.csv", "Status", 1000), "Income", 999_999),
    },
}


def scores(checkout: Path, jobs: list[tuple[str, str, bool]]) -> list[Any]:
    """For each job: the report's metrics, those on the new rows, and the report's split."""
    lines = "".join(json.dumps(job) + "\n" for job in jobs)
    command, environment = [sys.executable, "-c", SCORE], os.environ | {"PYTHONPATH": str(checkout)}
    done = subprocess.run(
        command, input=lines, cwd=checkout, env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def points(metrics: dict[str, Any]) -> float:
    return 100 * float(max(0, metrics["r2"]) if metrics["accuracy"] is None else metrics["accuracy"])


def too_hopeful(reported: dict[str, Any], new: dict[str, Any]) -> bool:
    error = 100 * math.hypot(reported["standard_error"], new["standard_error"])
    return points(reported) - points(new) > max(TOLERANCE, 2 * error)


def rows(names: list[str], tune: bool, seeds: list[int], against: Path | None) -> Iterator[list[object]]:
    for kind, sets in SETS.items():
        for name in (name for name in sets if name in names or kind in names or not names):
            with tempfile.TemporaryDirectory() as folder:
                jobs = [(f"{folder}/{seed}-old.csv", f"{folder}/{seed}-new.csv", tune) for seed in seeds]
                for seed, job in zip(seeds, jobs, strict=True):
                    for frame, path in zip(sets[name](np.random.default_rng(seed)), job[:2], strict=True):
                        frame.to_csv(path, index=False)
                ours = scores(Path(__file__).resolve().parents[1], jobs)
                theirs = scores(against, jobs) if against else []
            reported, new = (fmean(points(run[at]) for run in ours) for at in (0, 1))
            splits = ", ".join(sorted({run[2]["kind"] for run in ours}))
            over = f"{sum(too_hopeful(*run[:2]) for run in ours)} of {len(ours)}"
            other = f"{fmean(points(run[0]) - points(run[1]) for run in theirs):+.1f}" if theirs else None
            yield [kind, name, splits, f"{reported:.1f}", f"{new:.1f}", f"{reported - new:+.1f}", over, other]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--against", type=Path)
    given = parser.parse_args()
    modes = [mode for mode in ("default", "tune") if mode in given.names] or ["default", "tune"]
    names = [name for name in given.names if name not in modes]
    for mode in modes:
        header = [
            "Rows",
            f"Data ({mode})",
            "Split",
            "Reported",
            "New data",
            "Gap",
            "Too hopeful",
            "Gap, other checkout",
        ]
        print_table(header, rows(names, mode == "tune", given.seeds, given.against))


if __name__ == "__main__":
    main()
