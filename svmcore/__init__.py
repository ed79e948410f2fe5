"""Support vector machines: training with a proof of optimality, and fast scoring.

Names are imported when first used, so that a process that only scores never pays for scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svmcore.control import Progress as Progress
    from svmcore.errors import FitWarning as FitWarning
    from svmcore.errors import InputError as InputError
    from svmcore.estimators.types import SVC as SVC
    from svmcore.estimators.types import SVR as SVR
    from svmcore.estimators.types import NuSVC as NuSVC
    from svmcore.estimators.types import NuSVR as NuSVR
    from svmcore.estimators.types import OneClassSVM as OneClassSVM
    from svmcore.model.trained import Model as Model
    from svmcore.model.trained import load as load
    from svmcore.spec import TrainSpec as TrainSpec
    from svmcore.training.run import train as train
    from svmcore.warming import warm_up as warm_up

_HOMES = {
    "control": ["Progress"],
    "errors": ["FitWarning", "InputError"],
    "estimators": ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"],
    "model": ["Model", "load"],
    "spec": ["TrainSpec"],
    "training": ["train"],
    "warming": ["warm_up"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"svmcore.{module}"), name)
    raise AttributeError(f"module 'svmcore' has no attribute {name!r}")
