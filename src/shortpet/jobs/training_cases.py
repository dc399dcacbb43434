"""From the rows of a cohort file to images that a network can be trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.options import ScanOptions
from shortpet.core.progress import Progress, silent
from shortpet.core.timing import Timing
from shortpet.core.units import Unit
from shortpet.core.volume import DynamicSeries, Volume
from shortpet.imaging.body import require_body
from shortpet.imaging.frames import mean_image, numbered_frames
from shortpet.imaging.orientation import AxialView
from shortpet.imaging.resample import resample
from shortpet.imaging.suv import to_suv
from shortpet.io.cohort import Case
from shortpet.io.images import read_ct, read_study, read_volume
from shortpet.io.reading import about
from shortpet.jobs.case_options import case_values, check_columns, scan_options
from shortpet.jobs.commands import build
from shortpet.jobs.patlak import PatlakJob
from shortpet.kinetics.population import population_input
from shortpet.learning.cache import CachedCase
from shortpet.learning.ct import ct_on
from shortpet.learning.ki.passes import last_passes, pass_images, takes_passes
from shortpet.learning.ki.predict import frames_within, prepare
from shortpet.learning.recipes import Recipe


@dataclass(frozen=True, eq=False)
class _Example:
    """Axial images."""

    images: dict[str, Array]
    body: Array
    spacing: tuple[float, ...]
    minutes: tuple[float, float] | None = None


def patient_of(case: Case) -> str:
    return case.cells.get("patient", case.name)


def read_suv(case: Case, column: str, defaults: ScanOptions) -> Volume:
    return to_suv(read_volume(case.required_path(column), scan_options(case, defaults, column)))


def case_ct(case: Case, defaults: ScanOptions) -> Volume | None:
    path = case.path("ct")
    return None if path is None else read_ct(path, scan_options(case, defaults, "ct").series)


def _enhance_examples(case: Case, recipe: Recipe, defaults: ScanOptions) -> Iterator[_Example]:
    pet = read_suv(case, "pet", defaults)
    images, body, view = {"pet": pet.voxels}, require_body(pet), AxialView.of(pet.geometry)
    if ct := case_ct(case, defaults):
        images["ct"] = ct_on(ct, pet, body)
    elif "ct" in recipe.inputs:
        raise InputError("This preset needs a `ct` column. Give one, or choose a PET-only preset.")
    if "short_pet" in case.cells:
        short = read_suv(case, "short_pet", defaults)
        images["short"] = resample(short.voxels, short.geometry, pet.geometry, 0)
    yield _Example(
        {name: view.apply(image) for name, image in images.items()}, view.apply(body), view.spacing
    )


@dataclass(frozen=True, eq=False)
class KiCase:
    passes: list[DynamicSeries]
    static: DynamicSeries | None
    ki: Volume
    """The `ki` column's map, or else what `shortpet patlak` makes of the row."""

    @classmethod
    def read(cls, case: Case, defaults: ScanOptions) -> "KiCase":
        values = {
            **asdict(defaults),
            **case_values("patlak", case),
            "segments": None,
            "output": Path(),
        }
        job: PatlakJob = build(PatlakJob, values)
        study = read_study(job.pet, job.scan)
        if path := case.path("ki"):
            ki = read_volume(path, ScanOptions(unit="1/min"))
            if ki.unit is not Unit.PER_MINUTE:
                raise InputError(f"{path}: It is in {ki.unit.value}, not a Ki map.")
        else:
            ki = job.analyse(silent).patlak.ki
        has_static = "dynamic" in case.cells and "pet" in case.cells
        static = DynamicSeries.of(read_suv(case, "pet", defaults)) if has_static else None
        return cls([part.select([index]) for part, index in numbered_frames(study)], static, ki)


def _ki_examples(case: Case, recipe: Recipe, defaults: ScanOptions) -> Iterator[_Example]:
    read = KiCase.read(case, defaults)
    grid = read.passes[-1].geometry
    view, ki = AxialView.of(grid), resample(read.ki.voxels, read.ki.geometry, grid, 0)
    if takes_passes(recipe.inputs):
        if "suv" in recipe.inputs and read.static is None:
            raise InputError(
                "This preset needs the static scan in `pet`, and the passes in `dynamic`."
            )
        static = read.static if "suv" in recipe.inputs else None
        images = {**pass_images(static, read.passes, recipe.inputs, grid), "ki": ki}
        timings: list[Timing] = [
            frame.timing for frame in (*last_passes(read.passes, recipe.inputs), static) if frame
        ]
        minutes = (
            min(t.start_s.min() for t in timings) / 60,
            max(t.middle_s.max() for t in timings) / 60,
        )
        body = require_body(to_suv(mean_image(read.passes[-1])))
        yield _Example(
            {name: view.apply(image) for name, image in images.items()},
            view.apply(body),
            view.spacing,
            minutes,
        )
        return
    low, high = recipe.minutes
    late = frames_within(
        [f for f in read.passes if 60 * low <= f.timing.start_s.min() < 60 * high] or read.passes,
        recipe.minutes,
    )
    ct, frames = case_ct(case, defaults), list(range(len(late)))
    for chosen in dict.fromkeys(map(tuple, (frames[-1:], frames[-3:], frames[:3], frames[-6:]))):
        prepared = prepare(late.select(chosen), population_input(), ct, None)
        yield _Example(
            {**prepared.images, "ki": view.apply(ki[prepared.box])}, prepared.body, view.spacing
        )


def cache_cohort(
    cohort: Sequence[Case], recipe: Recipe, defaults: ScanOptions, folder: Path, progress: Progress
) -> dict[str, list[CachedCase]]:
    """The cases of each patient: those that share a `patient` cell, else each case alone."""
    check_columns(cohort)
    folder.mkdir()
    examples = _enhance_examples if recipe.task == "enhance" else _ki_examples
    patients: dict[str, list[CachedCase]] = {}
    for index, case in enumerate(cohort):
        progress(index / len(cohort), f"Reading {case.name}")
        with about(f"Case {case.name}"):
            for number, example in enumerate(examples(case, recipe, defaults)):
                cached = CachedCase.store(
                    folder / f"{index}-{number}.npy", example.images, example.body, example.spacing
                )
                patients.setdefault(patient_of(case), []).append(
                    replace(cached, minutes=example.minutes)
                )
    return patients
