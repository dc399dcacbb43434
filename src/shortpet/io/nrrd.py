"""NRRD voxels, geometry and header fields."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.geometry import LPS_TO_RAS, Geometry
from shortpet.io.reading import reading


def read_nrrd(path: Path) -> tuple[Array, Geometry, dict[str, str]]:
    """Values as `[frame or layer, k, j, i]`, their grid, and the header's fields."""
    with reading(path, "NRRD"):
        reader = sitk.ImageFileReader()
        reader.SetImageIO("NrrdImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        dimension = reader.GetDimension()
        if dimension not in (3, 4):
            raise InputError(f"It has {dimension} axes. A volume has three, a sequence four.")
        ijk_to_lps = np.eye(4)
        axes = np.reshape(reader.GetDirection(), (dimension, dimension)) * reader.GetSpacing()
        ijk_to_lps[:3, :3], ijk_to_lps[:3, 3] = axes[:3, :3], reader.GetOrigin()[:3]
        geometry = Geometry(reader.GetSize()[2::-1], LPS_TO_RAS @ ijk_to_lps)
        values = sitk.GetArrayFromImage(reader.Execute())
        if reader.GetNumberOfComponents() > 1:
            values = np.moveaxis(values, -1, 0)
        fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        return values.reshape(-1, *geometry.shape), geometry, fields


def write_nrrd(
    path: Path, voxels: Array, geometry: Geometry, fields: Mapping[str, str] | None = None
) -> None:
    """Write `[k, j, i]` or `[frame, k, j, i]`."""
    is_list = voxels.ndim == 4
    image = sitk.GetImageFromArray(np.moveaxis(voxels, 0, -1) if is_list else voxels, is_list)
    ijk_to_lps, spacing = LPS_TO_RAS @ geometry.ijk_to_ras, geometry.spacing[::-1]
    image.SetSpacing(spacing.tolist())
    image.SetDirection((ijk_to_lps[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(ijk_to_lps[:3, 3].tolist())
    for key, value in (fields or {}).items():
        image.SetMetaData(key, value)
    try:
        sitk.WriteImage(image, str(path), True, 1, imageIO="NrrdImageIO")
    except RuntimeError as error:
        raise OSError(f"Could not write {path.name}") from error
