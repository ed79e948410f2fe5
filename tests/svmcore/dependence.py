"""Made-up tables with the target `y`, whose rows depend on each other in a known way, or not at all."""

import numpy as np
import pandas as pd


def independent(rng, n=600, **columns):
    a, b = rng.normal(size=(2, n))
    return pd.DataFrame({"a": a, "b": b.round(1), "y": np.where(a + b + rng.normal(size=n) > 0, "u", "v"), **columns})


def dates(n, step="D"):
    return pd.date_range("2021-01-01", periods=n, freq=step).strftime("%Y-%m-%d %H:%M")


def shuffled(rng, frame):
    return frame.iloc[rng.permutation(len(frame))].reset_index(drop=True)


def visits(rng, people=120, each=6):
    """Each row's person. With `each` None, people come a varying number of times."""
    return np.repeat(np.arange(people), rng.geometric(0.25, people) if each is None else each)


def customers(rng, key="customer_id", people=120, each=6, fixed=("age", "plan", "income")):
    """Labels by coin toss, one for each customer."""
    who = visits(rng, people, each)
    attributes = {
        "age": rng.integers(18, 80, people),
        "plan": rng.choice(["basic", "pro", "team"], people),
        "income": rng.normal(50_000, 9000, people).round(),
        "height": rng.integers(150, 195, people),
    } | {f"q{j}": rng.choice(list("abcd"), people) for j in range(8)}
    frame = pd.DataFrame({name: attributes[name][who] for name in fixed} | {"bill": rng.normal(50, 9, len(who))})
    frame["y"] = rng.choice(["yes", "no"], people)[who]
    return frame.assign(**{key: [f"K{number:04}" for number in who]}) if key else frame


def speakers(rng, key="src"):
    """No column is fixed, but each speaker's rows lie close together."""
    who = visits(rng, 40, 15)
    frame = pd.DataFrame(rng.normal(size=(40, 5))[who] + 0.3 * rng.normal(size=(600, 5)), columns=list("abcde"))
    frame["y"] = rng.normal(size=40)[who] + 0.3 * rng.normal(size=600)
    return frame.assign(**{key: [f"s{number}" for number in who]}) if key else frame


def category(rng, name="colour", levels=60, n=900):
    """A category of many values that matters, and that new rows will share."""
    code, x = rng.integers(levels, size=n), rng.normal(size=n)
    y = rng.normal(size=levels)[code] + x + 0.5 * rng.normal(size=n)
    return pd.DataFrame({name: [f"c{one}" for one in code], "x": x, "y": y})


def walk(rng, n=500, **columns):
    return pd.DataFrame({"promo": rng.integers(2, size=n), "y": 500 + rng.normal(size=n).cumsum(), **columns})


def turning(rng, n=800, **columns):
    """The boundary turns as the rows go on, while the features and the share of each class stay as they were."""
    (a, b), angle = rng.normal(size=(2, n)), np.linspace(0, 2, n)
    return pd.DataFrame({"a": a, "b": b, "y": a * np.cos(angle) + b * np.sin(angle) > 0, **columns})


def sensors(rng, n=600):
    X = rng.normal(size=(n, 4)).cumsum(axis=0)
    return pd.DataFrame(X, columns=list("abcd")).assign(y=np.sin(rng.normal(size=n).cumsum() / 3) > 0)


def panel(rng, people=40, days=30):
    who, day = np.repeat(np.arange(people), days), np.tile(np.arange(days), people)
    y = rng.normal(size=people)[who] + day / 10 + rng.normal(size=len(who))
    return pd.DataFrame({"user_id": who, "date": dates(days)[day], "x": rng.normal(size=len(who)), "y": y})


def coded(rng, columns=3, levels=3, n=500):
    X = rng.integers(levels, size=(n, columns))
    return pd.DataFrame(X).add_prefix("c").assign(y=X.sum(axis=1) % 2)
