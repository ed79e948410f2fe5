"""What every kind of scoring request offers a transport, and the limits that it answers under."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import msgspec

from svmcore.data import Limits
from svmcore.model import Model
from svmserve.errors import TooLarge
from svmserve.registry import Loaded

# A JSON body of this size is decoded in under a millisecond, and this many multiply-adds take about as long.
QUICK_BYTES = 64 * 1024
QUICK_COST = 40_000_000
# Writing one value of an answer takes as long as this many multiply-adds.
COST_PER_OUTPUT = 100
# Encoded rows may hold this many times the numbers that an answer may: categories make them wider than the body.
ENCODED_PER_OUTPUT = 5


class Effort(Enum):
    """How long an answer may take. It is judged before any work is done, so that a transport can place the work."""

    QUICK = auto()
    """About a millisecond at most, so handing it to a thread would cost a good part of it."""
    MODERATE = auto()


class Answer(msgspec.Struct, gc=False):
    body: bytes
    rows: int
    media_type: bytes = b"application/json"
    headers: tuple[tuple[bytes, bytes], ...] = ()


@dataclass(frozen=True)
class ScoringLimits:
    """`outputs` is the most values in one answer."""

    data: Limits
    outputs: int

    def check(self, model: Model, rows: int, width: int) -> None:
        """Refuse `rows` rows with `width` values in each one's answer, if they are too many."""
        held = max(width, 0 if model.encoder.sparse else model.encoder.n_features // ENCODED_PER_OUTPUT)
        if rows * held > self.outputs:
            raise _too_many(rows, self.outputs // held, "OUTPUTS")
        if rows > self.data.rows:
            raise _too_many(rows, self.data.rows, "ROWS")


class ScoringRequest(Protocol):
    """All that a request says apart from its body. It holds no state, so equal requests may share one."""

    @property
    def model(self) -> str | None: ...

    @property
    def version(self) -> str: ...

    def effort(self, model: Model, body: bytes) -> Effort: ...

    def answer(self, loaded: Loaded, body: bytes, limits: ScoringLimits) -> Answer: ...


def json_effort(model: Model, body: bytes, width: int, binary: int = 0) -> Effort:
    """The effort of JSON rows, and `binary` bytes of values, with `width` values in each row's answer."""
    if len(body) > QUICK_BYTES:
        return Effort.MODERATE
    affordable = QUICK_COST / max(model.machine.cost, COST_PER_OUTPUT * width)
    if len(body) <= affordable:
        return Effort.QUICK
    # A row is an object, or has a value for each input. A value is followed by a comma, or takes a byte.
    most_rows = max(body.count(b"{") - 1, (body.count(b",") + 1 + binary) // model.encoder.n_inputs)
    return Effort.QUICK if most_rows <= affordable else Effort.MODERATE


def _too_many(rows: int, most: int, setting: str) -> TooLarge:
    remedy = f"send at most {most:,} at a time, or raise SVMSERVE_MAX_{setting}"
    return TooLarge(f"{rows:,} rows are too many for one answer from this model: {remedy}")
