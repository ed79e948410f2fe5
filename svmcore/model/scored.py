"""A model's answers for some rows, as arrays and as lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats
from svmcore.report import Label


@dataclass(slots=True)
class Scored:
    """The answers for some rows. The fields hold a guess for the rows in `empty`; the methods give None or NaN."""

    predicted: NDArray[Any] | None
    """Class codes, numbers, or -1 and 1; None for decision_function."""
    values: Floats | None
    """Scores or probabilities; None for predict."""
    classes: list[Label] | None
    warnings: tuple[str, ...]
    empty: tuple[int, ...]

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        """The answers for a file from those for its batches, the last of which has all the warnings."""
        if len(parts) == 1:
            return parts[0]
        arrays = ([part.predicted for part in parts], [part.values for part in parts])
        predicted, values = (None if own[0] is None else np.concatenate(own) for own in cast(Any, arrays))
        starts = accumulate(map(len, parts), initial=0)
        empty = tuple(start + row for part, start in zip(parts, starts, strict=False) for row in part.empty)
        return cls(predicted, values, parts[0].classes, parts[-1].warnings, empty)

    def __len__(self) -> int:
        return len(cast(Any, self.values if self.predicted is None else self.predicted))

    def predictions(self) -> list[Any]:
        """Each row's label, in the type it was trained with, or its number."""
        assert self.predicted is not None
        answers, classes = self.predicted.tolist(), self.classes
        if classes is not None:
            answers = [classes[code] for code in answers]
        return self._blanked(answers)

    def numbers(self) -> list[Any]:
        """Each row's score, or its list of scores or probabilities."""
        assert self.values is not None
        return self.by_row(self.values)

    def by_row(self, values: Floats) -> list[Any]:
        """Some figures for the same rows, as lists, with None for a row that had no value."""
        return self._blanked(values.tolist())

    def prediction_array(self) -> NDArray[Any]:
        assert self.predicted is not None
        if self.classes is None:
            return blanked(self.predicted, self.empty)
        if self.empty:
            return np.array(self.predictions(), object)
        return np.array(self.classes, object if isinstance(self.classes[0], str) else None).take(self.predicted)

    def number_array(self) -> Floats:
        return blanked(self.values, self.empty)

    def _blanked(self, answers: list[Any]) -> list[Any]:
        for row in self.empty:
            answers[row] = None
        return answers


def blanked(values: NDArray[Any] | None, empty: tuple[int, ...]) -> NDArray[Any]:
    assert values is not None
    if empty:
        values = values.astype(np.float64)
        values[list(empty)] = np.nan
    return values
