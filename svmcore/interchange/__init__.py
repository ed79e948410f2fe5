"""Models from and for other libraries."""

import os
from pathlib import Path

from svmcore.errors import InputError, ModelFileError
from svmcore.interchange.from_libsvm import read_libsvm
from svmcore.interchange.to_libsvm import Exported, export_libsvm
from svmcore.model import Model, load
from svmcore.model.file import is_safetensors

__all__ = ["Exported", "export_libsvm", "import_model"]


def import_model(path: str | os.PathLike[str], range_file: str | os.PathLike[str] | None = None) -> Model:
    """The model in one of our files, a LIBSVM model file (with its svm-scale range file) or a joblib file.

    Loading a joblib file runs the code in it, so never pass a file that came from someone you do not trust.
    """
    path = Path(path)
    with path.open("rb") as file:
        head = file.read(64)
    if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"svm_type"):
        return read_libsvm(path, None if range_file is None else Path(range_file))
    if range_file is not None:
        raise InputError(f"a range file goes with a LIBSVM model, and {path} is not one: leave it out")
    if is_safetensors(head) or path.suffix == ".safetensors":
        return load(path)
    if head.startswith(b"solver_type"):
        raise ModelFileError(f"{path} is a LIBLINEAR model, which has no support vectors: train with kernel=linear")
    from svmcore.interchange.from_sklearn import read_joblib

    return read_joblib(path)
