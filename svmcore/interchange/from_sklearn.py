"""Reading a scikit-learn SVM, alone or at the end of a pipeline, from a joblib file."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from svmcore.arrays import Floats, as_dense, canonical
from svmcore.errors import InputError, ModelFileError
from svmcore.estimators.base import BaseSVM
from svmcore.interchange.imported import foreign_kernel, foreign_machine, imported_model
from svmcore.interchange.pipelines import encoder_of
from svmcore.model import Model
from svmcore.params import CLASSIFIERS, SvmType
from svmcore.prediction import Machine
from svmcore.spec import applies

_TYPES: dict[type, SvmType] = {
    svm.SVC: "svc",
    svm.NuSVC: "nu_svc",
    svm.SVR: "svr",
    svm.NuSVR: "nu_svr",
    svm.OneClassSVM: "one_class",
}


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
    sigmoids = None
    if isinstance(final, CalibratedClassifierCV):
        calibrated, sigmoids = _calibration(final)
        *inner, final = _flattened(calibrated)
        steps += inner
    ours = isinstance(final, BaseSVM)
    svm_type = final._type if ours else _TYPES.get(type(final))
    if svm_type is None:
        names = ", ".join(kind.__name__ for kind in _TYPES)
        raise ModelFileError(f"{type(final).__name__} cannot be carried over: only scikit-learn's {names} can")
    if not hasattr(final, "support_"):
        raise ModelFileError(f"the {type(final).__name__} was never fitted: fit it, then save it again")
    machine = final.machine_ if ours else _machine(final, svm_type)
    if machine.kernel is None:
        raise ModelFileError("a precomputed or callable kernel cannot be carried over: use a kernel expression")
    if sigmoids is not None:
        if final.decision_function_shape == "ovo" and machine.n_classes > 2:
            raise ModelFileError('a calibrated decision_function_shape="ovo" cannot be carried over: use "ovr"')
        machine = replace(machine, platt=sigmoids, label_rule="class_sigmoids", class_weight=None)
    encoder, shift = encoder_of(steps, final)
    if shift.any():
        machine = _shifted(machine, shift)
    vectors = sparse.csr_matrix(machine.vectors) if encoder.sparse else as_dense(machine.vectors)
    settings = {name: float(getattr(final, name)) for name in ("C", "nu", "epsilon") if applies(name, svm_type)}
    return imported_model(
        "estimator" if ours else "scikit-learn",
        encoder,
        replace(machine, vectors=canonical(vectors)),
        _labels(final.classes_) if svm_type in CLASSIFIERS else None,
        {name: "inf" if value == math.inf else value for name, value in settings.items()},
    )


def _calibration(calibrated: Any) -> tuple[Any, Floats]:
    """The one estimator inside a CalibratedClassifierCV, and A and B of each class's sigmoid."""
    parts = getattr(calibrated, "calibrated_classifiers_", None)
    if parts is None:
        raise ModelFileError("the CalibratedClassifierCV was never fitted: fit it, then save it again")
    if len(parts) > 1 or calibrated.method != "sigmoid":
        raise ModelFileError(
            f"a CalibratedClassifierCV of {len(parts)} {calibrated.method} model(s) cannot be carried over: "
            'fit it with ensemble=False and method="sigmoid"'
        )
    sigmoids = np.array([(one.a_, one.b_) for one in parts[0].calibrators], np.float64)
    # Of two classes only the second has one. The first's, of the negated score, is its complement.
    return parts[0].estimator, np.vstack([sigmoids * [1, -1], sigmoids]) if len(sigmoids) == 1 else sigmoids


def _machine(final: Any, svm_type: SvmType) -> Machine:
    classifier = svm_type in CLASSIFIERS
    return foreign_machine(
        type=svm_type,
        kernel=foreign_kernel(final.kernel, final._gamma, final.degree, final.coef0),
        vectors=canonical(final.support_vectors_),
        support=final.support_,
        n_support=final.n_support_ if classifier else np.array([len(final.support_)]),
        dual_coef=as_dense(final.dual_coef_),
        intercept=final.intercept_,
        platt=np.column_stack([final._probA, final._probB]) if classifier and len(final._probA) else None,
        label_rule="top_score" if classifier and final.break_ties and len(final.classes_) > 2 else "votes",
        warnings=("scikit-learn's fit stopped at max_iter before it converged",) if final.fit_status_ else (),
    )


def _shifted(machine: Machine, shift: Floats) -> Machine:
    """The machine that gives x + shift the scores that this one gives x."""
    assert machine.kernel is not None
    vectors = as_dense(machine.vectors) + shift
    if machine.kernel.is_shift_invariant:
        return replace(machine, vectors=vectors)
    # The coefficients of each pair sum to zero, so moving the vectors leaves w as it is.
    if machine.coef is not None and machine.type != "one_class":
        return replace(machine, vectors=vectors, intercept=machine.intercept - machine.coef @ shift)
    raise ModelFileError(
        f"a scaler that centres one-hot columns cannot be carried over with the kernel {machine.kernel}: "
        "scale only the numeric columns, or pass with_mean=False"
    )


def _flattened(estimator: Any) -> list[Any]:
    """The steps in order, with a search replaced by its winner."""
    if hasattr(estimator, "best_estimator_"):
        return _flattened(estimator.best_estimator_)
    if type(estimator) is FrozenEstimator:
        return _flattened(estimator.estimator)
    if type(estimator) is Pipeline:
        return [inner for _, step in estimator.steps for inner in _flattened(step)]
    return [estimator]


def _labels(classes: Any) -> list[Any]:
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    if other := [label for label in labels if type(label) not in (bool, int, float, str)]:
        raise ModelFileError(f"the label {other[0]!r} has no JSON form: train with text, numbers or booleans")
    return labels
