"""What can go wrong, in the words that reach the user."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """The input cannot give a trustworthy result. The message names the cause and the remedy."""


class Cancelled(Exception):
    """The user stopped the work."""


class ResultWarning(UserWarning):
    """The result stands, but whoever publishes it should know this. Jobs record every one."""


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    if (collected := _collected.get()) is None:
        warnings.warn(message, ResultWarning, stacklevel=2)
    elif message not in collected:
        collected.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Unlike `warnings.catch_warnings`, this keeps apart the cases that run in one worker's
    threads.
    """
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


EXPECTED_FAILURES = (InputError, OSError, MemoryError, ModuleNotFoundError, FloatingPointError)
"""What a user can cause and mend. Anything else is a defect, and keeps its traceback."""


def explain(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"This needs the package {error.name}, which is not installed. Install it with pip."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Close other programs, or crop the image."
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}. Check the path, its permissions and free space."
    return str(error)
