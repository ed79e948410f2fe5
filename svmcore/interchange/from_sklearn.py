"""Reading a scikit-learn SVM, alone or at the end of a pipeline, from a joblib file."""

import math
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn import svm
from sklearn.pipeline import Pipeline

from svmcore.arrays import as_dense, canonical
from svmcore.errors import InputError, ModelFileError
from svmcore.interchange.imported import foreign_kernel, imported_model
from svmcore.interchange.pipelines import encoder_of
from svmcore.model import Model
from svmcore.params import CLASSIFIERS
from svmcore.spec import applies

_TYPES = {svm.SVC: "svc", svm.NuSVC: "nu_svc", svm.SVR: "svr", svm.NuSVR: "nu_svr", svm.OneClassSVM: "one_class"}


def read_joblib(path: Path) -> Model:
    try:
        estimator = joblib.load(path)
    except Exception as error:  # unpickling runs the file's own code, which may raise anything
        raise ModelFileError(
            f"{path} is not an svmserve or LIBSVM model, and joblib cannot load it ({type(error).__name__}: {error})"
        ) from None
    try:
        return from_estimator(estimator)
    except InputError as error:
        raise ModelFileError(f"{path}: {error}") from None


def from_estimator(estimator: Any) -> Model:
    *steps, final = _flattened(estimator)
    svm_type = _TYPES.get(type(final))
    if svm_type is None:
        names = ", ".join(kind.__name__ for kind in _TYPES)
        raise ModelFileError(f"{type(final).__name__} cannot be carried over: only scikit-learn's {names} can")
    if not hasattr(final, "support_"):
        raise ModelFileError(f"the {type(final).__name__} was never fitted: fit it, then save it again")
    kernel = foreign_kernel(final.kernel, final._gamma, final.degree, final.coef0)
    encoder, vectors = encoder_of(steps, final)
    classifier = svm_type in CLASSIFIERS
    settings = {name: float(getattr(final, name)) for name in ("C", "nu", "epsilon") if applies(name, svm_type)}
    return imported_model(
        "scikit-learn",
        encoder,
        _labels(final.classes_) if classifier else None,
        ["scikit-learn's fit stopped at max_iter before it converged"] if final.fit_status_ else [],
        {name: "inf" if value == math.inf else value for name, value in settings.items()},
        type=svm_type,
        kernel=kernel,
        vectors=canonical(vectors),
        support=final.support_,
        n_support=final.n_support_ if classifier else np.array([len(final.support_)]),
        dual_coef=as_dense(final.dual_coef_),
        intercept=final.intercept_,
        platt=np.column_stack([final._probA, final._probB]) if classifier and len(final._probA) else None,
        label_rule="top_score" if classifier and final.break_ties and len(final.classes_) > 2 else "votes",
    )


def _flattened(estimator: Any) -> list[Any]:
    """The steps in order, with a search replaced by its winner."""
    if hasattr(estimator, "best_estimator_"):
        return _flattened(estimator.best_estimator_)
    if type(estimator) is Pipeline:
        return [inner for _, step in estimator.steps for inner in _flattened(step)]
    return [estimator]


def _labels(classes: Any) -> list[Any]:
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    if other := [label for label in labels if type(label) not in (bool, int, float, str)]:
        raise ModelFileError(f"the label {other[0]!r} has no JSON form: train with text, numbers or booleans")
    return labels
