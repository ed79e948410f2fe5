"""Encoded rows and a spec, turned into the solver's inputs: defaults resolved, a regression target standardised."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix
from svmcore.control import Control
from svmcore.kernels import default_gamma, parse_kernel
from svmcore.model.metrics import mean_and_deviation
from svmcore.params import Loss, Params, SvmType, class_weights
from svmcore.prediction import Machine
from svmcore.preprocessing import Geometry
from svmcore.report import Label, Parameters, Tuning
from svmcore.spec import REGRESSORS, TrainSpec, applies
from svmcore.splitting import Fold, Splitter
from svmcore.svm import fit
from svmcore.svm.landmarks import Batches
from svmcore.svm.streaming import fit_batches
from svmcore.training.auto import Placed, Recipe, Sample, learn, recipes_for

Hyperparameters = Mapping[str, float]
"""Values for some of C, gamma, nu and epsilon, in the units that a user gives them in; under a recipe, factors on the
values that it learnt."""
Stream = Callable[[Callable[[Matrix], Matrix], Callable[[Floats], Floats]], Batches]
"""The passes over encoded rows that are not in memory, given what to make of their vectors and of their targets."""

# As a share of the held-out error, a tube this narrow costs no accuracy.
_TUBE = 0.1
_FEWEST_ROWS = 30  # to learn a kernel from
_LEARNING_SHARE = 0.4  # of the time that is left


@dataclass(frozen=True)
class Fit:
    """`tuning` is the search that led to it, in the values of `parameters`. It is `cut_short` if learning was."""

    machine: Machine
    geometry: Geometry | None
    parameters: Parameters
    tuning: Tuning | None
    cut_short: bool


class Trainer:
    """`y` holds class codes, numbers, or is None; `target` is `y` as the solver sees it.

    `recipes` are the ways in which kernel="auto" may learn from these rows, the default first.
    """

    def __init__(
        self,
        spec: TrainSpec,
        svm_type: SvmType,
        X: Matrix,
        y: NDArray[Any] | None,
        weight: Floats,
        classes: Sequence[Label] | None,
        splitter: Splitter,
        placed: Placed,
    ) -> None:
        self.spec, self.type, self.X, self.y, self.weight, self.classes = spec, svm_type, X, y, weight, classes
        self.splitter, self.placed = splitter, placed
        self.kernel = parse_kernel("rbf" if spec.kernel == "auto" else spec.kernel)
        self.recipe: Recipe | None = None
        self.geometry: Geometry | None = None
        usual: Loss = "squared_hinge" if isinstance(spec.max_vectors, int) else "hinge"
        self.loss = usual if spec.loss == "auto" else spec.loss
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
        automatic = spec.learns_kernel and svm_type in ("svc", "svr") and max(len(weight), weight.sum()) >= _FEWEST_ROWS
        self.recipes = recipes_for(placed) if automatic else []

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

    def take(self, rows: Indices) -> "Trainer":
        """On some of the rows, with the same classes, class weights and unit for the target."""
        assert self.y is not None and self.target is not None
        part = copy.copy(self)
        part.X, part.y, part.target, part.weight = self.X[rows], self.y[rows], self.target[rows], self.weight[rows]
        part.splitter = self.splitter.take(rows)
        return part

    def learnt(self, recipe: Recipe | None, control: Control) -> "Trainer":
        """With the recipe's kernel, and the geometry and defaults that these rows give it, if they are enough."""
        assert self.target is not None
        spec, class_weight = self.spec, None if self.class_weight is None else np.array(self.class_weight)
        result = copy.copy(self)
        result.recipe = recipe or self.recipes[0]
        sample = Sample.of(self.X, self.target, self.weight, class_weight, self.splitter, spec.seed)
        if sample is None:
            return result
        found = learn(recipe, sample, self.placed, None if spec.loss == "hinge" else spec.C, control)
        result.recipe, result.kernel, result.geometry = found.recipe, parse_kernel(found.recipe.kernel), found.geometry
        result.X = result.mapped(self.X)
        result.loss = "hinge" if spec.loss == "hinge" or math.inf == spec.C else "squared_hinge"
        # The squared loss pulls on a usual row with 2 C times its residual, and the hinge loss with C.
        values = {"gamma": found.gamma, "C": found.C * (2 * max(found.residual, 0.05) if result.loss == "hinge" else 1)}
        values |= {"epsilon": _TUBE * found.residual * self.deviation} if self.type == "svr" else {}
        result.defaults = self.defaults | {name: value for name, value in values.items() if getattr(spec, name) is None}
        return result

    def mapped(self, X: Matrix) -> Matrix:
        return X if self.geometry is None else self.geometry.apply(X)

    def values(self, hyperparameters: Hyperparameters) -> dict[str, float]:
        if self.recipe is None:
            return {**self.defaults, **hyperparameters}
        return {name: value * hyperparameters.get(name, 1) for name, value in self.defaults.items()}

    def params(self, hyperparameters: Hyperparameters) -> Params:
        spec, values = self.spec, self.values(hyperparameters)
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
            loss=self.loss,
            max_vectors=None if spec.max_vectors == "all" else spec.max_vectors,
        )

    def fit(self, tuning: Tuning | None, control: Control, stream: Stream | None = None) -> Fit:
        """Learn the recipe that `tuning` chose, or else the default one, and fit with the hyperparameters it chose.

        With a `stream`, this trainer's rows are a sample of it, and the fit takes the stream's.
        """
        trainer, best, start, cut_short = self, tuning.best if tuning else {}, 0.0, False
        if self.recipes:
            chosen = (one for one in self.recipes if tuning and one == (tuning.kernel, tuning.geometry))
            start = 0.05 if stream else 0.4
            learning = control.part(None, 0, start, _LEARNING_SHARE * control.remaining())
            trainer, cut_short = self.learnt(next(chosen, None), learning), learning.expired()
        machine = trainer._solve(best, control.part(None, start, 1), stream)
        tuning = tuning and trainer._in_values(tuning)
        return Fit(machine, trainer.geometry, trainer._parameters(best), tuning, cut_short)

    def _parameters(self, hyperparameters: Hyperparameters) -> Parameters:
        shown = {name: "inf" if value == math.inf else value for name, value in self.values(hyperparameters).items()}
        geometry = self.recipe.geometry if self.recipe and self.geometry else "standard"
        kernel = str(self.params(hyperparameters).kernel)
        return Parameters.model_validate({"kernel": kernel, "geometry": geometry, "loss": self.loss, **shown})

    def _in_values(self, tuning: Tuning) -> Tuning:
        def absolute(given: Hyperparameters) -> dict[str, float]:
            return {name: self.values(given)[name] for name in given}

        grid = [one.model_copy(update={"parameters": absolute(one.parameters)}) for one in tuning.grid]
        return tuning.model_copy(update={"best": absolute(tuning.best), "grid": grid})

    def _solve(self, hyperparameters: Hyperparameters, control: Control, stream: Stream | None) -> Machine:
        """A machine that answers in the target's own units."""
        control.report(0)
        params = self.params(hyperparameters)
        if stream is None:
            machine = fit(self.X, self.target, params, self.weight, control, self.classes, self.splitter)
        else:
            batches = stream(self.mapped, lambda y: (y - self.mean) / self.unit)
            machine = fit_batches(batches, len(self.classes or ()), replace(params, loss="squared_hinge"), control)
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
