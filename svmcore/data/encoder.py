"""The fitted encoder: the only step between a user's rows and the vectors that a kernel sees."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from svmcore.arrays import Floats
from svmcore.data import storage
from svmcore.data.categories import Category
from svmcore.data.cells import is_number, listed, shown
from svmcore.data.columnwise import TableEncoder
from svmcore.data.encoded import Encoded
from svmcore.data.layout import Hints
from svmcore.data.learning import Feature, Learner
from svmcore.data.limits import DEFAULT_LIMITS, Limits
from svmcore.data.numeric import Numeric, Sparse
from svmcore.data.objects import NO_ROWS, is_sparse_row, sparse_rows
from svmcore.data.reading import known_names, read_with
from svmcore.data.rows import RowEncoder
from svmcore.data.table import Positions, Table
from svmcore.data.text import Text
from svmcore.errors import InputError

_WIDE = 256
_FEW_CELLS = 24  # up to here, a loop over the cells beats NumPy's cost for each call


@dataclass(frozen=True)
class ColumnInfo:
    """An input column. Its kind is numeric, category, boolean, date, text, or unused."""

    name: str
    kind: str
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str


class Encoder:
    """Features, in the order of their outputs, over `n_inputs` input columns."""

    def __init__(
        self,
        features: Sequence[Feature],
        n_inputs: int,
        names: Sequence[str] | None = None,
        index_base: int | None = None,
        *,
        taken: Sequence[int] = (),
        decimal: str | None = None,
        reasons: Iterable[tuple[int, str]] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.features, self.n_inputs, self.index_base = tuple(features), n_inputs, index_base
        self.taken = tuple(taken)  # where the target and the weights stood in the training data
        self.decimal, self.reasons, self.notes = decimal, tuple(reasons), tuple(notes)
        self.named = names is not None
        self.names: Sequence[str] = Positions(n_inputs) if names is None else tuple(names)
        if names is None and taken:
            self.names = tuple(str(j) for j in range(n_inputs + len(taken)) if j not in taken)
        *offsets, self.n_features = accumulate((feature.width for feature in features), initial=0)
        self.placed = tuple(zip(self.features, offsets, strict=True))
        filled = sum(1 if isinstance(feature, Category) else feature.width for feature in features)
        mostly_zeros = self.n_features > max(_WIDE, 8 * filled)
        self.sparse = mostly_zeros or any(isinstance(feature, (Sparse, Text)) for feature in features)
        first = self.features[0]
        self._matrix = first if isinstance(first, Sparse) else None
        self._plain = first if isinstance(first, Numeric) and len(features) == 1 else None
        self.numeric = self._plain is not None or self._matrix is not None  # whether rows may come as one array
        self._row_shape = (n_inputs,)

    @classmethod
    def fit(
        cls,
        table: Table,
        weight: Floats | None = None,
        *,
        scale: bool = True,
        ignore: Iterable[str | int] = (),
        categorical: Iterable[str | int] = (),
        one_class: bool = False,
    ) -> "Encoder":
        """Kinds are told from all the rows that were read, and everything else from the table's own rows."""
        learner = Learner(table, weight, scale, one_class)
        features = learner.features(ignore, categorical)
        return cls(
            features,
            table.width,
            table.names if table.named else None,
            table.index_base,
            taken=table.taken,
            decimal="," if table.decimal == "," else None,
            reasons=sorted(learner.left_out.items()),
            notes=learner.notes,
        )

    def read(
        self,
        source: Any,
        *,
        header: bool | None = None,
        decimal: str | None = None,
        name: str | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> Table:
        """Read data to score, with the model's names, decimal mark and index base to settle what it leaves open."""
        if isinstance(source, list) and source and is_sparse_row(source[0]):
            return Table(matrix=sparse_rows(source, self.n_inputs, limits))
        return read_with(source, replace(self._hints, header=header, decimal=decimal or self.decimal), name, limits)

    def encode(self, rows: Any) -> Encoded:
        """Encode JSON rows, an array, a sparse matrix, a Table, or whatever else `read` takes."""
        if type(rows) is list:
            if not rows:
                raise InputError(NO_ROWS)
            if isinstance(rows[0], dict):
                if self._matrix is None and not is_sparse_row(rows[0]):
                    return self._by_name.encode(rows)
            elif (array := self._as_array(rows)) is not None:
                return self.encode(array)
            elif self._matrix is None:
                return self._by_position.encode(rows)
        elif (
            type(rows) is np.ndarray and self._plain and rows.shape[1:] == self._row_shape and rows.dtype.kind in "fiu"
        ):
            X, finite = self._plain.apply(rows)
            if finite and len(X):
                return Encoded(X)
        return TableEncoder(self, self.read(rows)).encode()

    def _as_array(self, rows: list[Any]) -> Floats | None:
        """Many rows of nothing but numbers, as an array."""
        if not self.numeric or len(rows) * self.n_inputs <= _FEW_CELLS or set(map(type, rows)) != {list}:
            return None
        if set(map(len, rows)) != {self.n_inputs} or not set(map(type, chain.from_iterable(rows))) <= {float, int}:
            return None
        try:
            return np.fromiter(chain.from_iterable(rows), np.float64).reshape(len(rows), -1)
        except OverflowError:
            return None

    def takes(self) -> str:
        """The end of a message about rows of the wrong length."""
        names = f" ({listed([shown(name) for name in self.names], most=30)})" if self.named else ""
        return f"the model takes {self.n_inputs:,}{names}"

    def decode(self, vectors: Any) -> list[Any]:
        """Encoded vectors as JSON rows in the user's units. A column that is left out has None, or no name."""
        if self._matrix is not None:
            return [self._sparse_row(self._matrix, vectors[[i]]) for i in range(vectors.shape[0])]
        rows = []
        for i in range(vectors.shape[0]):
            vector = vectors[i] if isinstance(vectors, np.ndarray) else vectors[[i]].toarray()[0]
            cells: dict[int, object] = {}
            for feature, offset in self.placed:
                outputs = vector[offset : offset + feature.width]
                if isinstance(feature, Numeric):
                    cells.update(zip(feature.columns.tolist(), feature.read(outputs), strict=True))
                elif not isinstance(feature, Sparse):
                    cells[feature.column] = feature.read(outputs)
            rows.append(self._row(cells))
        return rows

    def example(self) -> Any:
        """A JSON row that scores with no warning: the means and the commonest levels, and so no training row."""
        if self._matrix is not None:
            return {"indices": [0], "values": [1.0]}
        cells: dict[int, object] = {}
        for feature in self.features:
            if isinstance(feature, Numeric):
                means = (float(f"{fill:.4g}") if abs(fill) < 1e4 else round(fill, 0) for fill in feature.fill.tolist())
                cells.update(zip(feature.columns.tolist(), means, strict=True))
            elif not isinstance(feature, Sparse):
                cells[feature.column] = feature.example()
        return self._row(cells)

    def _row(self, cells: Mapping[int, object]) -> Any:
        if self.named:
            return {self.names[j]: cells[j] for j in sorted(cells)}
        return [cells.get(j) for j in range(self.n_inputs)]

    @staticmethod
    def _sparse_row(feature: Sparse, vector: Any) -> dict[str, Any]:
        vector = sparse.csr_matrix(vector)[:, : feature.size]
        values = vector.data * feature.divisors(vector.indices) if len(feature.scaled) else vector.data
        return {"indices": vector.indices.tolist(), "values": values.tolist()}

    @cached_property
    def used(self) -> Sequence[int]:
        """The input columns that some feature reads."""
        if self._matrix is not None:
            return range(self.n_inputs)
        return sorted(set(chain.from_iterable(map(storage.inputs_of, self.features))))

    @cached_property
    def name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        return tuple(LeftOut(self.names[j], reason) for j, reason in self.reasons)

    @cached_property
    def schema(self) -> tuple[ColumnInfo, ...]:
        """The input columns, in the order of a positional row. A model of sparse rows lists none."""
        if self._matrix is not None:
            return ()
        readers = {j: feature for feature in self.features for j in storage.inputs_of(feature)}
        infos = []
        for j, name in enumerate(self.names):
            feature = readers.get(j)
            if isinstance(feature, Category):
                infos.append(ColumnInfo(name, "boolean" if feature.is_boolean else "category", feature.levels))
            else:
                infos.append(ColumnInfo(name, "unused" if feature is None else feature.kind))
        return tuple(infos)

    def feature_names(self) -> list[str]:
        names: list[str] = []
        for feature in self.features:
            if isinstance(feature, (Numeric, Sparse)):
                names += [self.names[j] for j in storage.inputs_of(feature)]
            else:
                names += [f"{self.names[feature.column]}={name}" for name in feature.output_names()]
        return names + ["(other)"] * (self.n_features - len(names))

    def describe(self) -> dict[str, Any]:
        """All that it takes to encode a row elsewhere, as JSON: docs/files.md gives each feature's formula."""
        features = [{**storage.fields_of(feature), "offset": offset} for feature, offset in self.placed]
        plain: dict[str, Any] = msgspec.to_builtins(
            {"n_inputs": self.n_inputs, "names": self.names if self.named else None, "features": features},
            enc_hook=lambda array: array.tolist(),
        )
        return plain

    @cached_property
    def nbytes(self) -> int:
        """Roughly the memory that it holds once it has encoded rows."""
        texts = sum(len(getattr(feature, "levels", ())) for feature in self.features)
        outputs = len(self._matrix.scaled) if self._matrix is not None else self.n_features
        return 250 * (texts + outputs) + 1000

    def to_parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """JSON metadata and named arrays."""
        features, arrays = storage.split(self.features)
        names = tuple(self.names) if self.named else None
        stored = storage.Stored(
            features, self.n_inputs, names, self.index_base, self.taken, self.decimal, self.reasons, self.notes
        )
        return msgspec.json.decode(msgspec.json.encode(stored)), arrays

    @classmethod
    def from_parts(cls, meta: Any, arrays: Mapping[str, Any]) -> "Encoder":
        """The inverse of `to_parts`. Raises ModelFileError unless the parts fit together in every respect."""
        stored, features = storage.join(meta, arrays)
        return cls(
            features,
            stored.n_inputs,
            stored.names,
            stored.index_base,
            taken=stored.taken,
            decimal=stored.decimal,
            reasons=stored.reasons,
            notes=stored.notes,
        )

    @cached_property
    def _hints(self) -> Hints:
        # Levels tell a first row from a header where the model has no names to go by.
        levels = (feature.levels for feature in self.features if isinstance(feature, Category) and not self.named)
        return Hints(
            names=known_names(self.names if self.named else ()),
            needed=known_names((self.names[j] for j in self.used) if self.named else ()),
            usually_named=self.named,
            index_base=self.index_base,
            width=self.n_inputs,
            levels=frozenset(level for level in chain.from_iterable(levels) if not is_number(level)),
        )

    @cached_property
    def _by_name(self) -> RowEncoder:
        return RowEncoder(self, by_name=True)

    @cached_property
    def _by_position(self) -> RowEncoder:
        return RowEncoder(self, by_name=False)
