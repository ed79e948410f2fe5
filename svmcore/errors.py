"""What svmcore raises and warns with. Every message says what is wrong, where, and what to do."""


class InputError(ValueError):
    """Data or options that cannot be used as they are."""


class LimitError(InputError):
    """Input past a stated limit."""


class ModelFileError(InputError):
    """A model file that is damaged, inconsistent or of an unknown format."""


class FitWarning(UserWarning):
    """A fit gave a usable model with something its user should know, such as stopping short."""
