"""Flags made from the fields of a model of options, so that each option is declared once."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic.fields import FieldInfo
from typer import Option

from svmcore.dialect import ReadOptions

Command = TypeVar("Command", bound=Callable[..., None])


def with_flags(options: type[ReadOptions]) -> Callable[[Command], Command]:
    """Give a command a flag for each option, in place of its `**flags`."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]
        flags = [_flag(name, field) for name, field in options.model_fields.items()]
        command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were set. A list's flag given once holds a comma-separated list; repeated, each is one item."""
    options = {name: flag for name, flag in flags.items() if flag is not None}
    return {name: flag[0] if isinstance(flag, list) and len(flag) == 1 else flag for name, flag in options.items()}


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """Values stay text here: the options' model reads them, as it does a form's."""
    flag, text = "--" + name.replace("_", "-"), field.description or ""
    if field.annotation in (bool, bool | None):
        kind: Any = bool
        flag += f"/--no-{flag[2:]}"
    else:
        kind = list[str] if "tuple[" in str(field.annotation) else str
    shown = False if field.default in (None, ()) else str(field.default).lower()
    metavar = {bool: None, str: "VALUE"}.get(kind, "A,B")
    panel = "Reading options" if name in ReadOptions.model_fields else "Training options"
    option = Option(flag, metavar=metavar, help=text, show_default=shown, rich_help_panel=panel)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
