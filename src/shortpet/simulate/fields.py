"""Smooth random fields, for texture and for bending shapes."""

import numpy as np
from numpy.typing import ArrayLike

from shortpet.core.arrays import Array
from shortpet.imaging.resample import apply_along


def random_field(
    rng: np.random.Generator, shape: tuple[int, ...], spacing: ArrayLike, scale_mm: float
) -> Array:
    """Gaussian values of unit variance that change over about `scale_mm`."""
    bases = []
    for size, step in zip(shape, np.asarray(spacing), strict=True):
        position = np.arange(size) * step / scale_mm + 1 + rng.random()
        distance = position[:, None] - np.arange(int(position[-1]) + 3)
        weights = np.exp(-np.minimum(distance**2, 20)) * (np.abs(distance) < 4)
        bases.append((weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32))
    values = rng.standard_normal([basis.shape[1] for basis in bases], dtype=np.float32)
    for axis, basis in enumerate(bases):
        values = apply_along(basis, values, axis)
    return values


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
