"""What the five estimators share: scikit-learn's conventions on the way into `fit` and on the way out."""

import warnings
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import _safe_indexing, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from svmcore import svm
from svmcore.arrays import Floats, Indices, Matrix, as_dense, canonical, is_dense
from svmcore.control import Control, Progress
from svmcore.errors import FitWarning, InputError
from svmcore.kernels import Kernel, default_gamma, parse_kernel
from svmcore.kernels.algebra import check_parameter
from svmcore.params import CLASSIFIERS, Params, StopReason, SvmType, check_number, check_weights, class_weights
from svmcore.prediction import Certificate, Machine
from svmcore.prediction.finite import first_not_finite

KernelOption: TypeAlias = str | Kernel | Callable[[Any, Any], Any]
Callback: TypeAlias = Callable[[Progress], object] | None
_CHECKS = {"accept_sparse": "csr", "dtype": np.float64, "order": "C", "ensure_all_finite": False}


class NotConvergedWarning(FitWarning, ConvergenceWarning):  # type: ignore[misc]
    """A fit stopped short of its tolerance."""


class BaseSVM(BaseEstimator):  # type: ignore[misc]
    _type: ClassVar[SvmType]

    def _keep(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, progress: Callback = None) -> Self:
        """Weights are counts of rows. `progress` is called as the fit goes, and may raise to abandon it."""
        control = self._control(progress)
        X, y = self._training_rows(X, y)
        weight = check_weights(sample_weight, _count(X))
        options = {
            name: vars(self)[name] for name in ("C", "nu", "epsilon", "loss", "max_vectors") if name in vars(self)
        }
        if options.get("loss") == "auto":
            options["loss"] = "hinge" if self.max_vectors is None else "squared_hinge"
        classes = labels = None
        if self._type in CLASSIFIERS:
            class_weight = _for_present_classes(self.class_weight, y, weight)
            classes, y = _encode(y, weight)
            labels = classes.tolist()
            options["probability"] = self._calibrates
            options |= {"class_weight": class_weights(class_weight, labels, y, weight), "seed": self._seed()}
        kernel, gamma = self._resolve_kernel(X, None if sample_weight is None else weight)
        options |= {name: vars(self)[name] for name in ("tol", "max_iter", "cache_size", "shrinking", "device")}
        params = Params(self._type, kernel, **options)
        rows = X if kernel is not None else _checked_gram(self.kernel(X, X) if callable(self.kernel) else X)
        self.machine_ = machine = svm.fit(rows, y, params, weight, control, labels)
        self.shape_fit_, self._gamma = getattr(X, "shape", (_count(X),)), gamma
        self._vectors = _safe_indexing(X, machine.support) if self._takes_anything else machine.vectors
        if classes is not None:
            self.classes_ = classes
        for message in machine.warnings:
            warnings.warn(message, FitWarning if self.converged_ else NotConvergedWarning, stacklevel=2)
        if self.verbose:
            print(f"{len(machine.support)} support vectors, {self.certificate_}")
        return self

    def _control(self, progress: Callback) -> Control:
        if self.max_time is not None:
            check_number("max_time", self.max_time, "a positive number of seconds, or None", high=np.inf)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise InputError(f"n_jobs={self.n_jobs!r}: use a number of threads, or None or -1 for every core")
        for name in ("shrinking", "probability", "break_ties"):
            if vars(self).get(name, False) not in (False, True, "deprecated"):
                raise InputError(f"{name}={vars(self)[name]!r}: use True or False")
        if (shape := vars(self).get("decision_function_shape", "ovr")) not in ("ovr", "ovo"):
            raise InputError(f'decision_function_shape={shape!r}: use "ovr" or "ovo"')
        return Control(self.max_time, progress, None if self.n_jobs is None else int(self.n_jobs))

    def _training_rows(self, X: Any, y: Any) -> tuple[Matrix, Any]:
        kinds = "iub" if self._type in CLASSIFIERS else "iuf"
        plain_y = self._type == "one_class" or (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in kinds)
        if self._takes_anything:
            if y is not None or self._type != "one_class":
                y = column_or_1d(y, warn=True)
                check_consistent_length(X, y)
        elif _is_plain(X) and plain_y and (y is None or len(y) == len(X)):
            # scikit-learn's checks would pass these, and take longer than a small fit.
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
        elif self._type == "one_class":
            X = validate_data(self, X, **_CHECKS)
        else:
            X, y = validate_data(self, X, y, y_numeric=self._type not in CLASSIFIERS, **_CHECKS)
            if self._type in CLASSIFIERS:
                check_classification_targets(y)
        if y is not None and self._type not in CLASSIFIERS:
            y = _finite(np.asarray(y, np.float64)[:, None], "y").ravel()
        return X if self._takes_anything else _finite(X, "X"), y

    @property
    def _takes_anything(self) -> bool:
        """A plain callable is given the rows as they came: they may be strings or graphs."""
        return callable(self.kernel) and not isinstance(self.kernel, Kernel)

    def _rows(self, X: Any) -> Matrix:
        """Rows to score, as the machine takes them."""
        machine = self._fitted
        if machine.kernel is not None or not self._takes_anything:
            if not _is_plain(X) or X.shape[1] != self.n_features_in_ or "feature_names_in_" in self.__dict__:
                X = validate_data(self, X, reset=False, **_CHECKS)
            return _finite(X, "X")
        values = np.zeros((_count(X), machine.n_features))
        if len(machine.support):
            values[:, machine.support] = _finite(_as_array(self.kernel(X, self._vectors)), "the kernel's result")
        return values

    def _resolve_kernel(self, X: Matrix, weight: Floats | None) -> tuple[Kernel | None, float]:
        """The kernel with every parameter filled in, or None where it is precomputed or a plain callable."""
        kernel, gamma = self.kernel, self.gamma
        if isinstance(gamma, str) and gamma not in ("scale", "auto"):
            raise InputError(f'gamma={gamma!r}: use "scale", "auto" or a number')
        gamma = gamma if isinstance(gamma, str) else check_parameter("gamma", gamma)
        degree, coef0 = int(check_parameter("degree", self.degree)), check_parameter("coef0", self.coef0)
        if isinstance(kernel, str) and kernel != "precomputed":
            kernel = parse_kernel(kernel)
        if not isinstance(kernel, Kernel):
            if not isinstance(kernel, str) and not callable(kernel):
                raise InputError(f"kernel={kernel!r}: use a kernel's name, an expression, a Kernel or a callable")
            return None, 0.0
        if isinstance(gamma, str):
            gamma = default_gamma(X, weight, gamma) if kernel.uses_gamma else 0.0
        return kernel.resolved(gamma, degree, coef0), gamma

    @property
    def _calibrates(self) -> bool:
        """scikit-learn's own default for `probability` is the word "deprecated", which means no."""
        return self.probability != "deprecated" and bool(self.probability)

    def _seed(self) -> int:
        """With no `random_state` the seed is 0, so that a fit can be repeated."""
        if self.random_state is None or not self._calibrates:
            return 0
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def __sklearn_is_fitted__(self) -> bool:
        return "machine_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @property
    def _fitted(self) -> Machine:
        if "machine_" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self.machine_

    @property
    def certificate_(self) -> Certificate:
        certificate = self._fitted.certificate
        assert certificate is not None
        return certificate

    @property
    def converged_(self) -> bool:
        return self.certificate_.converged

    @property
    def stop_reason_(self) -> StopReason | None:
        return self.certificate_.stop_reason

    @property
    def kkt_gap_(self) -> float:
        return self.certificate_.kkt_gap

    @property
    def duality_gap_(self) -> float:
        return self.certificate_.duality_gap

    @property
    def margin_(self) -> float | Floats:
        """The geometric margin, from the boundary to one side; with more than two classes, one for each pair."""
        margin = self._fitted.margin
        return float(margin[0]) if len(margin) == 1 else margin

    @property
    def kernel_(self) -> Kernel | None:
        """The kernel with its parameters resolved."""
        return self._fitted.kernel

    @property
    def support_(self) -> NDArray[np.int32]:
        return self._fitted.support.astype(np.int32)

    @property
    def at_bound_(self) -> NDArray[np.bool_]:
        """For each support vector: whether a coefficient of it is at its bound. The others are the free ones."""
        return self._fitted.at_bound

    @property
    def support_vectors_(self) -> Matrix:
        return self._vectors if self._fitted.kernel is not None or callable(self.kernel) else np.empty((0, 0))

    @property
    def n_support_(self) -> NDArray[np.int32]:
        return self._fitted.n_support.astype(np.int32)

    @property
    def dual_coef_(self) -> Matrix:
        machine = self._fitted
        return machine.dual_coef if is_dense(machine.vectors) else scipy.sparse.csr_matrix(machine.dual_coef)

    @property
    def intercept_(self) -> Floats:
        return self._fitted.intercept

    @property
    def coef_(self) -> Matrix:
        if self._fitted.coef is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._fitted.coef

    @property
    def fit_status_(self) -> int:
        return int(not self.converged_)

    @property
    def n_iter_(self) -> Any:
        steps = self._fitted.steps
        return np.array(steps) if self._type in CLASSIFIERS else steps[0]


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiu"


