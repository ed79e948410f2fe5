"""The five SVM types as scikit-learn estimators, with the parameters, defaults and attributes of `sklearn.svm`.

Each adds `max_time` (seconds) and `n_jobs` (threads; every core by default), and `fit` takes a `progress` callback.
`kernel` may also be "laplacian", an expression or a `Kernel`. Without `cache_size`, the cache is a share of memory.
`SVC` and `SVR` take `loss="squared_hinge"`, which squares each row's slack, and `max_vectors`, which bounds the model's
size by a fit over landmarks. `loss="auto"` is the hinge loss unless `max_vectors` is given.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from svmcore.arrays import Floats
from svmcore.errors import InputError
from svmcore.estimators.base import BaseSVM, Callback, KernelOption
from svmcore.prediction.multiclass import pairs_of


class _Classifier(ClassifierMixin, BaseSVM):  # type: ignore[misc]
    decision_function_shape: str
    probability: bool

    def decision_function(self, X: Any) -> Floats:
        """The margin: positive for `classes_[1]`, or with more classes one score a class ("ovr") or pair ("ovo")."""
        rows = self._rows(X)
        return self.machine_.decision(rows, self.decision_function_shape)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the top "ovr" score or, with `probability=True`, the top class weight x probability."""
        rows = self._rows(X)
        labels: NDArray[Any] = self.classes_[self.machine_.predict(rows)]
        return labels

    def _has_probabilities(self) -> bool:
        if not self._calibrates:
            raise AttributeError("predict_proba needs probability=True")
        return True

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        rows = self._rows(X)
        return self.machine_.probabilities(rows)[0]

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        logs: Floats = np.log(self.predict_proba(X))
        return logs

    def functional_margin(self, X: Any, y: Any) -> Floats:
        """y f(x) for each row: 1 on the margin, negative when wrong. With more classes, the least over pairs."""
        rows = self._rows(X)
        scores, labels = self.machine_.decision(rows, "ovo"), np.asarray(y)
        if labels.shape != scores.shape[:1] or not np.isin(labels, self.classes_).all():
            raise InputError(f"y must give one of the classes {self.classes_.tolist()[:20]} for each row")
        codes = np.searchsorted(self.classes_, labels)[:, None]
        first, second = np.array(pairs_of(len(self.classes_))).T
        scores = -scores[:, None] if scores.ndim == 1 else scores
        margins: Floats = np.where(codes == first, scores, np.where(codes == second, -scores, np.inf)).min(axis=1)
        return margins

    def slack(self, X: Any, y: Any) -> Floats:
        """How far each row falls short of its margin."""
        return np.maximum(0, 1 - self.functional_margin(X, y))

    @property
    def class_weight_(self) -> Floats:
        return np.array(self._fitted.class_weight or np.ones(len(self.classes_)))

    @property
    def probA_(self) -> Floats:
        return np.empty(0) if self._fitted.platt is None else self._fitted.platt[:, 0]

    @property
    def probB_(self) -> Floats:
        return np.empty(0) if self._fitted.platt is None else self._fitted.platt[:, 1]


class _Regressor(RegressorMixin, BaseSVM):  # type: ignore[misc]
    def predict(self, X: Any) -> Floats:
        rows = self._rows(X)
        return self.machine_.decision(rows)

    def slack(self, X: Any, y: Any) -> Floats:
        """How far each target lies outside the tube of half-width `epsilon_`."""
        slack: Floats = np.maximum(0, np.abs(np.asarray(y, np.float64) - self.predict(X)) - self.epsilon_)
        return slack

    @property
    def epsilon_(self) -> float:
        """The tube's half-width: given for SVR, found for NuSVR."""
        return self._fitted.tube


class SVC(_Classifier):
    """C-support vector classification. `C=inf` is the hard margin."""

    _type = "svc"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelOption = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        loss: str = "auto",
        max_vectors: int | str | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())


class NuSVC(_Classifier):
    """Nu-support vector classification: `nu` bounds the share of margin errors from above."""

    _type = "nu_svc"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelOption = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())


class SVR(_Regressor):
    """Epsilon-support vector regression: errors within `epsilon` cost nothing."""

    _type = "svr"

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: KernelOption = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        loss: str = "auto",
        max_vectors: int | str | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())


class NuSVR(_Regressor):
    """Nu-support vector regression: the tube is as wide as leaves a share `nu` of the rows outside."""

    _type = "nu_svr"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelOption = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())


class OneClassSVM(OutlierMixin, BaseSVM):  # type: ignore[misc]
    """Anomaly detection: a boundary that leaves out at most a share `nu` of the rows."""

    _type = "one_class"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelOption = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, progress: Callback = None) -> Self:
        return super().fit(X, None, sample_weight, progress=progress)

    def decision_function(self, X: Any) -> Floats:
        """Negative for an anomaly."""
        rows = self._rows(X)
        return self.machine_.decision(rows)

    def score_samples(self, X: Any) -> Floats:
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> NDArray[Any]:
        """+1 for an inlier and -1 for an anomaly."""
        rows = self._rows(X)
        return self.machine_.predict(rows)

    def slack(self, X: Any) -> Floats:
        """How far each row lies outside the boundary."""
        return np.maximum(0, -self.decision_function(X))

    @property
    def offset_(self) -> Floats:
        return -self._fitted.intercept
