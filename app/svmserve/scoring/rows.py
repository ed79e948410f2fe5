"""Rows as JSON or as a file, answered with predictions, scores or probabilities."""

from dataclasses import dataclass
from typing import Any

import msgspec

from svmcore.data import ReadOptions
from svmcore.model import Model, Shape
from svmcore.readers import read_table
from svmserve.errors import Unsupported
from svmserve.registry import Loaded
from svmserve.scoring import bodies
from svmserve.scoring.parameters import Parameters
from svmserve.scoring.request import Answer, Effort, ScoringLimits, json_effort

_ARRAY = b"application/x-npy"
_FILE_NAMES = {
    b"text/csv": "body.csv",
    b"text/tab-separated-values": "body.tsv",
    _ARRAY: "body.npy",
    b"application/octet-stream": "body",
}
_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True, slots=True)
class RowsRequest:
    """A body whose `media_type` is not a file's is JSON."""

    parameters: Parameters
    media_type: bytes
    model: str | None
    version: str
    shape: Shape

    @classmethod
    def of(cls, parameters: Parameters, media_type: bytes) -> "RowsRequest":
        if media_type == b"multipart/form-data":
            raise Unsupported("send the file as the body itself: curl --data-binary @rows.csv -H Content-Type:text/csv")
        return cls(parameters, media_type, parameters.model, parameters.version, getattr(parameters, "shape", "ovr"))

    def effort(self, model: Model, body: bytes) -> Effort:
        if self.media_type in _FILE_NAMES:
            return Effort.MODERATE
        return json_effort(model, body, model.width(self.parameters.output, self.shape))

    def answer(self, loaded: Loaded, body: bytes, limits: ScoringLimits) -> Answer:
        model = loaded.model
        rows = self._rows(model, body, limits)
        limits.check(model, len(rows), model.width(self.parameters.output, self.shape))
        return Answer(_encode(self.content(loaded, rows)), len(rows))

    def content(self, loaded: Loaded, rows: Any) -> dict[str, Any]:
        """The answer's fields for rows that are already decoded."""
        model, output = loaded.model, self.parameters.output
        scored = model.score(rows, output, self.shape)
        content: dict[str, Any] = {"model": loaded.name, "version": loaded.version}
        if output != "decision_function":
            content["predictions"] = scored.predictions()
        if output != "predict":
            content["probabilities" if output == "predict_proba" else "scores"] = scored.numbers()
            content["classes"] = scored.classes
        elif scored.empty:
            content["classes"] = scored.classes  # they tell a label that is null from a number that is
        if self.shape == "ovo" and model.machine.n_classes > 2:
            content["pairs"] = model.pairs
        if scored.warnings:
            content["warnings"] = scored.warnings
        return content

    def _rows(self, model: Model, body: bytes, limits: ScoringLimits) -> Any:
        encoder, given = model.encoder, self.parameters
        if (name := _FILE_NAMES.get(self.media_type)) is None:
            return bodies.instances(body, encoder.n_inputs if encoder.numeric else None)
        options = ReadOptions(header=given.header, decimal=given.decimal)
        table = read_table(body, options, name=name, limits=limits.data, expect=encoder.expected)
        if self.media_type == _ARRAY:
            table.dialect = table.dialect.found(format="memory")  # only a file may hold the target too
        return table
