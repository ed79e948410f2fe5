"""A kernel as the table of numbers that compiled code runs: its program.

There is one line for each factor, f(scale * measure + shift). The last line of a term holds the term's weight.
"""

import math

from svmcore.arrays import Floats

DOT, SQUARED, ABSOLUTE = range(3)  # measures: x.z, sum (x - z) ** 2 and sum |x - z|
POWER, EXPONENTIAL, TANH = range(3)  # functions; the exponential is to base 2
MEASURE, FUNCTION, SCALE, SHIFT, DEGREE, WEIGHT = range(6)  # the columns of a line


def line_of(name: str, gamma: float, degree: int, coef0: float) -> list[float]:
    """A basic kernel's line, up to its weight."""
    lines: dict[str, list[float]] = {
        "linear": [DOT, POWER, 1, 0, 1],
        "poly": [DOT, POWER, gamma, coef0, degree],
        "sigmoid": [DOT, TANH, gamma, coef0, 0],
        "rbf": [SQUARED, EXPONENTIAL, -gamma / math.log(2), 0, 0],
        "laplacian": [ABSOLUTE, EXPONENTIAL, -gamma / math.log(2), 0, 0],
    }
    return lines[name]


def largest_gamma(program: Floats, measure: int) -> float:
    """The greatest gamma on the distance `measure`, or 0 if the kernel does not use it."""
    return math.log(2) * max((-line[SCALE] for line in program.tolist() if line[MEASURE] == measure), default=0.0)
