"""The input function from the images themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError, warn
from shortpet.core.input_function import InputFunction
from shortpet.core.segments import Segments
from shortpet.core.volume import DynamicSeries, Volume
from shortpet.imaging.blood_pool import (
    BloodPool,
    find_in_first_pass,
    find_in_late_image,
    given_pool,
)
from shortpet.imaging.body import body_mask
from shortpet.imaging.frames import mean_image, numbered_frames
from shortpet.imaging.suv import convert
from shortpet.kinetics.population import population_input, scaled_population
from shortpet.kinetics.regions import RegionCurve, region_curve
from shortpet.kinetics.sampling import fit_vessel, guarded, pool_at, recovered

_BOLUS_STARTS_BY_S = 20.0
_FIRST_PASS_S = 50.0
_EARLY_S = 240.0
_TAIL_FROM_S = 300.0
_LATE_FRAMES = 4
_WIDE_GAP = 0.8
"""In the logarithm of time. Across such a gap only a gentle curve can be trusted."""


@dataclass(frozen=True, eq=False)
class ImageInput:
    curve: InputFunction
    samples: RegionCurve
    pool: BloodPool
    image: Volume
    """The image in which the pool is best seen."""
    is_population: bool


def late_image(study: Sequence[DynamicSeries]) -> Volume:
    """The mean of the last few frames that share the last one's grid."""
    part = numbered_frames(study)[-1][0]
    start = part.timing.start_s.min(axis=1)
    return mean_image(
        part.select(np.flatnonzero(start >= 0.5 * start.max())[-_LATE_FRAMES:].tolist())
    )


def _first_pass(study: Sequence[DynamicSeries]) -> tuple[Volume, Array] | None:
    """The image of the bolus with its body mask; None if no short frame saw it."""
    part = min(study, key=lambda series: series.timing.start_s.min())
    start, end = part.timing.start_s.min(axis=1), part.timing.end_s.max(axis=1)
    early = np.flatnonzero(end <= _EARLY_S)
    if not early.size:
        return None
    totals = np.nansum(
        part.select(early.tolist()).slab(*[slice(None, None, 4)] * 3), axis=(1, 2, 3)
    )
    arrival = start[early[np.argmax(totals > 0.3 * totals.max())]]
    frames = early[(start[early] >= arrival) & (start[early] < arrival + _FIRST_PASS_S)]
    # Fat and muscle, which outline the body, fill only later.
    settled = np.flatnonzero(start <= max(3 * _EARLY_S, start.min()))[-3:]
    return mean_image(part.select(frames.tolist())), body_mask(
        mean_image(part.select(settled.tolist()))
    )


def _sample(
    study: Sequence[DynamicSeries], mask: Segments | None, point: ArrayLike | None
) -> tuple[RegionCurve, BloodPool, Volume]:
    late = late_image(study)
    if mask is not None:
        pool = guarded(given_pool(mask), late)
        return region_curve(study, pool.segment, pool.grid), pool, late
    bolus = _first_pass(study)
    if point is not None:
        seen = bolus[0] if bolus and bolus[0].geometry.contains(point) else late
        pool = guarded(pool_at(seen, point), late)
        return region_curve(study, pool.segment, pool.grid), pool, seen
    if bolus and (found := find_in_first_pass(*bolus)) and found.centreline is not None:
        vessel, pool = fit_vessel(bolus[0], found.centreline), guarded(found, late)
        samples, recovery = recovered(study, pool, vessel)
        detail = f" ({vessel.diameter_mm:.0f} mm wide; corrected for a recovery of {recovery:.0%})"
        return samples, replace(pool, description=pool.description + detail), bolus[0]
    if found := find_in_late_image(late, body_mask(late)):
        pool = guarded(found, late) if found.centreline is not None else found
        return region_curve(study, pool.segment, pool.grid), pool, late
    raise InputError(
        "No credible aorta was found. Give --blood-mask or --blood-point, or a blood file with "
        "--input-function."
    )


