"""A trained model: an encoder, a machine and their report, and the file that holds them."""

from svmcore.kernels.compiling import announce_compiling
from svmcore.model.scored import Scored
from svmcore.model.trained import Model, load
from svmcore.spec import Output, Shape

__all__ = ["Model", "Output", "Scored", "Shape", "load"]

announce_compiling()
