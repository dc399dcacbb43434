"""From the rows of a cohort file to images that a network can be trained on."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from shortpet.core.arrays import Array
from shortpet.core.options import ScanOptions
from shortpet.core.progress import Progress
from shortpet.core.volume import Volume
from shortpet.imaging.body import require_body
from shortpet.imaging.orientation import AxialView
from shortpet.imaging.resample import resample
from shortpet.imaging.suv import to_suv
from shortpet.io.cohort import Case
from shortpet.io.images import read_ct, read_volume
from shortpet.io.reading import about
from shortpet.jobs.commands import build
from shortpet.learning.cache import CachedCase
from shortpet.learning.ct import ct_on
from shortpet.learning.recipes import Recipe


def scan_options(case: Case, defaults: ScanOptions) -> ScanOptions:
    values = {name: case.cells.get(name, value) for name, value in asdict(defaults).items()}
    options: ScanOptions = build(ScanOptions, values)
    return options


def _enhance_images(case: Case, recipe: Recipe, options: ScanOptions) -> tuple[Volume, dict[str, Array]]:
    pet = to_suv(read_volume(case.required_path("pet"), options))
    images = {"pet": pet.voxels}
    if ct := case.required_path("ct") if "ct" in recipe.inputs else case.path("ct"):
        images["ct"] = ct_on(read_ct(ct), pet.geometry, require_body(pet))
    if path := case.path("short_pet"):
        short = to_suv(read_volume(path, options))
        images["short"] = resample(short.voxels, short.geometry, pet.geometry, 0)
    return pet, images


def cache_cohort(
    cohort: Sequence[Case], recipe: Recipe, defaults: ScanOptions, folder: Path, progress: Progress
) -> dict[str, list[CachedCase]]:
    """The cases of each patient: those that share a `patient` cell, else each case alone."""
    folder.mkdir()
    patients: dict[str, list[CachedCase]] = {}
    for index, case in enumerate(cohort):
        progress(index / len(cohort), f"Reading {case.name}")
        with about(f"Case {case.name}"):
            pet, images = _enhance_images(case, recipe, scan_options(case, defaults))
            view = AxialView.of(pet.geometry)
            axial = {name: view.apply(image) for name, image in images.items()}
            body = view.apply(require_body(pet))
        cached = CachedCase.store(folder / f"{index}.npy", axial, body, view.spacing)
        patients.setdefault(case.cells.get("patient", case.name), []).append(cached)
    return patients
