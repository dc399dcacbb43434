"""PET and CT from any supported source, and images out."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from shortpet.core.errors import InputError
from shortpet.core.files import sidecar_path
from shortpet.core.options import ScanOptions
from shortpet.core.units import Unit
from shortpet.core.volume import DynamicSeries, Image, Volume
from shortpet.io import bids
from shortpet.io.formats import format_of, read_array, write_array
from shortpet.io.reading import about, write_json
from shortpet.io.stored import StoredPet, calibrate

PathName = str | PathLike[str]


def _stored(paths: Sequence[Path], options: ScanOptions, single: bool) -> list[StoredPet]:
    parts = []
    for path in paths:
        if format_of(path) != "dicom":
            values, geometry, slope = read_array(path)
            with about(path):
                sidecar = bids.read_sidecar(path)
                parts.append(bids.stored_pet(str(path), list(values), geometry, sidecar, slope))
    if folders := [path for path in paths if format_of(path) == "dicom"]:
        from shortpet.io.dicom.pet import read_pet_series

        parts += read_pet_series(folders, options.series, single)
    return parts


def read_pet(path: PathName, options: ScanOptions | None = None) -> Image:
    """One PET series, static or dynamic, from a DICOM folder or a NIfTI or NRRD file."""
    options = options or ScanOptions()
    return calibrate(_stored([Path(path)], options, single=True), options)[0]


def read_volume(path: PathName, options: ScanOptions | None = None) -> Volume:
    """A static PET image or a parametric map."""
    image = read_pet(path, options)
    if isinstance(image, DynamicSeries):
        raise InputError(f"{path}: It has {len(image)} frames. This needs a single 3D image.")
    return image


def read_study(
    paths: PathName | Sequence[PathName], options: ScanOptions | None = None
) -> list[DynamicSeries]:
    """Every PET series of one injection, with its timing. Their grids may differ."""
    options = options or ScanOptions()
    listed = [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
    parts = _stored(listed, options, single=False)
    study = []
    for part, image in zip(parts, calibrate(parts, options), strict=True):
        with about(part.source):
            image.scan.require_decay_correction()
            study.append(DynamicSeries.of(image))
    return study


def read_ct(path: PathName) -> Volume:
    """A CT in Hounsfield units."""
    path = Path(path)
    if format_of(path) == "dicom":
        from shortpet.io.dicom.ct import read_ct_series

        return read_ct_series(path)
    values, geometry, slope = read_array(path)
    if len(values) > 1:
        raise InputError(f"{path}: It has {len(values)} frames. A CT is a single 3D image.")
    return Volume(np.multiply(values[0], slope, dtype=np.float32, subok=False), geometry, Unit.HU)


def write_image(path: PathName, image: Image, record: Mapping[str, Any] | None = None) -> None:
    """Write NIfTI or NRRD, by extension, with the sidecar that lets it read back."""
    path = Path(path)
    voxels = image.voxels if isinstance(image, Volume) else image.slab(slice(None))
    write_array(path, voxels, image.geometry)
    write_json(sidecar_path(path), bids.describe(image, record))
