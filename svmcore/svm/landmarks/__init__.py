"""A fit over a bounded set of landmark rows, in time linear in the rows. `newton.py` states its problem."""

from svmcore.svm.landmarks.batches import Batch, Batches, batches_of
from svmcore.svm.landmarks.fit import LandmarkFitter

__all__ = ["Batch", "Batches", "LandmarkFitter", "batches_of"]
