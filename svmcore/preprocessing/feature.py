"""What every kind of feature does."""

from collections.abc import MutableMapping, Sequence
from typing import Any, ClassVar, Protocol

from svmcore.arrays import Floats, Matrix
from svmcore.preprocessing.findings import State
from svmcore.preprocessing.inputs import Inputs
from svmcore.schema import Field, Schema

# For anomaly detection, the output of what training never saw: so far out that no support vector is near.
NEVER_SEEN = 1000.0


class Feature(Protocol):
    """A frozen dataclass, whose fields are what a model file stores, that turns some inputs into `width` outputs."""

    kind: ClassVar[str]

    @property
    def width(self) -> int: ...

    @property
    def inputs(self) -> Sequence[int]: ...

    def is_sound(self, schema: Schema) -> bool:
        """Whether its fields, as a file gave them, fit each other and the schema."""

    def transform(self, inputs: Inputs) -> Matrix:
        """The outputs for a whole table."""

    def decode(self, outputs: Floats, schema: Schema) -> dict[int, object]:
        """The inputs again, by column, in the user's units."""

    def example(self, schema: Schema) -> dict[int, object]:
        """Ordinary inputs that are those of no training row."""

    def output_names(self, schema: Schema) -> list[str]: ...


class OneColumn:
    """A feature of one input, which can also encode a single cell."""

    column: int

    @property
    def inputs(self) -> Sequence[int]:
        return (self.column,)

    def write(self, cell: Any, own: Field, out: MutableMapping[int, float], offset: int) -> State | None:
        """Set `out[offset + i]` for each output i that is not zero, and say what was amiss with the cell."""
        raise NotImplementedError
