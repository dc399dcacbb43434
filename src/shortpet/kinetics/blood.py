"""Making a measured blood curve fit to be an input function."""

from dataclasses import replace

import numpy as np

from shortpet.core.errors import InputError, warn
from shortpet.core.input_function import InputFunction
from shortpet.core.units import Unit
from shortpet.core.volume import DynamicSeries
from shortpet.imaging.suv import conversion_factor

LATEST_FIRST_SAMPLE_S = 120.0
MAX_EXTENSION = 0.75
"""How far the tail may be extended, as a share of the measured curve's length."""
_CREDIBLE_LATE_BLOOD_SUV = (0.1, 20.0)


def prepare_input(
    blood: InputFunction, series: DynamicSeries, plasma_ratio: float
) -> InputFunction:
    """The curve from the injection to the last frame's end, in the unit of the image."""
    blood = extend_tail(from_injection(blood), float(series.timing.end_s.max()))
    _check_level(blood, series)
    blood = replace(
        blood.scaled(conversion_factor(blood.unit, series.unit, series.scan)), unit=series.unit
    )
    if plasma_ratio == 1:
        return blood
    if blood.kind == "plasma":
        warn("The plasma ratio was not applied: the blood curve is already plasma.")
        return blood
    source = f"{blood.source}, whole blood x {plasma_ratio:g}"
    return replace(blood.scaled(plasma_ratio), kind="plasma", source=source)


def from_injection(blood: InputFunction) -> InputFunction:
    """Start the curve at the injection, and refuse one whose bolus was not sampled."""
    after = blood.time_s > 0
    at_zero = float(blood.at(min(0.0, blood.end_s)))
    started = after.any() and at_zero > 0.5 * blood.values.max()
    if not after.any() or (blood.time_s[after][0] > LATEST_FIRST_SAMPLE_S and not started):
        raise InputError(
            f"The blood curve has no sample in the first {LATEST_FIRST_SAMPLE_S / 60:g} minutes "
            "after injection. Without the bolus its integral is too small and Ki too high. "
            "Supply the whole curve, or give --population-input."
        )
    time, values = blood.time_s[after], blood.values[after]
    if values.argmax() == 0 and time[0] > 45 and not started:
        warn(
            f"The blood curve is highest at its first sample ({time[0]:g} s), so it may "
            "miss the peak."
        )
    return replace(blood, time_s=np.r_[0, time], values=np.r_[at_zero, values])


def extend_tail(blood: InputFunction, until_s: float) -> InputFunction:
    """Continue the curve with one exponential, fitted to its last half."""
    missing_s = until_s - blood.end_s
    if missing_s <= 0:
        return blood
    if missing_s > MAX_EXTENSION * blood.end_s:
        raise InputError(
            f"The blood curve ends at {blood.end_s / 60:.1f} min and the scan at "
            f"{until_s / 60:.1f} min; at most {MAX_EXTENSION:.0%} of its length is extrapolated. "
            "Check the unit of its times, or supply later samples."
        )
    # A short gap is bridged by the slope nearby, a long one by more of the tail.
    span_s = np.clip(3 * missing_s, blood.end_s / 4, blood.end_s / 2)
    count = max(int((blood.time_s >= blood.end_s - span_s).sum()), 2)
    time, values = blood.time_s[-count:], blood.values[-count:]
    if (values > 0).sum() < 2:
        raise InputError("The blood curve ends before the scan, in values that are not positive.")
    rate, level = np.polyfit(time[values > 0] - blood.end_s, np.log(values[values > 0]), 1)
    added = np.linspace(0, missing_s, int(missing_s // 30) + 2)[1:]
    if missing_s > 0.1 * blood.end_s:
        warn(
            f"The blood curve was extrapolated from {blood.end_s / 60:.1f} to "
            f"{until_s / 60:.1f} min."
        )
    return replace(
        blood,
        time_s=np.r_[blood.time_s, blood.end_s + added],
        values=np.r_[blood.values, np.exp(level + rate * added)],
        source=f"{blood.source}, extended from {blood.end_s / 60:.1f} min",
    )


def _check_level(blood: InputFunction, series: DynamicSeries) -> None:
    """Point out kBq taken for Bq and the like, where dose and weight allow it."""
    scan = series.scan
    if blood.unit is Unit.BQ_ML and scan.dose_mbq and scan.weight_kg:
        late = float(blood.at(series.timing.middle_s.max()))
        suv = late * conversion_factor(Unit.BQ_ML, Unit.SUV_BW, scan)
        if not _CREDIBLE_LATE_BLOOD_SUV[0] < suv < _CREDIBLE_LATE_BLOOD_SUV[1]:
            warn(f"Late blood has an SUV of {suv:.3g}, where FDG gives about 2. Check its unit.")
