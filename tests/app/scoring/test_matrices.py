import json
import math
import random
from decimal import Decimal

import numpy as np
import pytest

from svmserve.scoring.matrices import read_matrix


def read(text, width):
    found = read_matrix(text.encode(), width)
    return None if found is None or text[found[1] :].strip() else found[0]


@pytest.mark.parametrize("style", ["{!r}", "{:.17e}", "{:.6f}", "{:.3G}", "{:.0f}"])
def test_numbers_are_read_to_the_last_bit(style):
    rng = np.random.default_rng(0)
    powers = rng.uniform(-230, 230, 50_000) if "f" not in style else rng.uniform(-6, 9, 50_000)
    texts = [style.format(value) for value in (rng.normal(size=50_000) * 10**powers).tolist()]
    # Whole numbers past 2**53 can lie exactly between two floats, which is declined.
    texts = [text for text in texts if not 1e15 < abs(float(text)) < 1e40]
    found = read(f"[[{'],['.join(texts)}]]", 1)
    assert found.tobytes() == np.array([float(text) for text in texts]).tobytes()


def test_numbers_at_or_near_a_tie_are_right_or_declined():
    rng, accepted = random.Random(1), 0
    for _ in range(20_000):
        low = rng.uniform(1, 2) * 2.0 ** rng.choice([rng.randint(-700, 700), rng.randint(48, 62)])
        tie = (Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2
        text = f"{tie:.{rng.randint(15, 18)}e}"
        if (found := read(f"[[{text}]]", 1)) is not None:
            accepted += 1
            assert found[0, 0] == float(text), text
    assert accepted > 10_000


def test_whatever_it_accepts_is_json_with_those_values():
    rng, accepted = random.Random(2), 0
    for _ in range(30_000):
        text = list("[[1.5, -0],\n [2e-3,10E+2] ]")
        for _ in range(rng.randint(0, 3)):
            place = rng.randrange(len(text))
            text[place : place + rng.randint(0, 1)] = rng.choice(["", *'[],.-+eE0019 \t\0\x0c"x', "9" * 20])
        text = "".join(text)
        if (found := read_matrix(text.encode(), 2)) is not None:
            accepted += 1
            assert found[0].tolist() == [list(map(float, row)) for row in json.loads(text[: found[1]])], text
    assert accepted > 5_000


@pytest.mark.parametrize(
    "text", ["", "[", "[]", "[[]]", "[[1,2]", "[[1,2],[3]]", "[[1,2,3]]", "[[1,null]]", "[[1,1e999]]"]
)
def test_anything_else_is_declined(text):
    assert read(text, 2) is None
