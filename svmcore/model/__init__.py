"""A trained model: an encoder, a machine and their report, and the file that holds them."""

from svmcore.model.trained import Model, Output, Scored, Shape, load

__all__ = ["Model", "Output", "Scored", "Shape", "load"]