def _fitted_tail(samples: RegionCurve, time_s: Array) -> Array:
    """The population curve, bent smoothly through the samples; BIC decides by how much."""
    population = population_input()

    def shape(at_s: Array) -> Array:
        return population.at(np.minimum(at_s, population.end_s))

    windows = np.linspace(samples.start_s, samples.end_s, 9)
    ratio = samples.values / shape((windows[1:] + windows[:-1]) / 2).mean(axis=0)
    x, weights, count = np.log(samples.middle_s), np.sqrt(samples.duration_s + 1), len(ratio)
    highest = 2 if np.diff(x).max(initial=0) > _WIDE_GAP else 5
    fits = [
        np.polynomial.Polynomial.fit(x, ratio, degree, w=weights)
        for degree in range(min(highest, (count - 1) // 2) + 1)
    ]

    def criterion(fit: np.polynomial.Polynomial) -> float:
        misfit = np.average((fit(x) / ratio.mean() - ratio / ratio.mean()) ** 2, weights=weights**2)
        return float(count * np.log(misfit + 1e-10) + 1.5 * np.log(count) * fit.degree())

    return np.asarray(shape(time_s) * min(fits, key=criterion)(np.log(time_s)))


def _through(samples: RegionCurve, until_s: float) -> InputFunction:
    """The measured bolus, frame by frame, and then the fitted tail."""
    joined = np.r_[True, samples.start_s[1:] - samples.end_s[:-1] < 0.25 * samples.end_s[:-1]]
    early = np.logical_and.accumulate(joined) & (
        (samples.end_s <= _TAIL_FROM_S + 1) | (np.arange(len(joined)) < 2)
    )
    bolus = samples.select(early)
    peak_s = samples.middle_s[samples.values.argmax()]
    tail = samples.select(samples.start_s >= min(peak_s + 90, bolus.end_s[-1]))
    if early.sum() < 2 or not tail.values.size:
        raise InputError(
            "Too few frames show the blood pool. Give --population-input or a blood file."
        )
    head = InputFunction.from_frame_means(bolus.start_s, bolus.end_s, bolus.values)
    time = np.geomspace(head.end_s + 1, max(until_s, head.end_s + 2), 200)
    return InputFunction(np.r_[head.time_s, time], np.r_[head.values, _fitted_tail(tail, time)])


def input_from_image(
    study: Sequence[DynamicSeries],
    mask: Segments | None = None,
    point: ArrayLike | None = None,
    population: bool = False,
) -> ImageInput:
    """Whole blood, from `mask`, from around the RAS `point`, or from the aorta found by itself.

    Where the bolus was not seen there, or with `population`, the FDG population curve is scaled
    to the samples instead.
    """
    study = [convert(part, study[-1].unit) for part in study]
    samples, pool, image = _sample(study, mask, point)
    samples = samples.select((samples.duration_s > 0) | (samples.start_s > _EARLY_S))
    if not samples.values.size or not samples.values[-1] > 0:
        raise InputError(
            f"There is no activity in {pool.description}. Check that it lies in this scan."
        )
    until_s = max(float(part.timing.end_s.max()) for part in study)
    rising = samples.start_s[0] < _EARLY_S / 2 and samples.values[0] < 0.3 * samples.values.max()
    if population or not (samples.start_s[0] <= _BOLUS_STARTS_BY_S or rising):
        if not population:
            warn(
                f"The blood pool is first seen at {samples.start_s[0] / 60:.1f} min, so a "
                "population input scaled to it was used."
            )
        curve = scaled_population(samples, study[-1].scan, pool.description)
        return ImageInput(curve, samples, pool, image, is_population=True)
    if samples.end_s[-1] < 0.6 * until_s:
        raise InputError(
            f"The late frames do not show {pool.description}. Choose a pool that they cover."
        )
    if samples.values[-1] > 0.7 * samples.values.max():
        raise InputError(
            f"Activity hardly falls in {pool.description}, so it is not blood. Choose another."
        )
    curve = replace(
        _through(samples, until_s), unit=samples.unit, kind="whole blood", source=pool.description
    )
    return ImageInput(curve, samples, pool, image, is_population=False)


def check_against_image(blood: InputFunction, series: DynamicSeries) -> None:
    """Point out a blood file that the scan's own blood pool contradicts."""
    frame = int(np.argmin(np.abs(series.timing.end_s.max(axis=1) - blood.end_s)))
    last = series.frame(frame)
    if series.timing.end_s[frame].min() > 1.2 * blood.end_s or not (
        pool := find_in_late_image(last, body_mask(last))
    ):
        return
    samples = region_curve([convert(series.select([frame]), blood.unit)], pool.segment, pool.grid)
    share = float(blood.at(min(samples.middle_s[0], blood.end_s)) / samples.values[0])
    if not 0.8 < share < 1.3:
        hint = (
            "If it is not decay-corrected, give --blood-not-decay-corrected."
            if share < 1
            else "Check its unit."
        )
        warn(f"Late in the scan, the blood curve is {share:.0%} of {pool.description}. {hint}")
