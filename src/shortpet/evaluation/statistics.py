"""Intervals and rank statistics."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv

from shortpet.core.arrays import Array

_RESAMPLES = 2000


def exact_interval(count: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval of a rate."""
    low = betaincinv(count, total - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, total - count, 0.975) if count < total else 1.0
    return float(low), float(high)


def patient_bootstrap(counts: Sequence[int], totals: Sequence[int]) -> tuple[float, float]:
    """The 95% interval of a pooled rate, resampling patients: their lesions are not independent."""
    share = np.full(len(totals), 1 / len(totals))
    drawn = np.random.default_rng(0).multinomial(len(totals), share, _RESAMPLES)
    low, high = np.quantile(drawn @ counts / (drawn @ totals), [0.025, 0.975])
    return float(low), float(high)


def _ranks(values: Array) -> Array:
    _, place, repeats = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(repeats) - (repeats - 1) / 2)[place])


def correlation(first: Array, second: Array) -> float | None:
    """Pearson's r; None if either is constant."""
    if first.size < 2 or not np.ptp(first) or not np.ptp(second):
        return None
    return float(np.corrcoef(first, second)[0, 1])


def spearman(first: Array, second: Array) -> float | None:
    return correlation(_ranks(first), _ranks(second))
