"""Model files into and out of the registry: our own, LIBSVM's and scikit-learn's."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from svmcore.files import write_whole
from svmserve.cli.places import Force, Name, Promote, Url, Version, place
from svmserve.cli.terminal import say, warn
from svmserve.cli.versions import announce
from svmserve.errors import Invalid

Note = Annotated[str | None, Option(metavar="TEXT", help="Free text kept with the version.")]
Destination = Annotated[Path, Argument(dir_okay=False, help="The file to write.")]


def upload(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="A .safetensors file from svmserve.")],
    model: Name,
    promote: Promote = False,
    force: Force = False,
    note: Note = None,
    url: Url = None,
) -> None:
    """Add a svmserve model file as a new version."""
    from svmcore.model import load

    trained = load(file)
    with place(url) as where:
        announce(where.upload(model, trained, promote=promote, force=force, note=note), promote, url)


def download(file: Destination, model: Name, version: Version = "live", url: Url = None) -> None:
    """Write a version's model file. It holds training rows."""
    with place(url) as where:
        write(file, [where.download(model, version).to_bytes()])
    say(f"wrote {file}")


def import_(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="A LIBSVM model file, or a joblib file.")],
    model: Name,
    range_file: Annotated[
        Path | None, Option("--range", exists=True, dir_okay=False, help="svm-scale's range file for a LIBSVM model.")
    ] = None,
    promote: Promote = False,
    force: Force = False,
    note: Note = None,
    url: Url = None,
) -> None:
    """Add a LIBSVM or scikit-learn model as a new version.

    Opening a joblib file runs the code in it, here and never on the server: import only files that you trust.
    """
    from svmcore.interchange import import_model

    imported = import_model(file, range_file)
    warn(imported.report.warnings)
    with place(url) as where:
        announce(where.upload(model, imported, promote=promote, force=force, note=note), promote, url)


def export(file: Destination, model: Name, version: Version = "live", url: Url = None) -> None:
    """Write a version as a LIBSVM model file, for svm-predict."""
    from svmcore.interchange import export_libsvm

    ranges = Path(f"{file}.range")
    with place(url) as where, TemporaryDirectory(prefix="svmserve-") as folder:
        draft = export_libsvm(where.download(model, version), Path(folder, "model"))
        if draft.range_file:
            if _stream(file) is not None:
                raise Invalid(f"this model needs a range file beside it, and {file} is no file: give a file's name")
            write(ranges, [draft.range_file.read_bytes()])
        elif ranges.exists():
            warn([f"{ranges} is not for this model, whose rows need no scaling: remove it"])
        write(file, [draft.model_file.read_bytes()])
    say(f"wrote {file}" + (f" and {ranges}" if draft.range_file else ""))
    for note in draft.notes:
        say(note.replace(str(draft.model_file), str(file)))


def write(path: Path, content: Iterable[bytes]) -> None:
    """A file is replaced in one step. A device, a pipe or a descriptor such as /dev/stdout is written to as it is."""
    if (stream := _stream(path)) is not None:
        with open(stream, "wb", closefd=stream is path) as file:
            file.writelines(content)
    elif path.exists():
        # The new file has the old one's permissions from its first byte: it may hold training rows.
        usual = os.umask(~path.stat().st_mode & 0o777)
        try:
            write_whole(path.resolve(), content)
        finally:
            os.umask(usual)
    else:
        write_whole(path.resolve(), content)


def _stream(path: Path) -> Path | int | None:
    """What to open in place of replacing `path`. A descriptor may stand for a file that the shell appends to."""
    if named := re.fullmatch(r"/dev/stdout|/dev/stderr|/(?:dev|proc/self)/fd/([0-9]{1,9})", str(path)):
        return int(named[1] or (1 if path.name == "stdout" else 2))
    return path if path.exists() and not path.is_file() else None
