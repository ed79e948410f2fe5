"""From rows and parameters to a fitted machine."""

from svmcore.svm.fitter import Fitter, fit

__all__ = ["Fitter", "fit"]
