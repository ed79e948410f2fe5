"""A model's explanations: who the players are, which score each row asks about, and against what."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix
from svmcore.errors import InputError, LimitError
from svmcore.explanation import Explanation, ReferenceName, Words, sparse_rows
from svmcore.kernels.matrices import in_tasks, padded
from svmcore.prediction import Machine
from svmcore.preprocessing import Encoded, Encoder, Text
from svmcore.report import Label
from svmcore.shapley.games import game_for
from svmcore.shapley.reference import MOST_ROWS, Reference, is_wide, quantile_rows
from svmcore.shapley.scores import MOST_LANES, Score, Scores, in_form, kept_bytes

WORDS_SHOWN = 10
MOST_WORDS = 200  # of one text that are players: its heaviest
MOST_VALUES = 10_000  # of one wide sparse row

_FEWEST_VECTORS = 30  # the mean of fewer says too much about each
_CALL_COST = 5e6  # a row's own pass through Python, in multiply-adds


class Explainer:
    def __init__(self, encoder: Encoder, machine: Machine, reference: Reference | None) -> None:
        assert machine.kernel is not None
        self._encoder, self._machine, self._stored = encoder, machine, reference
        self._game, self._wide = game_for(machine.kernel), is_wide(encoder)
        owners = np.empty(0, np.intp) if self._wide else encoder.owners
        self._columns, self._owners = np.unique(owners, return_inverse=True)
        self._texts = [(feature, offset) for feature, offset in encoder.placed if isinstance(feature, Text)]
        # The most vectors that take part in one score.
        self._vectors = padded(1 if machine.coef is not None else int(np.sort(machine.n_support)[-2:].sum()), float)

    @cached_property
    def names(self) -> list[str] | None:
        """The input columns. An imported LIBSVM model has one more, for the values past its last."""
        if self._wide:
            return None
        return [*self._encoder.names, *["(other)"] * int(self._columns[-1] >= self._encoder.n_inputs)]

    @cached_property
    def width(self) -> int:
        """How many values one row's explanation holds, apart from one for each entry of a wide sparse row."""
        return len(self.names or ()) + 2 * WORDS_SHOWN * len(self._texts) + 3

    @cached_property
    def cost(self) -> float:
        """About the most multiply-adds that one row takes, apart from `entry_cost`."""
        players, texts = len(self._columns), len(self._texts)
        by_vector = players * self._game.cost(players) + texts * MOST_WORDS * self._game.cost(MOST_WORDS)
        calls = (texts + self._wide) * (1 + self._vectors // MOST_LANES)
        return 8 * self._machine.cost + self._vectors * by_vector + calls * _CALL_COST

    @cached_property
    def entry_cost(self) -> float:
        """The same for each entry of a wide sparse row."""
        return self._vectors * self._game.cost(MOST_WORDS) * self._wide

    @cached_property
    def layout_cost(self) -> float:
        """The same for laying all the vectors out, which the first rows pay for."""
        if self._wide:
            return 100 * self._machine.cost
        # Sparse vectors are cheap to score, but every player of every vector meets each row of the reference.
        summaries = 20.0 * MOST_ROWS * self._vectors * len(self._columns) * self._game.summary_size
        return max(1000 * self._machine.cost, summaries)

    @property
    def nbytes(self) -> int:
        """The memory that it takes once it has explained rows of every class."""
        encoder, machine = self._encoder, self._machine
        by_row = machine.vectors.size / max(1, len(machine.support)) if encoder.sparse else machine.n_features
        reference = 0 if self._wide else int(12 * MOST_ROWS * by_row)
        return reference + kept_bytes(machine, self._game, max(1, len(self._columns)), encoder.sparse)

    @cached_property
    def _reference(self) -> tuple[ReferenceName, Matrix | None]:
        encoder, machine = self._encoder, self._machine
        if self._wide:
            return "empty row", None
        if self._stored is not None:
            return "training rows", self._stored.rows
        if len(machine.support) >= _FEWEST_VECTORS:
            return "support vectors", quantile_rows(encoder, machine.vectors)
        return "example row", encoder.encode([encoder.example()]).X

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self._machine, self._game, self._owners, self._reference[1], self._encoder.sparse)

    @np.errstate(over="ignore", invalid="ignore")
    def explain(self, encoded: Encoded, pairs: Indices | None, classes: list[Label] | None) -> Explanation:
        """`pairs` has two class codes for each row, the favoured one first. It is None where there is one score."""
        X = in_form(encoded.X, self._encoder.sparse)
        count = X.shape[0]
        if self._wide and (most := np.diff(X.indptr).max()) > MOST_VALUES:
            raise LimitError(f"a row has {most:,} values, and at most {MOST_VALUES:,} can be explained: leave it out")
        values: Any = [None] * count if self._wide else np.zeros((count, len(self.names or ())))
        base, words = np.empty(count), list[Words]([{}] * count)

        @np.errstate(over="ignore", invalid="ignore")
        def work(score: Score, rows: Indices, part: slice) -> None:
            rows = rows[part]
            if not self._wide:
                values[rows[:, None], self._columns], base[rows] = score.by_column(X[rows])
            for number in rows.tolist() if self._wide or self._texts else ():
                row = X[number]
                if self._wide:
                    found, base[number] = score.by_entry(row, np.arange(row.nnz))
                    values[number] = row.indices, found
                else:
                    words[number] = self._words(score, row)

        for score, rows in self._asked(pairs, count):
            in_tasks(partial(work, score, rows), len(rows), self.cost + self.entry_cost * X.size / count, None)
        contributions = sparse_rows(values, X.shape[1]) if self._wide else values
        for row in np.flatnonzero(~np.isfinite(base + np.asarray(contributions.sum(axis=1)).ravel()))[:1]:
            raise InputError(f"row {row}: its score overflows float64, check it for huge values")
        compared: Any = None if pairs is None or not classes else [(classes[a], classes[b]) for a, b in pairs.tolist()]
        for row in encoded.empty:
            if compared:
                compared[row], base[row] = None, np.nan
            if not self._wide:
                contributions[row] = np.nan
        # An empty row's is found along with each row's entries, so it may differ in its last digits.
        start: float | Floats = base if compared else self._empty_score if self._wide else float(base[0])
        method, reference = self._game.method, self._reference[0]
        return Explanation(
            self.names, start, contributions, method, reference, compared, words if self._texts else None
        )

    @cached_property
    def _empty_score(self) -> float:
        return float(self._machine.decision(sparse_rows([([], [])], self._machine.n_features))[0])

    def _asked(self, pairs: Indices | None, count: int) -> Iterator[tuple[Score, Indices]]:
        """Each score that some rows ask about, and those rows."""
        if pairs is None:
            yield self._scores.only(), np.arange(count)
            return
        keys = pairs[:, 0] * self._machine.n_classes + pairs[:, 1]
        order = np.argsort(keys, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            yield self._scores.between(*pairs[rows[0]].tolist()), rows

    def _words(self, score: Score, row: Matrix) -> Words:
        """Only the row's own words are players, so no other word of the vocabulary can appear."""
        found = {}
        for text, offset in self._texts:
            entries = np.flatnonzero((offset <= row.indices) & (row.indices < offset + text.width))
            entries = entries[np.argsort(-row.data[entries], kind="stable")[:MOST_WORDS]]
            values, slots = score.by_entry(row, entries)[0], row.indices[entries] - offset
            largest = np.argsort(-np.abs(values), kind="stable")[:WORDS_SHOWN]
            found[self._encoder.names[text.column]] = {text.vocabulary[slots[at]]: float(values[at]) for at in largest}
        return found
