"""From rows and parameters to a fitted machine."""

from svmcore.fitting.fitter import Fitter, fit

__all__ = ["Fitter", "fit"]
