"""Predictions as the CSV that `svmserve predict` writes, for a caller that sends `Accept: text/csv`."""

import json
from collections.abc import Iterator, Sequence

from svmcore.model import Model
from svmserve.monitoring.observation import Observation
from svmserve.registry import Loaded
from svmserve.scoring import Answer, Body, Effort, RowsRequest, ScoringLimits
from svmserve.scoring.effort import MODERATE_COLUMNS

CSV = b"text/csv"

# By default nginx refuses an answer whose headers pass 4 KiB.
_WARNING_BYTES = 2500


class CsvRequest(RowsRequest):
    """A request that is answered batch by batch, as for JSON Lines, but in CSV."""

    def effort(self, model: Model, body: Body) -> Effort:
        # CSV is written column by column, however few the rows.
        return Effort.HEAVY if self._width(model) > MODERATE_COLUMNS else super().effort(model, body)

    def parts(self, loaded: Loaded, body: Body, limits: ScoringLimits, seen: Observation | None) -> Iterator[Answer]:
        from svmserve.spreadsheet import answer_columns, csv_header, csv_rows

        for number, answers in enumerate(self.answers(loaded, body, limits, seen)):
            columns = answer_columns(answers, with_reasons=self.parameters.rejects)
            text = (b"" if number else csv_header(list(columns))) + csv_rows(list(columns.values()))
            headers = (
                (b"content-disposition", f'attachment; filename="{loaded.name}-{loaded.version}.csv"'.encode()),
                (b"x-model-version", b"%d" % loaded.version),
                (b"x-warnings", _as_header(answers.warnings)),
            )
            yield Answer(text, len(columns["prediction"]), CSV + b"; charset=utf-8", headers)


def _as_header(warnings: Sequence[str]) -> bytes:
    shown: list[str] = []
    for text in warnings:
        if len(json.dumps([*shown, text])) > _WARNING_BYTES:
            shown.append(f"warnings left out: {len(warnings) - len(shown):,}. An answer in JSON has them all")
            break
        shown.append(text)
    return json.dumps(shown).encode()