def _count(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def _as_array(values: Any) -> Floats:
    return as_dense(values) if scipy.sparse.issparse(values) else np.asarray(values, np.float64)


def _finite(X: Matrix, name: str) -> Matrix:
    X = canonical(X)
    if (place := first_not_finite(X)) is not None:
        value = "NaN" if np.isnan(X[place]) else "infinity"
        raise InputError(f"{name} contains {value} at row {place[0]}, column {place[1]}: impute it or drop the row")
    return X


def _checked_gram(values: Any) -> Floats:
    gram: Floats = _finite(_as_array(values), "the kernel matrix")
    if gram.shape[0] != gram.shape[1]:
        raise InputError(f"a precomputed kernel must be a square matrix, not {gram.shape[0]} x {gram.shape[1]}")
    probe = np.random.default_rng(0).normal(size=len(gram))
    if np.abs(gram @ probe - probe @ gram).max() > 1e-5 * np.sqrt(len(gram)) * max(gram.max(), -gram.min()):
        raise InputError("the kernel matrix is not symmetric: give K(X, X) for the training rows, in one order")
    return gram


def _for_present_classes(class_weight: Any, y: NDArray[Any], weight: Floats) -> Any:
    """`class_weight` without the classes that a fold or a bagged sample lacks.

    As in scikit-learn, a label that is not in `y` counts as a mistake only if some class in `y` is left unnamed.
    """
    if not isinstance(class_weight, Mapping):
        return class_weight
    seen, present = set(np.unique(y).tolist()), set(np.unique(y[weight > 0]).tolist())
    absent = (set(class_weight) if present <= set(class_weight) else seen) - present
    return {label: value for label, value in class_weight.items() if label not in absent}


def _encode(y: NDArray[Any], weight: Floats) -> tuple[NDArray[Any], Indices]:
    """The classes and each row's code. A class whose rows all have weight zero is no class."""
    classes = np.unique(y if weight.all() else y[weight > 0])
    return classes, np.minimum(np.searchsorted(classes, y), len(classes) - 1)
