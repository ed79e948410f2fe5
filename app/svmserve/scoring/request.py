"""What every kind of scoring request offers a transport, and the limits that it answers under."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec

from svmcore.data import Limits
from svmcore.model import Model
from svmserve.errors import TooLarge
from svmserve.monitoring.observation import Observation
from svmserve.registry import Loaded
from svmserve.scoring.effort import Body, Effort, values_held


class Answer(msgspec.Struct, gc=False):
    body: bytes
    rows: int
    media_type: bytes = b"application/json"
    headers: tuple[tuple[bytes, bytes], ...] = ()
    observation: Observation | None = None


@dataclass(frozen=True)
class ScoringLimits:
    """`outputs` is the most values in one answer. `whole` bounds a file with one answer, `batched` one with many."""

    whole: Limits
    batched: Limits
    outputs: int

    def most_rows(self, model: Model, width: int) -> int:
        return max(1, self.outputs // values_held(model, width))

    def check(self, model: Model, rows: int, width: int) -> None:
        """Refuse `rows` rows with `width` values in each one's answer, if they are too many."""
        if rows * values_held(model, width) > self.outputs:
            raise _too_many(rows, self.most_rows(model, width), "OUTPUTS")
        if rows > self.whole.rows:
            raise _too_many(rows, self.whole.rows, "ROWS")


class ScoringRequest(Protocol):
    """All that a request says apart from its body. It holds no state, so equal requests may share one."""

    @property
    def model(self) -> str | None: ...

    @property
    def version(self) -> str: ...

    @property
    def batched(self) -> bool:
        """Whether the body is a file that is scored batch by batch, and so may be as large as an upload."""

    def effort(self, model: Model, body: Body) -> Effort: ...

    def parts(self, loaded: Loaded, body: Body, limits: ScoringLimits, seen: Observation | None) -> Iterator[Answer]:
        """The answer: one part, or one for each batch. `seen` is shown every row that is scored."""

    def inputs(self, model: Model, body: Body, limits: ScoringLimits) -> Iterator[Any]:
        """The body's rows, batch by batch, as `model`'s encoder takes them."""


def answer(
    request: ScoringRequest, loaded: Loaded, body: Body, limits: ScoringLimits, seen: Observation | None = None
) -> Answer:
    """`seen` comes back with the answer, since a subprocess fills in a copy."""
    first, *rest = request.parts(loaded, body, limits, seen)
    first.observation = seen
    if rest:
        first.body = b"".join([first.body, *(part.body for part in rest)])
        first.rows += sum(part.rows for part in rest)
        first.headers = rest[-1].headers
    return first


def answer_to_file(
    path: Path,
    request: ScoringRequest,
    loaded: Loaded,
    body: Body,
    limits: ScoringLimits,
    seen: Observation | None = None,
) -> Answer:
    """As `answer`, with the answer's body left in an empty file, so that only one part is in memory at a time."""
    rows = 0
    with path.open("r+b") as file, nullcontext() if seen is None else closing(seen):
        for part in request.parts(loaded, body, limits, seen):
            file.write(part.body)
            rows += part.rows
            if file.tell() > limits.batched.bytes:
                raise _too_many(rows, rows - part.rows, "UNPACKED_BYTES")
    return Answer(b"", rows, part.media_type, part.headers, seen)


def _too_many(rows: int, most: int, setting: str) -> TooLarge:
    remedy = f"send at most {most:,} at a time, or raise SVMSERVE_MAX_{setting}"
    return TooLarge(f"{rows:,} rows or more are too many for one answer from this model: {remedy}")
