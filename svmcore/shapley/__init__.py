"""Shapley values of a kernel expansion, over the user's own columns."""

from svmcore.shapley.explainer import Explainer
from svmcore.shapley.reference import Reference

__all__ = ["Explainer", "Reference"]
