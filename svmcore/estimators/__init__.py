"""The five SVM types as scikit-learn estimators."""

from svmcore.estimators.types import SVC, SVR, NuSVC, NuSVR, OneClassSVM

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
