"""Patlak analysis: C = Ki * (integral of Cp) + V * Cp, fitted to frame means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError, warn
from shortpet.core.input_function import InputFunction
from shortpet.core.options import PatlakOptions
from shortpet.core.progress import Progress, silent
from shortpet.core.timing import Timing
from shortpet.core.units import Unit
from shortpet.core.volume import DynamicSeries, Volume
from shortpet.imaging.frames import as_study, combine
from shortpet.kinetics.blood import prepare_input

MIN_FRAMES = 3
# Clocks in headers are rounded, and a frame meant to start at t* must not be lost to that.
_CLOCK_TOLERANCE_S = 0.5
_SLAB_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class PatlakResult:
    ki: Volume
    intercept: Volume
    ki_se: Volume
    input_function: InputFunction
    """As it entered the fit: in the image's unit, after the plasma ratio and any extension."""
    timing: Timing
    """Of the frames that were fitted."""


def regressors(blood: InputFunction, timing: Timing) -> Array:
    """Frame means of the integral of Cp (in minutes) and of Cp, as `[slice, frame, 2]`."""
    window = timing.start_s.T, timing.end_s.T
    return np.stack([blood.mean_integral(*window) / 60, blood.mean(*window)], axis=-1)


class PatlakSolver:
    """Duration-weighted least squares. Each slice has its own small matrices."""

    def __init__(self, blood: InputFunction, timing: Timing) -> None:
        root_weight = np.sqrt(timing.duration_s.T)[:, :, None]
        design = regressors(blood, timing) * root_weight
        basis, triangle = np.linalg.qr(design, mode="complete")
        independent = np.abs(triangle[:, 1, 1]) > 1e-6 * np.linalg.norm(design[..., 1], axis=1)
        if not (independent & (design[..., 0] > 0).all(axis=1)).all():
            raise InputError(
                "The blood curve cannot separate Ki from the intercept over these frames. "
                "Check that it is positive, and that its times count from the injection."
            )
        inverse = np.linalg.inv(triangle[:, :2])
        # Two rows give the coefficients. The rest span the residual, scaled so that their norm
        # is the standard error: no difference of large sums is ever taken in float32.
        rows = (basis * root_weight).transpose(0, 2, 1).copy()
        rows[:, :2] = inverse @ rows[:, :2]
        spare = max(len(timing) - 2, 1)
        rows[:, 2:] *= (np.linalg.norm(inverse[:, 0], axis=1) / np.sqrt(spare))[:, None, None]
        self.rows: Array = rows

    def solve(self, values: Array, slices: slice = slice(None)) -> tuple[Array, Array, Array]:
        """Ki per minute, intercept and Ki's standard error from `[frame, slice, ...]` values."""
        curves = values.reshape(*values.shape[:2], -1).transpose(1, 0, 2)
        fitted = self.rows[slices].astype(values.dtype) @ curves
        error = np.sqrt(np.einsum("kfv,kfv->kv", fitted[:, 2:], fitted[:, 2:]))
        shape = values.shape[1:]
        return fitted[:, 0].reshape(shape), fitted[:, 1].reshape(shape), error.reshape(shape)


def fit_patlak(
    study: DynamicSeries | Sequence[DynamicSeries],
    blood: InputFunction,
    options: PatlakOptions | None = None,
    mask: Array | None = None,
    progress: Progress = silent,
) -> PatlakResult:
    """Fit every voxel, from the frames that start at or after t* in every slice.

    Negative Ki is kept. Voxels outside `mask`, a boolean array on the fitted grid, are NaN.
    """
    options = options or PatlakOptions()
    series = late_frames(as_study(study), options.t_star)
    used = prepare_input(blood, series, options.plasma_ratio)
    solver = PatlakSolver(used, series.timing)
    shape = series.geometry.shape
    maps = np.empty((3, *shape), dtype=np.float32)
    thickness = max(_SLAB_VALUES // (len(series) * shape[1] * shape[2]), 1)
    with np.errstate(invalid="ignore", over="ignore"):
        for first in range(0, shape[0], thickness):
            progress(first / shape[0], "Fitting Patlak")
            slices = slice(first, first + thickness)
            for out, values in zip(maps, solver.solve(series.slab(slices), slices), strict=True):
                out[slices] = values
    if (undefined := ~np.isfinite(maps[2])).any():
        warn(f"{undefined.sum():,} voxels are undefined in some frame; their Ki is NaN.")
        maps[:, undefined] = np.nan
    if mask is not None:
        maps[:, ~mask] = np.nan
    window = f"{series.timing.start_s.min() / 60:.1f}-{series.timing.end_s.max() / 60:.1f} min"
    note = f"Patlak fit of {len(series)} frames, {window}; {used.kind} input from {used.source}."
    scan = replace(series.scan, notes=(*series.scan.notes, note))
    units = (Unit.PER_MINUTE, Unit.ML_PER_ML, Unit.PER_MINUTE)
    ki, intercept, error = (Volume(m, series.geometry, u, scan) for m, u in zip(maps, units, strict=True))
    return PatlakResult(ki, intercept, error, used, series.timing)


def late_frames(study: Sequence[DynamicSeries], t_star_min: float) -> DynamicSeries:
    def is_late(timing: Timing) -> Array:
        begun = timing.start_s.min(axis=1) >= 60 * t_star_min - _CLOCK_TOLERANCE_S
        return np.asarray(begun & (timing.duration_s.min(axis=1) > 0))

    count = sum(int(is_late(part.timing).sum()) for part in study)
    if count < MIN_FRAMES:
        starts = np.sort(np.concatenate([part.timing.start_s.min(axis=1) for part in study])) / 60
        raise InputError(
            f"Patlak needs {MIN_FRAMES} frames of known length that start at or after t* = "
            f"{t_star_min:g} min, and there are {count} (the last start at "
            f"{', '.join(f'{t:.1f}' for t in starts[-MIN_FRAMES:])} min). "
            "Lower --t-star, or correct the injection time with --uptake-min."
        )
    return combine(study, is_late)
