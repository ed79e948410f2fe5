"""The fitted encoder: a schema, and the features that turn its columns into the vectors that a kernel sees."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from svmcore import resources
from svmcore.arrays import Floats, Indices, Matrix, as_dense, is_dense, plain
from svmcore.data import DEFAULT_LIMITS, Limits, ReadOptions, Table
from svmcore.data.cells import BadCell
from svmcore.data.numerals import is_number
from svmcore.dialect import DETECT
from svmcore.errors import InputError, LimitError
from svmcore.preprocessing import storage
from svmcore.preprocessing.categories import Category
from svmcore.preprocessing.feature import Feature
from svmcore.preprocessing.findings import Encoded, Findings, Flags
from svmcore.preprocessing.fitting import FeatureFitter
from svmcore.preprocessing.geometry import Geometry
from svmcore.preprocessing.inputs import Inputs
from svmcore.preprocessing.lenient import LenientInputs
from svmcore.preprocessing.numeric import Numeric, standardise
from svmcore.preprocessing.rows import RowEncoder
from svmcore.preprocessing.sparse import Sparse
from svmcore.preprocessing.text import Text
from svmcore.readers import Expected, read_batches, read_table
from svmcore.readers.objects import is_lone_text, is_sparse_row
from svmcore.readers.request import NO_ROWS, known_names
from svmcore.schema import Schema, infer

_WIDE = 256
_FEW_CELLS = 24  # up to here, a loop over the cells beats NumPy's cost for each call
_BATCH_VALUES = 1 << 22
_MOST_WORDS = 200


@dataclass(frozen=True)
class ColumnInfo:
    """An input column. Its kind is its field's; or boolean, or unused where no feature reads it."""

    name: str
    kind: str
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str


