"""Gauss-Legendre rules on [0, 1] for a product of factors m + t (k - m), with every k and m between 0 and 1.

With p factors, p / 2 nodes are exact. Far fewer are exact to rounding when the sum of |k - m| is small, as it is for
any row near the data, however many columns it has. The error of q nodes is at most
64/15 M r**(-2q) / (1 - r**-2), where M bounds the integrand on the Bernstein ellipse of radius r: Trefethen,
"Approximation Theory and Approximation Practice" (2013), theorem 19.3.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from svmcore.arrays import Floats, Indices

_ERROR = 2.0**-53


class Rules(NamedTuple):
    """Rule i is `nodes` and `weights` over `starts[i]:starts[i + 1]`, and serves a sum of |k - m| up to `reach[i]`."""

    starts: Indices
    nodes: Floats
    weights: Floats
    reach: Floats


def rules_for(factors: int) -> Rules:
    """Rules of rising order, of which the last serves any product of so many factors."""
    return _rules(most_nodes(factors))


def most_nodes(factors: int) -> int:
    order = 1
    while 2 * order < factors and _reach(order) < factors:
        order = _next(order)
    return order


def _next(order: int) -> int:
    return order + 1 + order // 8


@cache
def _rules(highest: int) -> Rules:
    orders = [1]
    while orders[-1] < highest:
        orders.append(_next(orders[-1]))
    nodes, weights = map(np.concatenate, zip(*map(gauss, orders), strict=True))
    return Rules(np.cumsum([0, *orders]), nodes, weights, np.array([*map(_reach, orders[:-1]), math.inf]))


@cache
def gauss(order: int) -> tuple[Floats, Floats]:
    """The nodes and the weights."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


@cache
def _reach(order: int) -> float:
    log_radius = np.geomspace(0.01, 30, 200)
    # The ellipse lies within `height` of [0, 1], and goes `overhang` past its ends.
    height, overhang = np.sinh(log_radius) / 2, (np.cosh(log_radius) - 1) / 2
    growth = np.minimum(height, overhang + height**2 / 2)  # of log M, for each unit of the sum
    allowed = 2 * order * log_radius + np.log(_ERROR * 15 / 64 * -np.expm1(-2 * log_radius))
    return float((allowed / growth).max())
