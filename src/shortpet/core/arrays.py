"""Names for arrays and for boxes cut out of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Box = tuple[slice, ...]


def bounding_box(mask: Array) -> Box:
    """The smallest box that holds every true element; of size zero if there is none."""
    box: list[slice] = []
    for axis in range(mask.ndim):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        hits = np.flatnonzero(mask[tuple(box)].any(axis=others))
        if not hits.size:
            return (slice(0, 0),) * mask.ndim
        box.append(slice(int(hits[0]), int(hits[-1]) + 1))
    return tuple(box)


def clipped_box(low: Iterable[float], high: Iterable[float], shape: Iterable[int]) -> Box:
    """The indices from `low` up to but excluding `high`, rounded outwards, that lie in `shape`."""
    return tuple(
        slice(min(max(int(np.floor(a)), 0), size), min(max(int(np.ceil(b)), 0), size))
        for a, b, size in zip(low, high, shape, strict=True)
    )


def grown(box: Box, margins: Iterable[float], shape: Iterable[int]) -> Box:
    """`box` with a margin along each axis, as far as `shape` allows."""
    pairs = list(zip(box, margins, strict=True))
    return clipped_box([s.start - m for s, m in pairs], [s.stop + m for s, m in pairs], shape)


def relative_to(box: Box, outer: Box) -> Box:
    """The same voxels as `box`, indexed within the array cut out by `outer`."""
    return tuple(
        slice(s.start - o.start, s.stop - o.start) for s, o in zip(box, outer, strict=True)
    )
