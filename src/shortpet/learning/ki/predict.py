"""Ki from a few late frames, with no input function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shortpet.core.arrays import Array, bounding_box, grown
from shortpet.core.errors import InputError, warn
from shortpet.core.input_function import InputFunction
from shortpet.core.progress import Progress, silent
from shortpet.core.segments import Segments
from shortpet.core.timing import Timing
from shortpet.core.units import Unit
from shortpet.core.volume import DynamicSeries, Image, Volume
from shortpet.imaging.blood_pool import BloodPool, find_in_late_image, given_pool
from shortpet.imaging.body import require_body
from shortpet.imaging.frames import as_study, combine, mean_image
from shortpet.imaging.orientation import AxialView
from shortpet.imaging.smoothing import finite
from shortpet.imaging.suv import to_suv
from shortpet.io.bundle import Manifest, Model, ModelBundle, open_model
from shortpet.kinetics.curves import exponential_input
from shortpet.kinetics.regions import region_curve
from shortpet.learning.ct import ct_on
from shortpet.learning.devices import choose_device
from shortpet.learning.domain import admit
from shortpet.learning.ki.features import KI_SCALE, LateStudy, features, ki_and_bound
from shortpet.learning.ki.passes import last_passes, pass_images, static_and_passes, takes_passes
from shortpet.learning.networks import load_folds
from shortpet.learning.slices import run_on_body

_TIME_TOLERANCE_S = 120.0
_CREDIBLE_BLOOD_LEVEL = (0.25, 3.0)
_MARGIN_MM = 16.0


@dataclass(frozen=True, eq=False)
class PredictedKi:
    ki: Volume
    uncertainty: Volume | None
    """Half the width of each voxel's 95% interval, if the model gives one."""
    timing: Timing
    blood_pool: BloodPool | None = None
    blood_level: float | None = None
    """The patient's blood over the population's, at the times of the frames."""


def frames_within(study: Image | Sequence[Image], minutes: tuple[float, float]) -> DynamicSeries:
    """In SUV, the frames that the model can use."""
    parts = [to_suv(part) for part in as_study(study)]

    def is_inside(timing: Timing) -> Array:
        late_enough = timing.start_s.min(axis=1) >= 60 * minutes[0] - _TIME_TOLERANCE_S
        return np.asarray(
            late_enough & (timing.middle_s.max(axis=1) <= 60 * minutes[1] + _TIME_TOLERANCE_S)
        )

    inside = np.concatenate([is_inside(part.timing) for part in parts])
    window = f"{minutes[0]:g}-{minutes[1]:g} min after injection"
    if not inside.any():
        first, last = (
            min(p.timing.start_s.min() for p in parts),
            max(p.timing.end_s.max() for p in parts),
        )
        raise InputError(
            f"The model takes frames within {window}, and these run from {first / 60:.1f} to "
            f"{last / 60:.1f} min. If that is wrong, give --uptake-min; with a blood curve, "
            "use `shortpet patlak`."
        )
    if not inside.all():
        warn(f"{(~inside).sum()} of {inside.size} frames lie outside {window}, and were not used.")
    # A static image is often the sum of late frames that are given beside it.
    chosen = [(part, np.flatnonzero(is_inside(part.timing)).tolist()) for part in parts]
    return combine([part.select(frames) for part, frames in chosen if frames], may_overlap=True)


def population_of(manifest: Manifest) -> InputFunction:
    if manifest.population_input is None:
        raise InputError(f"The manifest of {manifest.name} has no population input. Copy it again.")
    return exponential_input(**manifest.population_input.model_dump(), source="population")


@dataclass(frozen=True, eq=False)
class Prepared:
    """The network's images, axial and cut to the body, and what went into them."""

    images: dict[str, Array]
    body: Array
    box: tuple[slice, ...]
    pool: BloodPool | None = None
    level: float | None = None