class Encoder:
    """Features in the order of their outputs, then any geometry. `encoding` is the training file's, if a code page."""

    def __init__(
        self,
        schema: Schema,
        features: Sequence[Feature],
        reasons: Iterable[tuple[int, str]] = (),
        encoding: str | None = None,
        geometry: Geometry | None = None,
    ) -> None:
        self.geometry = geometry
        self.schema, self.features, self.reasons, self.encoding = schema, tuple(features), tuple(reasons), encoding
        self.n_inputs, self.names, self.named = schema.width, schema.names, schema.named
        *offsets, self.n_features = accumulate((feature.width for feature in features), initial=0)
        self.placed = tuple(zip(self.features, offsets, strict=True))
        filled = sum(1 if isinstance(feature, Category) else feature.width for feature in features)
        mostly_zeros = self.n_features > max(_WIDE, 8 * filled)
        self.sparse = mostly_zeros or any(isinstance(feature, (Sparse, Text)) for feature in features)
        self._is_matrix = isinstance(self.features[0], Sparse)
        self._is_plain = isinstance(self.features[0], Numeric) and len(features) == 1
        # Whether rows may come as one array.
        self.numeric = all(feature.kind in ("numeric", "sparse", "empty") for feature in features)
        self._row_shape = (schema.width,)

    @classmethod
    def fit(
        cls,
        table: Table,
        weight: Floats | None = None,
        schema: Schema | None = None,
        *,
        scale: bool = True,
        one_class: bool = False,
    ) -> "Encoder":
        """Kinds are told from all the rows that were read, and everything else from the table's own rows."""
        schema = schema or infer(table, one_class=one_class)
        fitter = FeatureFitter(table, schema, weight, scale, one_class)
        features, encoding = fitter.features(), table.dialect.encoding or "utf"
        return cls(schema, features, sorted(fitter.left_out.items()), None if encoding.startswith("utf") else encoding)

    def with_geometry(self, geometry: Geometry | None) -> "Encoder":
        return Encoder(self.schema, self.features, self.reasons, self.encoding, geometry)

    def read(
        self,
        source: Any,
        options: ReadOptions = DETECT,
        *,
        name: str | None = None,
        limits: Limits = DEFAULT_LIMITS,
        lenient: bool = False,
    ) -> Iterator[Table]:
        """Data to score, in batches whose encoded rows are small. The model settles what the data leaves open.

        With `lenient`, a bad row is no error, here or in `encode`: it counts as empty, and its table has the reason.
        """
        step = _BATCH_VALUES if self.sparse else max(1, _BATCH_VALUES // self.n_features)
        for table in read_batches(source, options, name=name, limits=limits, expect=self.expected, lenient=lenient):
            if len(table) <= step:
                yield table
            else:
                yield from (table.take(slice(start, start + step)) for start in range(0, len(table), step))

    def encode(self, rows: Any, findings: Findings | None = None) -> Encoded:
        """Encode a list of rows, an array, a Table, or all of whatever else `read` takes.

        With the same `findings` for each batch of a file, the warnings of the last cover them all.
        """
        found = self._encode(rows, findings)
        if self.geometry is None:
            return found
        return Encoded(self.geometry.apply(found.X), found.warnings, found.empty, found.flags, found.X)

    def _encode(self, rows: Any, findings: Findings | None = None) -> Encoded:
        if type(rows) is list or type(rows) is tuple:
            if not rows:
                raise InputError(NO_ROWS)
            if type(rows[0]) is not dict and (array := self._as_array(rows)) is not None:
                return self._encode(array)
            try:
                if (encoder := self._row_encoder(rows[0])) is not None:
                    return encoder.encode(rows)
            except BadCell:
                pass
        elif type(rows) is np.ndarray and self._is_plain and rows.shape[1:] == self._row_shape:
            X = np.empty((len(rows), self.n_features))
            if rows.dtype.kind in "fiu" and len(X) and standardise(plain(rows), *self._figures, X):
                return Encoded(X)
        return self._encode_table(read_table(rows, expect=self.expected), findings or Findings())

    def transform(self, table: Table) -> Matrix:
        """The vectors of some rows of the table that the schema was inferred from."""
        X, _ = self.unmapped(table)
        return X if self.geometry is None else self.geometry.apply(X)

    def unmapped(self, table: Table) -> tuple[Matrix, Flags]:
        """As `transform`, with no geometry applied, and with what was amiss in the rows."""
        inputs = Inputs(self.schema, table, (), own=True)
        return self._vectors(inputs), inputs.flags

    def _encode_table(self, table: Table, findings: Findings) -> Encoded:
        if table.sparse and not self.numeric:
            raise InputError(f"sparse rows hold only numbers, but {self.schema.takes()}: send lists or named rows")
        inputs = (Inputs if table.rejected is None else LenientInputs)(self.schema, table, self.used)
        first, base = self.features[0], table.dialect.index_base
        findings.note(*table.notes)
        if base is not None and table.width > self.n_inputs and not (isinstance(first, Sparse) and first.spill):
            past = np.flatnonzero(table.pick(table.matrix)[:, self.n_inputs :].getnnz(axis=1))
            if len(past):
                text = f": indices past the model's last, {self.n_inputs - 1 + base}, were ignored"
                findings.add((-1, 0), inputs.places(past), text)
        X = self._vectors(inputs)
        rejected = np.flatnonzero([row in table.rejected for row in table.rows.tolist()]) if table.rejected else ()
        return findings.encoded(X, inputs.flags, self.names, len(self.used), inputs.places, rejected)

    def _vectors(self, inputs: Inputs) -> Matrix:
        rows, width = len(inputs), self.n_features
        if not self.sparse and rows * width > 1 << 24 and 8 * rows * width > resources.memory_bytes() / 2:
            raise LimitError(
                f"{rows:,} rows of {width:,} features would fill over half the memory: use fewer at a time"
            )
        if self._is_plain or self._is_matrix:
            return self.features[0].transform(inputs)
        if self.sparse:
            return sparse.hstack([sparse.csr_matrix(feature.transform(inputs)) for feature in self.features], "csr")
        X = np.zeros((rows, width))
        for feature, offset in self.placed:
            block = feature.transform(inputs)
            if is_dense(block):
                X[:, offset : offset + feature.width] = block
            else:
                starts = np.arange(offset, rows * width, width)
                X.ravel()[np.repeat(starts, np.diff(block.indptr)) + block.indices] = block.data
        return X

    def _row_encoder(self, first: Any) -> RowEncoder | None:
        if self._is_matrix:
            return None
        if type(first) is dict or (type(first) is not list and isinstance(first, Mapping)):
            return None if is_sparse_row(first) else self._by_name
        return None if is_lone_text(first) else self._by_position

    def _as_array(self, rows: Sequence[Any]) -> Floats | None:
        """Many rows of nothing but numbers, as an array."""
        if not self.numeric or len(rows) * self.n_inputs <= _FEW_CELLS or set(map(type, rows)) != {list}:
            return None
        if set(map(len, rows)) == {self.n_inputs} and set(map(type, chain.from_iterable(rows))) <= {float, int}:
            with suppress(OverflowError):
                return np.fromiter(chain.from_iterable(rows), np.float64).reshape(len(rows), -1)
        return None

    def decode(self, vectors: Matrix) -> list[Any]:
        """Encoded vectors as JSON rows in the user's units. A column that is left out has None, or no name."""
        if self._is_matrix:
            return [self._row(self.features[0].decode(vectors[[i]], self.schema)) for i in range(vectors.shape[0])]
        rows, vectors = [], vectors if self.geometry is None else self.geometry.inverse.apply(vectors)
        for i in range(vectors.shape[0]):
            vector, cells = as_dense(vectors[[i]])[0], {}
            for feature, offset in self.placed:
                cells.update(feature.decode(vector[offset : offset + feature.width], self.schema))
            rows.append(self._row(cells))
        return rows

    def example(self) -> Any:
        """A JSON row that scores with no warning: the means and the commonest levels, and so no training row."""
        examples = (feature.example(self.schema) for feature in self.features)
        return self._row({j: cell for example in examples for j, cell in example.items()})

    def _row(self, cells: Mapping[int, object]) -> Any:
        if self._is_matrix:
            return {"indices": list(cells), "values": list(cells.values())}
        if self.named:
            return {self.names[j]: cells.get(j) for j in self.used}
        return [cells.get(j) for j in range(self.n_inputs)]

    @cached_property
    def used(self) -> Sequence[int]:
        """The input columns that some feature reads."""
        if self._is_matrix:
            return range(self.n_inputs)
        return sorted({j for feature in self.features for j in feature.inputs})

    @property
    def owners(self) -> Indices:
        """For each output, the input column that it comes from."""
        if self._is_matrix:
            return np.arange(self.n_features)
        owners = [one.inputs if isinstance(one, Numeric) else [one.inputs[0]] * one.width for one in self.features]
        return np.fromiter(chain.from_iterable(owners), np.intp)

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        return tuple(LeftOut(self.names[j], reason) for j, reason in self.reasons)

    @cached_property
    def columns(self) -> tuple[ColumnInfo, ...]:
        """The input columns, in the order of a positional row. A model of sparse rows lists none."""
        if self._is_matrix:
            return ()
        kinds = dict.fromkeys(range(self.n_inputs), "unused") | {j: self.schema[j].kind for j in self.used}
        categories = {one.column: one for one in self.features if isinstance(one, Category)}
        kinds |= {j: "boolean" for j, one in categories.items() if one.is_boolean}
        return tuple(
            ColumnInfo(self.names[j], kind, categories[j].levels if j in categories else ())
            for j, kind in kinds.items()
        )

    def feature_names(self) -> list[str]:
        return [name for feature in self.features for name in feature.output_names(self.schema)]

    def describe(self) -> dict[str, Any]:
        """All that it takes to encode a row elsewhere, as JSON: docs/files.md gives each feature's formula."""
        features = [{**storage.fields_of(feature), "offset": offset} for feature, offset in self.placed]
        described: dict[str, Any] = {"n_inputs": self.n_inputs, "names": self.schema.header, "features": features}
        described["fields"] = {str(j): own.describe() for j, own in self.schema.fields.items()}
        described["geometry"] = self.geometry and self.geometry.describe()
        as_json: dict[str, Any] = msgspec.to_builtins(described, enc_hook=lambda array: array.tolist())
        return as_json

    @cached_property
    def nbytes(self) -> int:
        """Roughly the memory that it holds once it has encoded rows."""
        texts = sum(len(getattr(feature, "levels", ())) for feature in self.features)
        first, learnt = self.features[0], self.geometry.nbytes if self.geometry else 0
        return 250 * (texts + (len(first.scaled) if isinstance(first, Sparse) else self.n_features)) + learnt + 1000

    def to_parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """JSON metadata and named arrays."""
        return storage.split(self.schema, self.features, self.reasons, self.encoding, self.geometry)

    @classmethod
    def from_parts(cls, meta: Any, arrays: Mapping[str, Any]) -> "Encoder":
        """The inverse of `to_parts`. Raises ModelFileError unless the parts fit together in every respect."""
        return cls(*storage.join(meta, arrays))

    @cached_property
    def expected(self) -> Expected:
        # Levels tell a first row from a header where the model has no names to go by.
        levels = (feature.levels for feature in self.features if isinstance(feature, Category) and not self.named)
        spelt = [self.schema.header or (), [own.unit for own in self.schema.fields.values()]]
        spelt += [getattr(feature, name, ()) for name in ("levels", "vocabulary") for feature in self.features]
        taken = self.schema.taken
        return Expected(
            names=known_names(self.schema.header or ()),
            needed=known_names((self.names[j] for j in self.used) if self.named else ()),
            levels=frozenset(level for level in chain.from_iterable(levels) if not is_number(level)),
            header=self.named,
            width=self.n_inputs,
            ambiguous_width=self.n_inputs + len(taken) if taken and min(taken) < self.n_inputs else None,
            words=tuple(islice((word for word in chain(*spelt) if not word.isascii()), _MOST_WORDS)),
            index_base=self.schema.index_base,
            encoding=self.encoding,
        )

    @cached_property
    def _figures(self) -> tuple[Any, Floats]:
        numeric = self.features[0]
        assert isinstance(numeric, Numeric)
        return plain(numeric.columns, np.int64), plain([numeric.center, numeric.scale, *numeric.ordinary(self.schema)])

    @cached_property
    def _by_name(self) -> RowEncoder:
        return RowEncoder(self.schema, self.placed, self.sparse, by_name=True)

    @cached_property
    def _by_position(self) -> RowEncoder:
        return RowEncoder(self.schema, self.placed, self.sparse, by_name=False)
