"""The candidates of a search: a coarse grid in steps of 4, then its winner's neighbours at steps of 2."""

import math
from itertools import product

from svmcore.training.trainer import Hyperparameters, Trainer

# Each runs from the most regularised value to the least. gamma and epsilon are multiples of their defaults.
_AXES = {
    "gamma": [4.0**power for power in range(-4, 4)],
    "C": [4.0**power for power in range(-2, 7)],
    "nu": [0.8 / 2**power for power in range(8)],
    "epsilon": [4.0, 2.0, 1.0, 0.25],
}


class ParameterGrid:
    """gamma is crossed with the option that regularises. A third option varies only around their winner."""

    def __init__(self, trainer: Trainer) -> None:
        self._defaults = trainer.defaults
        self.options = [name for name in _AXES if name in trainer.defaults and getattr(trainer.spec, name) is None]
        self._crossed = self.options[: 2 if "gamma" in self.options else 1]

    def coarse(self) -> list[dict[str, float]]:
        start = {name: self._defaults[name] for name in self.options}
        return [
            start | dict(zip(self._crossed, pick, strict=True)) for pick in product(*map(self._axis, self._crossed))
        ]

    def around(self, centre: dict[str, float]) -> list[dict[str, float]]:
        def near(name: str) -> list[float]:
            step, most = (math.sqrt(2), 1.0) if name == "nu" else (2.0, math.inf)
            return [centre[name] / step, centre[name], min(centre[name] * step, most)]

        square = [centre | dict(zip(self._crossed, pick, strict=True)) for pick in product(*map(near, self._crossed))]
        return square + [
            centre | {name: value} for name in self.options[len(self._crossed) :] for value in self._axis(name)
        ]

    def is_underfit(self, hyperparameters: Hyperparameters) -> bool:
        """Whether C is below its usual value. A wide kernel varies as gamma does, so there it takes C / gamma."""
        width = self._defaults["gamma"] / hyperparameters["gamma"] if "gamma" in hyperparameters else 1.0
        return hyperparameters.get("C", math.inf) < max(1.0, width)

    def _axis(self, name: str) -> list[float]:
        unit = self._defaults[name] if name in ("gamma", "epsilon") else 1.0
        return [unit * value for value in _AXES[name]]


def flexibility(hyperparameters: Hyperparameters) -> tuple[float, ...]:
    """Sorts candidates from the most regularised."""
    return (
        hyperparameters.get("C", 0),
        -hyperparameters.get("nu", 0),
        hyperparameters.get("gamma", 0),
        -hyperparameters.get("epsilon", 0),
    )
