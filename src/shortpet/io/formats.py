"""Choosing a reader or writer by a file's extension. Each loads its library only when used."""

from pathlib import Path
from typing import Literal

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry


def format_of(path: Path) -> Literal["nifti", "nrrd", "dicom"]:
    name = path.name.lower()
    if not path.is_dir():
        if name.endswith((".nii", ".nii.gz")):
            return "nifti"
        if name.endswith((".nrrd", ".nhdr")):
            return "nrrd"
    return "dicom"


def read_array(path: Path) -> tuple[Array, Geometry, float]:
    """A NIfTI or NRRD file as `[frame, k, j, i]`, its grid, and the slope still to be applied."""
    if format_of(path) == "nifti":
        from shortpet.io.nifti import read_nifti

        return read_nifti(path)
    from shortpet.io.nrrd import read_nrrd

    values, geometry, _ = read_nrrd(path)
    return values, geometry, 1.0


def check_image_name(path: Path) -> None:
    if not path.name.lower().endswith((".nii", ".nii.gz", ".nrrd")):
        raise InputError(f"{path}: An output image must end in .nii.gz, .nii or .nrrd.")


def write_array(path: Path, voxels: Array, geometry: Geometry) -> None:
    check_image_name(path)
    if format_of(path) == "nifti":
        from shortpet.io.nifti import write_nifti

        write_nifti(path, voxels, geometry)
    else:
        from shortpet.io.nrrd import write_nrrd

        write_nrrd(path, voxels, geometry)
