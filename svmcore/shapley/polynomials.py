"""Exact Shapley values for the polynomial kernel, (c + sum_d s[d]) ** p, where s[d] is player d's part of gamma x.z.

That is p! times the coefficient of u ** p in exp(c u) prod_d exp(s[d] u). So it too is a product over the players, of
power series cut off after u ** p, and the integral in `games` applies. Each k - m has no constant term, so the
integrand's degree in t is under p, however many players there are.
"""

import math

import numpy as np

from svmcore.arrays import Floats
from svmcore.kernels.jit import compiled, inner
from svmcore.kernels.simd import fma, lanes, load, splat, store, total
from svmcore.shapley.quadrature import gauss

HIGHEST_DEGREE = 8  # the work grows with its cube, and the terms that cancel grow larger


def polynomial_cost(degree: int) -> float:
    """The multiply-adds for one row, player and vector."""
    return 40 + 8 * _nodes(degree) * (degree + 1) ** 2


def polynomial_values(series: Floats, means: Floats, shift: float, coefficients: Floats, out: Floats) -> float:
    """Add the values to `out`, and return the worth of the empty coalition. `means` is the reference's `series`."""
    degree = means.shape[1] - 1
    first = np.outer([shift**power * math.perm(degree, degree - power) for power in range(degree + 1)], coefficients)
    return float(_integrate(series, means, first, *gauss(_nodes(degree)), out))


def _nodes(degree: int) -> int:
    return (degree + 1) // 2


@compiled
def exponential_series(measures: Floats, scale: float, degree: int) -> Floats:
    """Of exp(scale * measure * u), in the shape (rows, players, degree + 1, lanes)."""
    rows, players, count = measures.shape
    out = np.empty((rows, players, degree + 1, count))
    for line in range(rows * players):
        for at in range(0, count, lanes(out)):
            s, term = load(measures, line * count + at) * scale, splat(out, 1)
            for power in range(degree + 1):
                store(out, (line * (degree + 1) + power) * count + at, term)
                term = term * s * (1 / (power + 1))
    return out


@compiled
def _integrate(series: Floats, means: Floats, first: Floats, nodes: Floats, weights: Floats, out: Floats) -> float:
    """The product without each player is that of `first` and those before it, times that of those after it."""
    players, terms, count = means.shape
    size = lanes(means)
    length, base = terms * size, 0.0
    step, mixed, before = np.empty(players * length), np.empty(players * length), np.empty((players + 1) * length)
    after, without = np.empty(length), np.empty(length)
    for lane in range(0, count, size):
        for power in range(terms):
            store(before, power * size, load(first, power * count + lane))
        for line in range(players * terms):
            store(mixed, line * size, load(means, line * count + lane))
        for at in range(0, players * length, length):
            _multiply(before, at, mixed, at, terms, before, at + length)
        base += total(load(before, (players + 1) * length - size))
        for row in range(len(series)):
            for node in range(len(nodes)):
                t = splat(means, nodes[node])
                for line in range(players * terms):
                    m = load(means, line * count + lane)
                    difference = load(series, (row * players * terms + line) * count + lane) - m
                    store(step, line * size, difference)
                    store(mixed, line * size, fma(difference, t, m))
                for at in range(0, (players - 1) * length, length):
                    _multiply(before, at, mixed, at, terms, before, at + length)
                for power in range(terms):
                    store(after, power * size, splat(means, 0.0 if power else 1.0))
                for player in range(players - 1, -1, -1):
                    at, value = player * length, splat(means, 0)
                    _multiply(before, at, after, 0, terms - 1, without, 0)
                    for power in range(1, terms):
                        value = fma(load(step, at + power * size), load(without, (terms - 1 - power) * size), value)
                    out[row, player] += weights[node] * total(value)
                    _multiply(mixed, at, after, 0, terms - 1, after, 0)
    return base


@inner
def _multiply(a: Floats, i: int, b: Floats, j: int, terms: int, out: Floats, k: int) -> None:
    """The first terms of the product of the series at a[i] and b[j], highest first so that out[k] may be either."""
    size = lanes(a)
    for power in range(terms - 1, -1, -1):
        found = splat(a, 0)
        for own in range(power + 1):
            found = fma(load(a, i + own * size), load(b, j + (power - own) * size), found)
        store(out, k + power * size, found)
