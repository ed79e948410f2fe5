"""The `svmserve` command. Each command imports what it needs when it runs, so that the others start quickly."""

import atexit
import gc
import os
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

from svmcore.errors import InputError
from svmserve.cli.terminal import say, warn
from svmserve.errors import ServiceError

# A heading of the help page: the module that holds its commands, and their names.
_COMMANDS = {
    "Serve": ("servers", ["serve", "worker"]),
    "Train": ("training", ["train"]),
    "Score": ("predict", ["predict"]),
    "Inspect": ("scoring", ["evaluate", "report"]),
    "Versions": ("versions", ["models", "promote", "rollback", "unalias", "delete"]),
    "Rollout": ("canary", ["canary"]),
    "Monitoring": ("monitoring", ["monitor", "feedback"]),
    "Model files": ("files", ["upload", "download", "import", "export"]),
}


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0, with 1 and a message for what cannot be done, or with 2 for a command line that makes no sense."""
    if arguments is None:
        arguments = sys.argv[1:]
        _trim_start_up(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn([str(message)])
            try:
                _application(arguments[0] if arguments else "")(arguments, prog_name="svmserve")
            finally:
                _flush_output()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        sys.exit(1)
    except (InputError, ServiceError, OSError, MemoryError, UnicodeEncodeError) as error:
        say(f"error: {_explain(error)}")
        sys.exit(1)


def _flush_output() -> None:
    """Left to the interpreter's exit, a failure would be a stray message and the status 120."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        raise


def _trim_start_up(arguments: list[str]) -> None:
    """On a small file, most of a command's time goes to imports, and to collecting garbage among them."""
    if arguments[:1] in (["train"], ["predict"], ["evaluate"]):
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
        sys.meta_path.insert(0, _WithoutPandas())


class _WithoutPandas:
    """Wherever pandas is installed, pyarrow imports it just to check that a list is no frame."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def _application(command: str) -> typer.Typer:
    application = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    application.callback()(_svmserve)
    needed = {heading: group for heading, group in _COMMANDS.items() if command in group[1]} or _COMMANDS
    for heading, (module, names) in needed.items():
        for name in names:
            function = getattr(import_module(f"svmserve.cli.{module}"), "import_" if name == "import" else name)
            application.command(name, rich_help_panel=heading)(function)
    return application


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"svmserve {version('svmserve')}")
        raise typer.Exit


def _svmserve(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Train support vector machines from your own file and serve them over HTTP.

    Commands work on the registry that SVMSERVE_MODELS names (default ./models), or with --url on a server.
    """


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory: use fewer rows at a time, or a machine with more"
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object!a:.80} cannot be written as {error.encoding}: set the terminal and the locale to UTF-8"
    if isinstance(error, OSError) and error.errno:
        return (f"{error.filename}: " if error.filename else "") + os.strerror(error.errno).lower()
    return str(error)
