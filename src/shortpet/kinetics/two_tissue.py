"""The two-tissue compartment model, for a region's curve."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import least_squares, nnls

from shortpet.core.arrays import Array
from shortpet.core.input_function import InputFunction
from shortpet.kinetics.curves import evenly_sampled, washed_out
from shortpet.kinetics.regions import RegionCurve

_FAST_RATES = np.geomspace(0.03, 6, 14)
_SLOW_RATES = np.array([0, 0.003, 0.01, 0.025])


@dataclass(frozen=True, eq=False)
class TwoTissue:
    """Per minute. C = (1 - vB) * tissue + vB * blood."""

    k1: float
    k2: float
    k3: float
    k4: float
    blood_volume: float
    fitted: Array
    """The model's value in each frame."""

    @property
    def ki(self) -> float:
        return self.k1 * self.k3 / (self.k2 + self.k3)


def fit_two_tissue(curve: RegionCurve, blood: InputFunction, reversible: bool) -> TwoTissue | None:
    """Weighted by duration; k4 is 0 unless `reversible`. None if the region is nearly all blood.

    The model is two exponentials and a blood term. Only their rates need a search.
    """
    even, window = evenly_sampled(blood), (curve.start_s, curve.end_s)
    weight = np.sqrt(curve.duration_s) / np.abs(curve.values).max()
    vascular = blood.mean(*window)

    def term(rate: float) -> Array:
        return replace(even, values=washed_out(even, rate)).mean(*window)

    def linear_fit(fast: Array, slow: Array) -> tuple[Array, Array]:
        design = np.column_stack([fast, slow, vascular])
        amplitudes = nnls(design * weight[:, None], curve.values * weight)[0]
        return amplitudes, design @ amplitudes

    def misfit(fast: Array, slow: Array) -> Array:
        return np.asarray((linear_fit(fast, slow)[1] - curve.values) * weight)

    slow_rates = _SLOW_RATES if reversible else _SLOW_RATES[:1]
    terms = {rate: term(rate) for rate in (*_FAST_RATES, *slow_rates)}
    start = min(
        product(_FAST_RATES, slow_rates),
        key=lambda r: np.sum(misfit(terms[r[0]], terms[r[1]]) ** 2),
    )
    free = 1 + reversible
    found = least_squares(
        lambda rates: misfit(term(rates[0]), term(rates[1]) if reversible else terms[0]),
        np.add(start, 1e-4)[:free],
        bounds=([0.02, 0][:free], [20, 0.1][:free]),
        x_scale=[0.3, 0.005][:free],
        gtol=1e-12,
    ).x
    fast, slow = found[0], found[1] if reversible else 0.0
    (first, second, blood_volume), fitted = linear_fit(term(fast), term(slow))
    if blood_volume > 0.9 or first + second <= 0 or first * fast + second * slow <= 0:
        return None
    k2 = (first * fast + second * slow) / (first + second)
    k4 = fast * slow / k2
    rates = (
        (first + second) / (1 - blood_volume),
        k2,
        max(fast + slow - k2 - k4, 0),
        k4,
        blood_volume,
    )
    k1, k2, k3, k4, blood_volume = map(float, rates)
    return TwoTissue(k1, k2, k3, k4, blood_volume, fitted)
