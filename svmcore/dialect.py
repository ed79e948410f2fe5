"""How a file is read: what the user says about it, and what was then found."""

import codecs
import json
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from svmcore.errors import InputError

DAY_FIRST, MONTH_FIRST, SERIAL = "day first", "month first", "spreadsheet serial"
UNIX_UNITS = {"unix seconds": 1.0, "unix milliseconds": 1e3, "unix microseconds": 1e6, "unix nanoseconds": 1e9}
_NAMED_DATE_FORMATS = (DAY_FIRST, MONTH_FIRST, SERIAL, *UNIX_UNITS)
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def as_list(value: Any) -> Any:
    """A list as a form or a command line gives it: `a,b`, or JSON."""
    if isinstance(value, str):
        if value.lstrip().startswith("["):
            return json.loads(value)
        return [name.strip() for name in value.split(",") if name.strip()]
    return [value] if isinstance(value, (int, float)) else value


def _as_cells(value: Any) -> Any:
    cells = as_list(value)
    if not isinstance(cells, (list, tuple)):
        return cells
    return [str(cell).strip() if isinstance(cell, (str, int, float)) else cell for cell in cells]


class ReadOptions(BaseModel):
    """How to read a file. An option left as null is detected or, when scoring, taken from the model."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    header: bool | None = Field(default=None, description="Whether the first row holds names (default: detected).")
    encoding: str | None = Field(default=None, description="The text's encoding, such as cp1254 (default: detected).")
    separator: str | None = Field(
        default=None, description="The character between cells, or tab, or space (default: detected)."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark (default: detected).")
    sheet: str | int | None = Field(
        default=None, description="The workbook's sheet: its name, or its position from 0 (default: detected)."
    )
    date_format: str | None = Field(
        default=None,
        description=f"A pattern such as %d/%m/%Y, or one of: {', '.join(_NAMED_DATE_FORMATS)} (default: detected).",
    )
    missing: Annotated[tuple[str, ...], BeforeValidator(_as_cells)] | None = Field(
        default=None, description="The cells that mean no value, such as -200, in place of NA, ?, null and the like."
    )

    @classmethod
    def parse(cls, options: dict[str, Any]) -> Self:
        """These options, or an InputError that names each bad one."""
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            problems: dict[object, list[str]] = {}
            for problem in error.errors():
                name = problem["loc"][0] if problem["loc"] else None
                problems.setdefault(name, []).append(problem["msg"].removeprefix("Value error, "))
            raise InputError("; ".join(cls._explain(name, options, why) for name, why in problems.items())) from None

    @classmethod
    def _explain(cls, name: Any, options: dict[str, Any], reasons: list[str]) -> str:
        if name is None:
            return reasons[0]
        if name not in cls.model_fields:
            return f'unknown option "{name}": the options are {", ".join(cls.model_fields)}'
        return f"option {name}={options[name]!r:.80}: {', or '.join(text[0].lower() + text[1:] for text in reasons)}"

    @field_validator("encoding")
    @classmethod
    def _is_a_text_encoding(cls, name: str | None) -> str | None:
        try:
            if name is not None:
                "".encode(name)  # refuses the codecs that do not make text, such as zlib
        except (LookupError, ValueError):
            raise ValueError("use the name of a text encoding, such as utf-8, cp1252 or shift_jis") from None
        return name and codecs.lookup(name).name

    @field_validator("separator")
    @classmethod
    def _is_one_character(cls, separator: str | None) -> str | None:
        separator = _NAMED_SEPARATORS.get(separator or "", separator)
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
            raise ValueError("use one ASCII character, tab or space")
        return separator

    @field_validator("date_format")
    @classmethod
    def _is_a_date_format(cls, form: str | None) -> str | None:
        if form is None or form in _NAMED_DATE_FORMATS:
            return form
        try:
            if "%" in form and datetime.strptime(datetime.now().astimezone().strftime(form), form):
                return form
        except Exception:  # a bad pattern fails in strftime, strptime or re, each with an error of its own
            pass
        raise ValueError(f"use a pattern such as %d/%m/%Y, or one of: {', '.join(_NAMED_DATE_FORMATS)}")


class Dialect(ReadOptions):
    """How the data was read. A field is null where it does not apply, or where nothing in the data showed it."""

    model_config = ConfigDict(extra="ignore", frozen=True)

    format: Literal["csv", "excel", "parquet", "json", "arff", "libsvm", "npy", "memory"] = "memory"
    skipped_lines: int = Field(default=0, description="The lines above the first row of data, the header included.")
    index_base: int | None = Field(default=None, description="The number of a LIBSVM file's first column.")

    def found(self, **fields: Any) -> "Dialect":
        return self.model_copy(update=fields)

    @classmethod
    def given(cls, options: ReadOptions) -> "Dialect":
        stated = {name: value for name in _OPTIONS if (value := getattr(options, name)) is not None}
        return DETECT.found(**stated) if stated else DETECT


_OPTIONS = tuple(ReadOptions.model_fields)
DETECT = Dialect()
