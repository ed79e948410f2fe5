"""`kernel="auto"`: a geometry, a gamma and a C learnt from the training rows. docs/auto.md explains the method.

`sample` picks the rows, `columns` bins them, `pilot` finds where along each column the target changes, `maps` spends
distance there, and `descent` fits each column's weight, gamma and C to the held-out loss of `local_fit`.
`rival` then sets plain RBF against the result.
"""

from svmcore.training.auto.columns import Placed
from svmcore.training.auto.recipes import Learnt, Recipe, learn, recipes_for
from svmcore.training.auto.sample import Sample

__all__ = ["Learnt", "Placed", "Recipe", "Sample", "learn", "recipes_for"]
