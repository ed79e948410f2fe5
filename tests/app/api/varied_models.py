"""A model of each kind whose OpenAPI document differs, with rows that it accepts."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

import svmcore

FIXTURES = Path(__file__).parents[2] / "svmcore" / "fixtures"
QUICK = {"kernel": "rbf", "validation": False}

MARKUP = "<img src=x onerror=alert(1)> **bold** [link](https://elsewhere.invalid)"
QUOTES = 'it\'s "$(touch ran)"\\'
NAMES = [MARKUP, "$ref", "anyOf", "__proto__", "C", "C#", "C++", "a b", "a_b", "class", "1st", "年齢", QUOTES]
LEVELS = [MARKUP, "AA", "Aa", "a-1", "a 1", "東京", "大阪", 'say "x"\\', "-5", "5", "#/components/schemas/Row"]
RARE = ["Ada Lovelace", "Alan Turing"]


def customers():
    random = np.random.default_rng(0)
    return [
        {
            "customer_id": f"C{row:04}",
            "plan": RARE[row] if row < len(RARE) else ["basic", "plus", "basic", "pro"][row % 4],
            "zip": ["00501", "02134", "10001"][row % 3],
            "months": int(random.integers(1, 60)),
            "bill": f"${random.uniform(10, 90):.2f}",
            "paperless": bool(row % 5),
            "joined": str(np.datetime64("2023-01-01") + int(random.integers(700))),
            "called": f"{random.integers(24):02}:{random.integers(60):02}:00",
            "vector": random.normal(size=3).round(3).tolist(),
            "churn": "yes" if row % 2 else "no",
        }
        for row in range(240)
    ]


@cache
def varied():
    """By name: the model, and rows in each form that its document allows, with empty cells and unseen levels."""
    random = np.random.default_rng(1)
    X = random.normal(size=(90, 3)).round(3)
    table = customers()
    columns = [name for name in table[0] if name != "churn"]
    odd = table[5] | {"plan": "never seen", "zip": 501, "bill": 12.5, "months": None, "vector": [1, None, 3]}
    people = [table[7], odd, dict.fromkeys(columns)]
    awkward = [
        dict(zip(NAMES, [LEVELS[row % len(LEVELS)]] * 2 + random.normal(size=11).tolist(), strict=True))
        for row in range(66)
    ]
    texts = [f"{word} you soon, message number {row} of many" for row, word in enumerate(["win", "see"] * 20)]
    numbers = [[[0.5, None, 2], [None] * 3]]
    return {
        "churn": (
            svmcore.train(table, target="churn", probability=True, **QUICK),
            [people, [[row[name] for name in columns] for row in people]],
        ),
        "awkward": (svmcore.train(awkward, [MARKUP, "AA", "Aa"] * 22, **QUICK), [awkward[:11]]),
        "amounts": (svmcore.train(X, X[:, 0] * 3, kernel="rbf"), numbers),
        "grades": (svmcore.train(X, [-1, 0, 1] * 30, **QUICK), numbers),
        "halves": (svmcore.train(X, [0.5, 1.5] * 45, type="svc", **QUICK), numbers),
        "truths": (svmcore.train(X, X[:, 0] > 0, **QUICK), numbers),
        "anomalies": (svmcore.train(X, type="one_class", **QUICK), [[[0, 0, 0], [50, 50, None]]]),
        "mixed": (svmcore.train([[x, "ab"[x > 0]] for x in X[:, 0].tolist()], X[:, 1] > 0, **QUICK), [[[1, "c"]]]),
        "spam": (
            svmcore.train([{"message": text} for text in texts], ["spam", "ham"] * 20, text=["message"], **QUICK),
            [["win a prize", None], [{"message": "see you"}], [["see you"]]],
        ),
        "sparse": (
            svmcore.train(sparse.random(40, 5000, 0.01, "csr", random_state=0), [0, 1] * 20, **QUICK),
            [[{"indices": [0, 4999], "values": [1, 0.5]}], [[0.0] * 5000]],
        ),
        **{path.stem: (svmcore.load(path), []) for path in sorted(FIXTURES.glob("format1-*.safetensors"))},
    }


@cache
def wide_model(columns=3000):
    X = np.random.default_rng(2).normal(size=(6, columns)).round(2)
    rows = [{f"gene {j}": value for j, value in enumerate(row)} for row in X.tolist()]
    return svmcore.train(rows, ["ill", "well"] * 3, **QUICK)


@cache
def many_levels_model(levels=1500):
    rows = [{"town": f"town {row}", "size": row % 7, "count": 5} for row in range(levels)]
    return svmcore.train(rows, [row["size"] > 3 for row in rows], categorical=["town"], weight="count", **QUICK)
