"""Encoded rows and a spec, turned into the solver's inputs: defaults resolved, a regression target standardised."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from svmcore.arrays import Floats, Matrix
from svmcore.control import Control
from svmcore.kernels import default_gamma, parse_kernel
from svmcore.model.metrics import mean_and_deviation
from svmcore.params import Params, SvmType, class_weights
from svmcore.prediction import Machine
from svmcore.report import Label, Parameters
from svmcore.spec import REGRESSORS, TrainSpec, applies
from svmcore.splitting import Fold, Splitter
from svmcore.svm import fit

Hyperparameters = Mapping[str, float]
"""Values for some of C, gamma, nu and epsilon, in the units that a user gives them in."""


class Trainer:
    """`y` holds class codes, numbers, or is None; `target` is `y` as the solver sees it."""

    def __init__(
        self,
        spec: TrainSpec,
        svm_type: SvmType,
        X: Matrix,
        y: NDArray[Any] | None,
        weight: Floats,
        classes: Sequence[Label] | None,
        splitter: Splitter,
    ) -> None:
        self.spec, self.type, self.X, self.y, self.weight, self.classes = spec, svm_type, X, y, weight, classes
        self.splitter, self.kernel = splitter, parse_kernel(spec.kernel)
        self.target, self.mean, self.unit, self.deviation = y, 0.0, 1.0, 1.0
        self.class_weight = None
        if y is not None and classes is not None:
            self.class_weight = class_weights(_by_label(spec.class_weight, classes), classes, y, weight)
        elif y is not None:
            mean, deviation = mean_and_deviation(y, weight)
            self.deviation = deviation or 1.0
            if spec.scale:
                self.target, self.mean, self.unit = (y - mean) / self.deviation, mean, self.deviation
        self.defaults = self._defaults()

    def _defaults(self) -> dict[str, float]:
        """The value of every option that this type and kernel read."""
        spec = self.spec
        usual = {"C": 1.0, "nu": 0.05 if self.type == "one_class" else 0.5, "epsilon": 0.1 * self.deviation}
        values = {name: value for name, value in usual.items() if applies(name, self.type)}
        values |= {name: getattr(spec, name) for name in values if getattr(spec, name) is not None}
        if self.kernel.uses_gamma:
            gamma = spec.gamma or "scale"
            values["gamma"] = default_gamma(self.X, self.weight, gamma) if isinstance(gamma, str) else gamma
        return values

    def folds(self) -> list[Fold]:
        """The folds on which to compare candidates."""
        return self.splitter.folds(len(self.weight), self.y, self.spec.seed)

    def params(self, hyperparameters: Hyperparameters) -> Params:
        spec, values = self.spec, {**self.defaults, **hyperparameters}
        return Params(
            type=self.type,
            kernel=self.kernel.resolved(gamma=values.get("gamma"), degree=spec.degree, coef0=spec.coef0),
            C=values.get("C", 1.0),
            nu=values.get("nu", 0.5),
            epsilon=values.get("epsilon", 0.0) / self.unit,
            tol=spec.tol,
            class_weight=self.class_weight,
            probability=spec.probability,
            seed=spec.seed,
            max_iter=spec.max_iter or -1,
            device=spec.device,
            loss="squared_hinge" if isinstance(spec.max_vectors, int) else "hinge",
            max_vectors=None if spec.max_vectors == "all" else spec.max_vectors,
        )

    def parameters(self, hyperparameters: Hyperparameters) -> Parameters:
        values = {**self.defaults, **hyperparameters}
        shown = {name: "inf" if value == math.inf else value for name, value in values.items()}
        return Parameters.model_validate({"kernel": str(self.params(hyperparameters).kernel), **shown})

    def fit(self, hyperparameters: Hyperparameters, control: Control) -> Machine:
        """A machine that answers in the target's own units."""
        control.report(0)
        machine = fit(
            self.X, self.target, self.params(hyperparameters), self.weight, control, self.classes, self.splitter
        )
        if self.type not in REGRESSORS or not self.spec.scale:
            return machine
        intercept = machine.intercept * self.unit + self.mean
        return replace(machine, dual_coef=machine.dual_coef * self.unit, intercept=intercept)


def ran_out_of_time(machine: Machine) -> bool:
    """A fit keeps time for its audit, so it can stop for max_time before its control has expired."""
    return machine.certificate is not None and machine.certificate.stop_reason == "max_time"


def label_of(text: str, classes: Sequence[Label]) -> Label:
    """The label that an option spells, since options are text; or `text` itself if it spells none."""
    if isinstance(classes[0], str):
        return text
    spellings = {
        text: label for label in classes for text in (str(label).lower(), f"{label}.0", str(label).removesuffix(".0"))
    }
    return spellings.get(text.lower().removeprefix("+"), text)


def _by_label(option: Any, classes: Sequence[Label]) -> Any:
    return {label_of(text, classes): factor for text, factor in option.items()} if isinstance(option, dict) else option
