"""One score of a machine, as the blocks of vectors that make it up, and the Shapley values of that score."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmcore.arrays import Floats, Indices, Matrix, as_dense, is_dense
from svmcore.kernels.matrices import padded
from svmcore.prediction import Machine
from svmcore.prediction.multiclass import pairs_by_class
from svmcore.shapley.games import Game
from svmcore.shapley.measures import Block, between

MOST_LANES = 1024
_BLOCK_VALUES, _CHUNK_VALUES = 1 << 13, 1 << 15  # so that a chunk of rows has its measures in the L2 cache
_ENTRY_VALUES = 1 << 18  # of a sparse row's entries times the vectors that they are set against at once
_PAIRS_KEPT = 64  # of a linear kernel, whose pairs may be very many and are each quick to lay out again
_PART_BYTES = 2000  # its Python objects


class _Part(NamedTuple):
    block: Block
    summary: Any
    coefficients: Floats


@dataclass(frozen=True)
class Score:
    game: Game
    parts: list[_Part]
    intercept: float
    players: int

    def by_column(self, X: Matrix) -> tuple[Floats, float]:
        """Each player's value for each row, and the base that they add to."""
        values, base = np.zeros((X.shape[0], self.players)), self.intercept
        for block, summary, coefficients in self.parts:
            at, share = 0, 0.0
            for measures in _in_chunks(block, X):
                found, share = self.game.values(measures, summary, coefficients)
                values[at : at + len(found)] += found
                at += len(found)
            base += share
        return values, base

    def by_entry(self, row: Matrix, entries: Indices) -> tuple[Floats, float]:
        """The values of some of a sparse row's entries, each against zero, and the score with all of those at zero."""
        outputs, x = row.indices[entries], np.append(row.data[entries], 0.0)[:, None]
        without = row.copy()
        without.data[entries] = 0
        values, base, kinds = np.zeros(len(x)), self.intercept, self.game.kinds
        step = padded(1 + _ENTRY_VALUES // len(x), np.float64)
        for block, _, coefficients in self.parts:
            # The rest of the row is one more player, which is the same on both sides.
            rest = block.measures(without).sum(axis=2)
            for start in range(0, block.lanes, step):
                own = slice(start, min(block.lanes, start + step))
                z = block.at(np.append(outputs, -1), own.start, own.stop)
                present, absent = (np.array([between(kind, side, z) for kind in kinds])[:, None] for side in (x, 0.0))
                present[:, :, -1] = absent[:, :, -1] = rest[..., own] - absent.sum(axis=2)
                found, share = self.game.values(present, self.game.summary(partial(iter, [absent])), coefficients[own])
                values, base = values + found[0], base + share
        return values[:-1], base


class Scores:
    """A machine's scores. It lays each class's vectors out when they are first needed, and keeps them.

    `owners` gives each output's player. With no `reference`, scores are explained only by entry.
    """

    def __init__(self, machine: Machine, game: Game, owners: Indices, reference: Matrix | None, sparse: bool) -> None:
        self._machine, self._game, self._owners, self._sparse = machine, game, owners, sparse
        self._reference = None if reference is None else in_form(reference, sparse)
        self._players = int(owners.max(initial=0)) + 1
        self._groups: dict[int, list[_Part]] = {}

    def only(self) -> Score:
        """That of a machine with one score."""
        return Score(self._game, self._parts(0, 0, 1.0), float(self._machine.intercept[0]), self._players)

    def between(self, favoured: int, other: int) -> Score:
        """That of a pair of classes, positive for `favoured`."""
        machine, sign = self._machine, 1.0 if favoured < other else -1.0
        first, second = sorted((favoured, other))
        pair = int(pairs_by_class(machine.n_classes)[first, second - 1])
        if machine.coef is None:
            parts = self._parts(first, second - 1, sign) + self._parts(second, first, sign)
        else:
            parts = self._parts(pair, 0, sign)
        return Score(self._game, parts, sign * float(machine.intercept[pair]), self._players)

    def _parts(self, group: int, line: int, sign: float) -> list[_Part]:
        if (parts := self._groups.get(group)) is None:
            parts = list(self._laid_out(group))
            if len(self._groups) < _groups_kept(self._machine):
                self._groups[group] = parts
        return [_Part(block, summary, sign * table[line]) for block, summary, table in parts]

    def _laid_out(self, group: int) -> Iterator[_Part]:
        """A group is a class's vectors, or all of them where there is one score; or a linear kernel's w of a pair."""
        machine, reference = self._machine, self._reference
        if machine.coef is not None:
            vectors, table = machine.coef[group : group + 1], np.ones((1, 1))
        else:
            ends = np.cumsum([0, *machine.n_support]) if machine.n_classes > 2 else [0, len(machine.support)]
            own = slice(ends[group], ends[group + 1])
            vectors, table = machine.vectors[own], machine.dual_coef[:, own]
        step = padded(min(MOST_LANES, 1 + _BLOCK_VALUES // self._players), np.float64)
        for at in range(0, vectors.shape[0], step):
            block = Block(in_form(vectors[at : at + step], self._sparse), self._owners, self._game.kinds)
            summary = None if reference is None else self._game.summary(partial(_in_chunks, block, reference))
            lines = table[:, at : at + step]
            yield _Part(block, summary, np.pad(lines, ((0, 0), (0, block.lanes - lines.shape[1]))))


def kept_bytes(machine: Machine, game: Game, players: int, as_sparse: bool) -> int:
    """About the most that a machine's `Scores` come to hold."""
    groups, linear = _groups_kept(machine), machine.coef is not None
    vectors = machine.vectors if machine.coef is None else machine.coef[:groups]
    count = vectors.shape[0] + groups * padded(1, np.float64)
    by_vector = players * game.summary_size + (1 if linear else len(machine.dual_coef))
    by_vector += players * len(game.kinds) if as_sparse else machine.n_features
    return int(8 * count * by_vector + 24 * vectors.size * as_sparse + groups * _PART_BYTES)


def _groups_kept(machine: Machine) -> int:
    if machine.n_classes <= 2:
        return 1
    return machine.n_classes if machine.coef is None else min(len(machine.intercept), _PAIRS_KEPT)


def in_form(X: Matrix, as_sparse: bool) -> Matrix:
    return sparse.csr_matrix(X) if as_sparse and is_dense(X) else X if as_sparse else as_dense(X)


def _in_chunks(block: Block, X: Matrix) -> Iterator[Floats]:
    count, step = X.shape[0], max(1, _CHUNK_VALUES // block.size)
    for at in range(0, count, step):
        yield block.measures(X, at, min(count, at + step))
