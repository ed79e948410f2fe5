"""Shapley values of sum_j a[j] K(x, z[j]), from the kernel's measures for each player.

A coalition is worth the mean score of rows that have x's values for its players, and for each other player a value
drawn on its own from the reference.

The RBF and Laplacian kernels are products over the players. Let k[j, d] be player d's factor at x, and m[j, d] its mean
over the reference. Then (Owen, "Multilinear extensions of games", 1972; for kernels, Mohammadi, Chau and Muandet,
"Computing exact Shapley values in polynomial time for product-kernel methods", 2025)

    value[d] = sum_j a[j] (k[j, d] - m[j, d]) * integral from 0 to 1 of prod_{e != d} (m + t (k - m))[j, e] dt

A linear kernel is a sum over the players, a polynomial one is a product of power series (see `polynomials`), and the
values of a sum of kernels add up. Any other kernel is sampled: the players join in random orders (Strumbelj and
Kononenko 2014).
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.explanation import Method
from svmcore.kernels import Kernel
from svmcore.kernels.jit import as_int, compiled
from svmcore.kernels.program import DEGREE, EXPONENTIAL, FUNCTION, MEASURE, POWER, SCALE, SHIFT, WEIGHT
from svmcore.kernels.simd import exp2, fma, lanes, load, magnitude, splat, store, total
from svmcore.kernels.tiles import apply_kernel
from svmcore.shapley.polynomials import HIGHEST_DEGREE, exponential_series, polynomial_cost, polynomial_values
from svmcore.shapley.quadrature import Rules, most_nodes, rules_for

_ORDERS = 256  # of a sampled game

Draws = Callable[[], Iterator[Floats]]
"""The measures of the reference's rows, some rows at a time."""


class Game(Protocol):
    """Measures have the shape (kinds, rows, players, lanes), and `coefficients` has one for each lane."""

    method: Method
    kinds: list[int]
    summary_size: int
    """How many numbers `summary` holds for each player and vector."""

    def cost(self, players: int) -> float:
        """The most multiply-adds for one row, player and vector."""

    def summary(self, draws: Draws) -> Any:
        """What `values` needs of the reference."""

    def values(self, measures: Floats, summary: Any, coefficients: Floats) -> tuple[Floats, float]:
        """The Shapley values, rows by players, and the worth of the empty coalition."""


def game_for(kernel: Kernel) -> Game:
    program = kernel.program.copy()
    kinds, program[:, MEASURE] = np.unique(program[:, MEASURE], return_inverse=True)
    terms = np.split(program, np.flatnonzero(program[:-1, WEIGHT]) + 1)
    if all(_is_product(term) or _degree(term) for term in terms):
        return ExactGame(kinds.astype(int).tolist(), terms)
    return SampledGame(kinds.astype(int).tolist(), program)


def _is_product(term: Floats) -> bool:
    return bool((term[:, FUNCTION] == EXPONENTIAL).all())


def _degree(term: Floats) -> int:
    """Of a polynomial that has exact values, or else 0."""
    polynomial = len(term) == 1 and term[0, FUNCTION] == POWER and term[0, DEGREE] <= HIGHEST_DEGREE
    return int(term[0, DEGREE]) if polynomial else 0


class ExactGame:
    method: Method = "exact"

    def __init__(self, kinds: list[int], terms: list[Floats]) -> None:
        self.kinds = kinds
        self._terms = [(term, _degree(term)) for term in terms]  # a product has no degree
        self.summary_size = sum(degree + 1 if degree > 1 else 1 for _, degree in self._terms)

    def cost(self, players: int) -> float:
        costs = {0: 40 + 12 * most_nodes(players), 1: 40}
        return sum(costs.get(degree) or polynomial_cost(degree) for _, degree in self._terms)

    def summary(self, draws: Draws) -> list[Floats]:
        sums: list[Any] = [0.0] * len(self._terms)
        count = 0
        for measures in draws():
            sums = [own + parts.sum(axis=0) for own, parts in zip(sums, self._parts(measures), strict=True)]
            count += measures.shape[1]
        return [own / count for own in sums]

    def values(self, measures: Floats, summary: list[Floats], coefficients: Floats) -> tuple[Floats, float]:
        values, base = np.zeros(measures.shape[1:3]), 0.0
        for (term, degree), parts, means in zip(self._terms, self._parts(measures), summary, strict=True):
            weighted = term[-1, WEIGHT] * coefficients
            if degree == 0:
                _integrate(parts, means, weighted, rules_for(len(means)), values)
                base += float((means.prod(axis=0) * weighted).sum())
            elif degree == 1:
                values += np.einsum("rpl,l->rp", parts - means, weighted)
                base += float(((means.sum(axis=0) + term[0, SHIFT]) * weighted).sum())
            else:
                base += polynomial_values(parts, means, term[0, SHIFT], weighted, values)
        return values, base

    def _parts(self, measures: Floats) -> Iterator[Floats]:
        """For each term, every player's factor, summand or power series."""
        for term, degree in self._terms:
            own, scale = measures[int(term[0, MEASURE])], term[0, SCALE]
            if degree > 1:
                yield exponential_series(own, scale, degree)
            else:
                yield own * scale if degree else _factors(measures, term)


