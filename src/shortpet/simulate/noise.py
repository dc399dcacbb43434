"""Noise without a reconstruction, and a measure of any noise."""

import numpy as np

from shortpet.core.arrays import Array
from shortpet.imaging.smoothing import smooth

LIVER_SUV = 2.2
"""Noise levels are stated as the coefficient of variation in tissue of this uptake."""


def liver_like(clean: Array) -> Array:
    """The voxels in which noise is measured: those near the liver's uptake, else all tissue."""
    near = (clean > 0.6 * LIVER_SUV) & (clean < 1.4 * LIVER_SUV)
    return np.asarray(near if near.sum() > 500 else clean > 0.2 * min(clean.max(), 1))


def noise_level(noisy: Array, clean: Array, region: Array) -> float:
    """The coefficient of variation in `region`, scaled to the liver's uptake as counts would."""
    variance = np.mean((noisy[region] - clean[region]) ** 2)
    return float(np.sqrt(variance / (clean[region].mean() * LIVER_SUV)))


def add_image_noise(
    rng: np.random.Generator,
    clean: Array,
    level: float,
    grain_voxels: float,
    power: float = 1.0,
    skew: float = 1.0,
) -> Array:
    """Unbiased, correlated noise whose variance follows uptake^power.

    It is log-normal at a `skew` of 1 and Gaussian at 0. It is far quicker than a reconstruction,
    which suits the many frames of a dynamic study.
    """
    white = rng.standard_normal(clean.shape, dtype=np.float32)
    grain = smooth(white, np.ones(3), grain_voxels)
    grain /= grain.std()
    relative = level**2 * (np.maximum(clean, 0.1) / np.float32(LIVER_SUV)) ** np.float32(power - 2)
    sigma_squared = np.log1p(relative)
    log_normal = np.exp(np.sqrt(sigma_squared) * grain - sigma_squared / 2)
    return np.asarray(clean * (skew * log_normal + (1 - skew) * (1 + np.sqrt(relative) * grain)))
