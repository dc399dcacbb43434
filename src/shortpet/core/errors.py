"""What can go wrong, in the words that reach the user."""

import warnings


class InputError(ValueError):
    """The input cannot give a trustworthy result. The message names the cause and the remedy."""


class Cancelled(Exception):
    """The user stopped the work."""


class ResultWarning(UserWarning):
    """The result stands, but whoever publishes it should know this. Jobs record every one."""


def warn(message: str) -> None:
    warnings.warn(message, ResultWarning, stacklevel=2)