class SampledGame:
    """Each order starts from one row of the reference. The steps along it add up, so the values always do."""

    method: Method = "sampled"
    summary_size = 0

    def __init__(self, kinds: list[int], program: Floats) -> None:
        self.kinds, self._program = kinds, program

    def cost(self, players: int) -> float:
        return 30.0 * _ORDERS * len(self._program)

    def summary(self, draws: Draws) -> tuple[Draws, int]:
        return draws, sum(measures.shape[1] for measures in draws())

    def values(self, measures: Floats, summary: tuple[Draws, int], coefficients: Floats) -> tuple[Floats, float]:
        draws, count = summary
        orders, values, base, first = _orders(count, measures.shape[2]), np.zeros(measures.shape[1:3]), 0.0, 0
        for starts in draws():
            base += _walk(self._program, measures, starts, orders[first:], coefficients, values)
            first += starts.shape[1]
        walks = count * orders.shape[1]
        return values / walks, base / walks


@lru_cache(maxsize=4)
def _orders(starts: int, players: int) -> Indices:
    """For each start, orders and their reverses, which between them share every pair's interaction out evenly."""
    shape = starts, max(1, _ORDERS // (2 * starts)), players
    forwards = np.random.default_rng(0).permuted(np.broadcast_to(np.arange(players), shape), axis=2)
    return np.ascontiguousarray(np.concatenate([forwards, forwards[:, :, ::-1]], axis=1))


@compiled
def _factors(measures: Floats, term: Floats) -> Floats:
    out = np.empty(measures.shape[1:])
    for at in range(0, out.size, lanes(out)):
        exponent = splat(out, 0)
        for line in range(len(term)):
            if term[line, SCALE]:  # a distance may be infinite
                exponent = fma(load(measures, as_int(term[line, MEASURE]) * out.size + at), term[line, SCALE], exponent)
        store(out, at, exp2(exponent))
    return out


@compiled
def _integrate(factors: Floats, means: Floats, coefficients: Floats, rules: Rules, out: Floats) -> None:
    """The product without each player is that of those before it, times that of those after it."""
    players, count = means.shape
    size = lanes(means)
    end = players * size
    mean, step, before, sums, reach = np.empty(end), np.empty(end), np.empty(end), np.empty(end), np.empty(size)
    for row in range(len(factors)):
        sums[:] = 0
        for first in range(0, count, size):
            spread = splat(means, 0)
            for player in range(players):
                m = load(means, player * count + first)
                difference = load(factors, (row * players + player) * count + first) - m
                store(mean, player * size, m)
                store(step, player * size, difference)
                spread = spread + magnitude(difference)
            store(reach, 0, spread)
            rule = 0
            for lane in range(size):
                while reach[lane] > rules.reach[rule]:
                    rule += 1
            for node in range(rules.starts[rule], rules.starts[rule + 1]):
                t, product = splat(means, rules.nodes[node]), load(coefficients, first) * rules.weights[node]
                for at in range(0, end, size):
                    store(before, at, product * load(step, at))
                    product = product * fma(load(step, at), t, load(mean, at))
                product = splat(means, 1)
                for at in range(end - size, -1, -size):
                    store(sums, at, fma(load(before, at), product, load(sums, at)))
                    product = product * fma(load(step, at), t, load(mean, at))
        for player in range(players):
            out[row, player] += total(load(sums, player * size))


@compiled
def _walk(
    program: Floats, measures: Floats, starts: Floats, orders: Indices, coefficients: Floats, out: Floats
) -> float:
    """Add each player's step in the score, along each order from each start. Returns the sum of the first scores."""
    kinds, rows, players, count = measures.shape
    tiles, kernel, base = np.empty((kinds, 1, count)), np.empty(count), 0.0
    for row in range(rows):
        for start in range(starts.shape[1]):
            for order in orders[start]:
                tiles[:] = 0
                last = 0.0
                for turn in range(-players, players):
                    # First the start's own measures are summed, and then each player's are exchanged for the row's.
                    player = order[turn]
                    for kind in range(kinds):
                        old = ((kind * starts.shape[1] + start) * players + player) * count
                        new = ((kind * rows + row) * players + player) * count
                        for at in range(0, count, lanes(tiles)):
                            change = load(starts, old + at)
                            if turn >= 0:
                                change = load(measures, new + at) - change
                            store(tiles, kind * count + at, load(tiles, kind * count + at) + change)
                    if turn < -1:
                        continue
                    apply_kernel(program, tiles, as_int(0), count, kernel)
                    sums = splat(tiles, 0)
                    for at in range(0, count, lanes(tiles)):
                        sums = fma(load(kernel, at), load(coefficients, at), sums)
                    score = total(sums)
                    if turn >= 0:
                        out[row, player] += score - last
                    elif row == 0:
                        base += score
                    last = score
    return base
