"""Kernels: their algebra, their expression strings and their tiled, compiled evaluation."""

from svmcore.kernels.algebra import Factor, Kernel, Term, laplacian, linear, poly, rbf, sigmoid
from svmcore.kernels.expression import parse_kernel
from svmcore.kernels.gamma import default_gamma
from svmcore.kernels.mercer import MercerCheck, mercer_check

__all__ = [
    "Factor",
    "Kernel",
    "MercerCheck",
    "Term",
    "default_gamma",
    "laplacian",
    "linear",
    "mercer_check",
    "parse_kernel",
    "poly",
    "rbf",
    "sigmoid",
]
