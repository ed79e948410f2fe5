"""From a user's data to a model: encoding, tuning, fitting and validation."""

from svmcore.training.run import train

__all__ = ["train"]
