"""The five SVM types as scikit-learn estimators."""

from svmcore.estimators.types import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from svmcore.kernels.compiling import announce_compiling

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]

announce_compiling()
