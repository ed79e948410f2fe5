"""Why some rows got their scores. The client reads this too, so nothing here may load Numba."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from svmcore.arrays import Floats, Matrix, is_dense
from svmcore.report import Label

Method = Literal["exact", "sampled"]
ReferenceName = Literal["training rows", "support vectors", "example row", "empty row"]
Words = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Explanation:
    """Shapley values: `base` plus the sum of a row's `contributions` is its score. A row with no value has NaN."""

    columns: list[str] | None
    """None for a wide sparse model, whose `contributions` are a CSR matrix with the rows' own indices."""
    base: float | Floats
    """The mean score of the `reference`. With more than two classes, one for each row."""
    contributions: Matrix
    method: Method
    reference: ReferenceName
    compared: list[tuple[Label, Label] | None] | None = None
    """With more than two classes, each row's predicted class and the runner-up: the score is the first's lead."""
    words: list[Words] | None = None
    """For each row and text column, the words of the row's own text that moved its score most."""

    @property
    def texts(self) -> list[str]:
        """The text columns."""
        return list(self.words[0]) if self.words else []

    @classmethod
    def joined(cls, parts: Sequence["Explanation"]) -> "Explanation":
        first, matrices = parts[0], [part.contributions for part in parts]
        if len(parts) == 1:
            return first

        def by_row(name: str) -> Any:
            return getattr(first, name) and [row for part in parts for row in getattr(part, name)]

        if is_dense(first.contributions):
            contributions = np.concatenate(matrices)
        else:
            from scipy import sparse

            contributions = sparse.vstack(matrices, "csr")
        base = np.concatenate([part.base for part in parts]) if first.compared else first.base
        return replace(
            first, base=base, contributions=contributions, compared=by_row("compared"), words=by_row("words")
        )

    def to_json(self, empty: Sequence[int] = ()) -> dict[str, Any]:
        """The fields of an HTTP answer. The rows in `empty` had no value, and are null."""
        matrix = self.contributions
        if is_dense(matrix):
            rows = matrix.tolist()
        else:
            indices, values = matrix.indices.tolist(), matrix.data.tolist()
            rows = [{"indices": indices[a:b], "values": values[a:b]} for a, b in pairwise(matrix.indptr.tolist())]
        for row in empty:
            rows[row] = None
        fields = vars(self) | {"base": np.asarray(self.base).tolist(), "contributions": rows}
        fields["width"] = None if self.columns else matrix.shape[1]
        return {name: value for name, value in fields.items() if value is not None or name == "columns"}

    @classmethod
    def from_json(cls, answer: Mapping[str, Any]) -> "Explanation":
        columns, rows, base = answer["columns"], answer["contributions"], answer["base"]
        if columns is None:
            contributions = sparse_rows(
                [(row["indices"], row["values"]) if row else ([], []) for row in rows], answer["width"]
            )
        else:
            contributions = np.array([[None] * len(columns) if row is None else row for row in rows], np.float64)
        compared = [pair and tuple(pair) for pair in answer.get("compared", ())] or None
        base = np.array(base, np.float64) if compared else base
        return cls(columns, base, contributions, answer["method"], answer["reference"], compared, answer.get("words"))


def sparse_rows(rows: Sequence[tuple[Any, Any]], width: int) -> Matrix:
    """CSR from each row's indices and values."""
    from scipy import sparse

    indices, values = (np.concatenate(part) for part in zip(*rows, strict=True))
    ends = np.cumsum([0, *(len(own) for own, _ in rows)])
    return sparse.csr_matrix((values, indices.astype(np.int64), ends), (len(rows), width))
