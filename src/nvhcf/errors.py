"""What can go wrong. Every message names the cause and the fix."""


class NVHCFError(Exception):
    """A problem that the caller can put right."""


class InputError(NVHCFError, ValueError):
    """A table, an id, an argument or a setting cannot be used as given."""


class ModelFileError(NVHCFError):
    """A model file is missing, damaged, foreign or newer than this release, or cannot be written."""


class NotFittedError(NVHCFError):
    """The call needs a trained model."""


class DataWarning(UserWarning):
    """The input was used, but a part of it was left out or looks mistaken."""
