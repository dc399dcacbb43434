"""Progress reporting. A callback cancels the work by raising `Cancelled`."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the finished share, 0 to 1, and what is being done."""


def silent(fraction: float, message: str) -> None:
    """Report nothing."""


def part(progress: Progress, start: float, stop: float) -> Progress:
    """The callback for a step that takes up `start` to `stop` of the whole."""
    return lambda fraction, message: progress(start + fraction * (stop - start), message)
