"""A trained model: an encoder, a machine and the account of both. Every interface scores through `Model.score`."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix
from svmcore.data import DEFAULT_LIMITS, Limits, ReadOptions
from svmcore.dialect import DETECT
from svmcore.errors import InputError, ModelFileError
from svmcore.explanation import Explanation
from svmcore.files import write_whole
from svmcore.model import file as modelfile
from svmcore.model.evaluation import evaluate, labelled_as_trained
from svmcore.model.profile import Profile
from svmcore.model.scored import Scored, blanked
from svmcore.model.spread import Spread
from svmcore.model.support import SupportVectors, support_page
from svmcore.prediction import Machine
from svmcore.preprocessing import Encoded, Encoder, Findings
from svmcore.preprocessing.storage import from_format_1
from svmcore.readers import read_table
from svmcore.report import Label, Metrics, Report
from svmcore.shapley import Explainer, Reference
from svmcore.spec import REGRESSORS, Output, Shape, TrainSpec

_IN_ONE_PIECE = frozenset({list, tuple, np.ndarray, Encoded})


class Model:
    """`rows` is anything that `train` reads: a file, an array, a sparse matrix, a frame or a list of JSON rows.

    `reading` stands for the fields of `ReadOptions`, such as `decimal=","`.
    """

    def __init__(
        self,
        spec: TrainSpec,
        report: Report,
        encoder: Encoder,
        machine: Machine,
        *,
        reference: Reference | None = None,
        spread: Spread | None = None,
        profile: Profile | None = None,
    ) -> None:
        self.reference, self.spread, self.profile = reference, spread, profile
        self.options = spec.model_dump(mode="json", warnings=False)
        self.spec, self.report, self.encoder, self.machine = spec, report, encoder, machine
        self.classes, self._floor = report.classes, report.min_prediction
        # Other libraries label by the margin even where they have probabilities, and an import keeps that rule.
        by_margin = machine.certificate is None and self.has_probabilities and machine.label_rule != "class_sigmoids"
        self.labeller = replace(machine, platt=None) if by_margin else machine
        if report.threshold is not None:
            self.labeller = replace(machine, platt=None, intercept=machine.intercept - report.threshold.score)

    def __repr__(self) -> str:
        report = self.report
        return f"<Model {report.type}, {report.parameters.kernel}, {report.support_vectors} support vectors>"

    def score(self, rows: Any, output: Output = "predict", shape: Shape = "ovr", **reading: Any) -> Scored:
        """`rows` may also be `Encoded` already. A file is read in batches, so only its answers are ever whole."""
        if reading or type(rows) not in _IN_ONE_PIECE:
            return Scored.joined([self.score(batch, output, shape) for batch in self._batches(rows, reading)])
        X, notes, empty, _, _ = rows if type(rows) is Encoded else self.encoder.encode(rows)
        if output == "predict":
            return Scored(self._floored(self.labeller.predict(X)), None, self.classes, notes, empty)
        if output == "decision_function":
            if shape not in ("ovr", "ovo"):
                raise InputError(f"shape={shape!r}: use ovr or ovo")
            return Scored(None, self.machine.decision(X, shape), self.classes, notes, empty)
        if output != "predict_proba":
            raise InputError(f"output={output!r}: use predict, decision_function or predict_proba")
        if not self.has_probabilities:
            raise InputError("this model has no probabilities: train a classifier with probability=true")
        probabilities, codes = self.machine.probabilities(X)
        if self.report.threshold is not None:
            codes = self.labeller.predict(X)
        return Scored(codes, probabilities, self.classes, notes, empty)

    def predicted_beside(self, encoded: Encoded, scored: Scored, shape: Shape = "ovr") -> NDArray[Any]:
        """The predictions for rows that were `scored` in any way, with no second pass where the scores settle them."""
        if scored.predicted is not None:
            return scored.predicted
        assert scored.values is not None
        threshold = self.report.threshold
        predicted = self.labeller.predicted_from(scored.values - (threshold.score if threshold else 0), shape)
        return self._floored(self.labeller.predict(encoded.X) if predicted is None else predicted)

    def _floored(self, predicted: NDArray[Any]) -> NDArray[Any]:
        return predicted if self._floor is None else np.maximum(predicted, self._floor)

    def _batches(self, rows: Any, reading: dict[str, Any]) -> Iterator[Encoded]:
        if not reading and type(rows) in _IN_ONE_PIECE:
            return iter([rows if type(rows) is Encoded else self.encoder.encode(rows)])
        batches, findings = self.encoder.read(rows, ReadOptions.parse(reading) if reading else DETECT), Findings()
        return (self.encoder.encode(batch, findings) for batch in batches)

    def predict(self, rows: Any, **reading: Any) -> NDArray[Any]:
        """Labels, numbers, or -1 for an anomaly. A row with no value at all gets None as a label, else NaN."""
        return self._score_aloud(rows, "predict", "ovr", reading).prediction_array()

    def decision_function(self, rows: Any, shape: Shape = "ovr", **reading: Any) -> Floats:
        """One score a row; with more than two classes, one for each class (ovr) or each of `pairs` (ovo)."""
        return self._score_aloud(rows, "decision_function", shape, reading).number_array()

    def predict_proba(self, rows: Any, **reading: Any) -> Floats:
        return self._score_aloud(rows, "predict_proba", "ovr", reading).number_array()

    def _score_aloud(self, rows: Any, output: Output, shape: Shape, reading: dict[str, Any]) -> Scored:
        scored = self.score(rows, output, shape, **reading) if reading else self.score(rows, output, shape)
        for text in scored.warnings:
            warnings.warn(text, stacklevel=3)
        return scored

    def predict_interval(self, rows: Any, interval: float = 0.9, **reading: Any) -> Floats:
        """A low and a high for each row, between which that share of true values fall. For regressors."""
        self.check_interval(interval)
        return np.concatenate([self.intervals_of(batch, interval) for batch in _aloud(self._batches(rows, reading))])

    def check_interval(self, level: float) -> None:
        """Raise unless this model has intervals of this level."""
        if self.report.type not in REGRESSORS:
            other = "predict_proba says how sure a classifier is" if self.classes else "use decision_function"
            raise InputError(f"interval is for regressors, and this model is of type {self.report.type}: {other}")
        if self.spread is None:
            if self.report.validation:
                cause = "was stored by an earlier release: train it again"
            elif self.spec.validation and self.machine.certificate:
                cause = "could not be validated, as its report's warnings explain: train it with more rows or time"
            else:
                cause = "was not validated: train it again, with validation on"
            raise InputError(f"this model has no intervals, because it {cause}")
        self.spread.quantile(level)

    def intervals_of(self, encoded: Encoded, level: float, scored: Scored | None = None) -> Floats:
        """`scored` is the same rows' predictions, if they are known."""
        self.check_interval(level)
        predicted = (self.score(encoded) if scored is None else scored).predicted
        assert self.spread is not None and predicted is not None
        return blanked(self.spread.intervals(encoded.X, predicted, level, self._floor), encoded.empty)

    def explain(self, rows: Any, **reading: Any) -> Explanation:
        """How much each column added to each row's score, as Shapley values."""
        return Explanation.joined([self.explanation_of(batch) for batch in _aloud(self._batches(rows, reading))])

    def explanation_of(self, encoded: Encoded) -> Explanation:
        pairs = self._leading_classes(encoded.X) if self.machine.n_classes > 2 else None
        return self.explainer.explain(encoded, pairs, self.classes)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.encoder, self.machine, self.reference)

    def _leading_classes(self, X: Matrix) -> Indices:
        """For each row, the predicted class and the runner-up."""
        labeller = self.labeller
        if labeller.platt is None:
            standing, first = self.machine.decision(X), labeller.predict(X)
        else:
            standing, first = labeller.probabilities(X)
            standing = standing * (labeller.class_weight or 1.0)
        standing[np.arange(len(first)), first] = -np.inf
        return np.column_stack([first, standing.argmax(axis=1)])

    def evaluate(
        self,
        source: Any,
        y: Any = None,
        *,
        target: str | int | None = None,
        name: str | None = None,
        limits: Limits = DEFAULT_LIMITS,
        **reading: Any,
    ) -> Metrics:
        """The metrics of `report.validation` on labelled rows. `target` defaults to the column trained on."""
        table = read_table(source, ReadOptions.parse(reading), name=name, limits=limits, expect=self.encoder.expected)
        found = labelled_as_trained(table, y, target, self.encoder.schema, self.spec, self.report)
        return evaluate(found, self.encoder, self.machine, self.labeller, self.report)

    def support_vectors(self, offset: int = 0, limit: int | None = None) -> SupportVectors:
        return support_page(self.encoder, self.machine, self.report, offset, limit)

    @property
    def has_probabilities(self) -> bool:
        return self.machine.platt is not None

    @property
    def has_intervals(self) -> bool:
        return self.spread is not None

    @property
    def pairs(self) -> list[tuple[Label, Label]]:
        """The classes that each `ovo` score sets against each other."""
        return list(combinations(self.classes or (), 2))

    def width(self, output: Output, shape: Shape = "ovr") -> int:
        """How many values one row's answer holds."""
        k = self.machine.n_classes
        if output == "predict" or k == 0 or (k == 2 and output == "decision_function"):
            return 1
        return k * (k - 1) // 2 if output == "decision_function" and shape == "ovo" else k

    def example(self) -> Any:
        """A JSON row that this model accepts. It is made up, so it gives away no training row."""
        return self.encoder.example()

    def describe(self) -> dict[str, Any]:
        """As JSON: the input `schema`, an `example` row, the `options` and the `report`."""
        return {
            "schema": [
                {"name": column.name, "kind": column.kind, "levels": list(column.levels)}
                for column in self.encoder.columns
            ],
            "example": self.example(),
            "options": self.options,
            "report": self.report.model_dump(mode="json"),
        }

    @property
    def nbytes(self) -> int:
        """About the memory that it takes once it has given every kind of answer."""
        parts: set[Any] = {self.machine, self.labeller, self.encoder, self.explainer, self.spread, self.profile}
        return int(sum(part.nbytes for part in parts - {None}))

    def to_bytes(self) -> bytes:
        document = {"options": self.options, "report": self.report.model_dump(mode="json")}
        arrays: modelfile.Arrays = {}
        for name in ("encoder", "machine", "reference", "spread", "profile"):
            if (part := getattr(self, name)) is not None:
                document[name], own = part.to_parts()
                arrays |= {f"{name}.{key}": array for key, array in own.items()}
        return modelfile.pack(document, arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Model":
        """The model in a file's content, checked whole before any compiled code sees it."""
        document, arrays = modelfile.unpack(content)

        def parts(name: str) -> tuple[Any, modelfile.Arrays]:
            prefix = name + "."
            return document[name], {
                key[len(prefix) :]: array for key, array in arrays.items() if key.startswith(prefix)
            }

        try:
            options = dict(document["options"])
            spec, report = TrainSpec.from_record(options), Report.model_validate(document["report"])
            stored = from_format_1(*parts("encoder")) if document["format"] == 1 else parts("encoder")
            encoder, machine = Encoder.from_parts(*stored), Machine.from_parts(*parts("machine"))
            reference = (
                Reference.from_parts(*parts("reference"), machine.n_features) if "reference" in document else None
            )
            spread = Spread.from_parts(*parts("spread"), machine.vectors) if "spread" in document else None
            profile = Profile.from_parts(encoder, parts("profile")[1]) if "profile" in document else None
        except ModelFileError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise ModelFileError(f"the model file's description is not valid: {error!s:.300}") from None
        classes = report.classes or []
        agreements = {
            "the SVM type": report.type == machine.type,
            "the number of features": report.n_features == encoder.n_features == machine.n_features,
            "probabilities": spec.probability == (machine.platt is not None),
            "the support vectors": report.support_vectors == len(machine.support),
            "the classes": len(set(classes)) == len(classes) == machine.n_classes and report.classes != [],
            "the threshold": report.threshold is None or machine.n_classes == 2,
            "intervals": spread is None or report.type in REGRESSORS,
            "the least prediction": report.min_prediction is None or report.type in REGRESSORS,
            "the labels' type": len(set(map(type, classes))) <= 1,
        }
        for subject, holds in agreements.items():
            if not holds:
                raise ModelFileError(f"the parts of the model file disagree about {subject}: save the model again")
        model = cls(spec, report, encoder, machine, reference=reference, spread=spread, profile=profile)
        model.options = options
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. A failure leaves whatever was at `path` as it was."""
        write_whole(Path(path), [self.to_bytes()])

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_bytes, (self.to_bytes(),)


def load(path: str | os.PathLike[str]) -> Model:
    try:
        return Model.from_bytes(Path(path).read_bytes())
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None


def _aloud(batches: Iterator[Encoded]) -> Iterator[Encoded]:
    """The batches, and then the warnings of the last, which cover them all."""
    notes: tuple[str, ...] = ()
    for batch in batches:
        notes = batch.warnings
        yield batch
    for text in notes:
        warnings.warn(text, stacklevel=4)