def prepare(
    series: DynamicSeries, population: InputFunction, ct: Volume | None, blood_mask: Segments | None
) -> Prepared:
    mean, grid = mean_image(series), series.geometry
    body = require_body(mean)
    pool = find_in_late_image(mean, body) if blood_mask is None else given_pool(blood_mask)
    level = None
    if pool:
        curve = region_curve([series], pool.segment, pool.grid)
        if not curve.values.size:
            raise InputError("The blood mask lies outside the image. Give the mask of this scan.")
        level = curve.level_against(population)
        if not _CREDIBLE_BLOOD_LEVEL[0] < level < _CREDIBLE_BLOOD_LEVEL[1]:
            raise InputError(
                f"Blood has an SUV of {curve.values.mean():.3g} in {pool.description}, where FDG "
                "gives about 2. Check the dose and weight, or give another --blood-mask."
            )
    else:
        warn(
            "No blood pool was found, so a typical blood level was assumed; that about doubles "
            "the error. Give --blood-mask."
        )
    box = grown(bounding_box(body), _MARGIN_MM / grid.spacing, grid.shape)
    timing = Timing(series.timing.start_s[:, box[0]], series.timing.duration_s[:, box[0]])
    hounsfield = ct_on(ct, mean, body)[box] if ct else None
    study = LateStudy(
        finite(series.slab(*box)), timing, grid.spacing, population, level, hounsfield
    )
    view = AxialView.of(grid)
    images = {name: view.apply(image) for name, image in features(study).items()}
    return Prepared(images, view.apply(body[box]), box, pool, level)


def predict_ki(
    study: Image | Sequence[Image],
    ct: Volume | None = None,
    blood_mask: Segments | None = None,
    model: Model = None,
    device: str = "auto",
    progress: Progress = silent,
) -> PredictedKi:
    """Predicted Patlak Ki per minute, from a static image, late frames, or both.

    The blood level is read from `blood_mask`, or else from the blood pool found in the frames.
    """
    bundle = open_model(model, "ki", "ki")
    manifest = bundle.manifest
    for part in as_study(study):
        admit(part.scan, part.geometry, bundle)
    if takes_passes(manifest.inputs):
        return _from_passes(bundle, as_study(study), device, progress)
    series = frames_within(study, manifest.domain.minutes or (0, np.inf))
    progress(0, "Finding the blood pool")
    prepared = prepare(series, population_of(manifest), ct, blood_mask)
    ki, bound = _maps(bundle, series, prepared, device, progress)
    timing, scan = series.timing, admit(series.scan, series.geometry, bundle)
    blood = f"read in {prepared.pool.description}" if prepared.pool else "assumed"
    note = (
        f"Predicted, not measured: {manifest.output}. From {len(series)} frames at "
        f"{timing.start_s.min() / 60:.1f}-{timing.end_s.max() / 60:.1f} min; blood level {blood}."
    )
    ki_map = Volume(ki, series.geometry, Unit.PER_MINUTE, replace(scan, notes=(*scan.notes, note)))
    return PredictedKi(ki_map, replace(ki_map, voxels=bound), timing, prepared.pool, prepared.level)


def _maps(
    bundle: ModelBundle, series: DynamicSeries, prepared: Prepared, device: str, progress: Progress
) -> Array:
    folds, view = load_folds(bundle, choose_device(device)), AxialView.of(series.geometry)
    output, covered = run_on_body(
        folds, prepared.images, bundle.manifest.inputs, prepared.body, 8, progress
    )
    maps = np.zeros((2, *series.geometry.shape), dtype=np.float32)
    taken = {name: prepared.images[name] for name in bundle.manifest.inputs}
    for whole, values in zip(maps, ki_and_bound(output, taken), strict=True):
        whole[prepared.box] = view.undo(values * covered)
    maps[:, ~np.isfinite(mean_image(series).voxels)] = np.nan
    return maps


def _from_passes(
    bundle: ModelBundle, study: Sequence[DynamicSeries], device: str, progress: Progress
) -> PredictedKi:
    """For the paper's presets, which know only their own cohort's protocol."""
    manifest = bundle.manifest
    static, passes = static_and_passes(study, manifest.inputs)
    used = combine(
        [*last_passes(passes, manifest.inputs), *([static] if static else [])], may_overlap=True
    )
    low, high = manifest.domain.minutes or (0, np.inf)
    first, last = used.timing.start_s.min() / 60, used.timing.middle_s.max() / 60
    tolerance = _TIME_TOLERANCE_S / 60
    if first < low - tolerance or last > high + tolerance:
        raise InputError(
            f"The model knows frames within {low:g}-{high:g} min, and these lie at "
            f"{first:.0f}-{last:.0f} min."
        )
    view, grid = AxialView.of(used.geometry), used.geometry
    images = {
        name: view.apply(image)
        for name, image in pass_images(static, passes, manifest.inputs, grid).items()
    }
    body = view.apply(require_body(to_suv(mean_image(used))))
    output, _ = run_on_body(
        load_folds(bundle, choose_device(device)), images, manifest.inputs, body, 8, progress
    )
    scan = admit(used.scan, grid, bundle)
    scan = replace(scan, notes=(*scan.notes, f"Predicted, not measured: {manifest.output}."))
    return PredictedKi(
        Volume(view.undo(output[0] * KI_SCALE), grid, Unit.PER_MINUTE, scan), None, used.timing
    )
