"""Choosing a reader or writer by a file's extension. Each loads its library only when used."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.frames import Frame
from shortpet.core.geometry import Geometry


def format_of(path: Path) -> Literal["nifti", "nrrd", "dicom"]:
    name = path.name.lower()
    if not path.is_dir():
        if name.endswith((".nii", ".nii.gz")):
            return "nifti"
        if name.endswith((".nrrd", ".nhdr")):
            return "nrrd"
    return "dicom"


def read_array(path: Path) -> tuple[Sequence[Frame], Geometry, float]:
    """A NIfTI or NRRD file's frames, its grid, and the slope still to be applied."""
    if format_of(path) == "nifti":
        from shortpet.io.nifti import read_nifti

        return read_nifti(path)
    from shortpet.io.nrrd import read_nrrd

    values, geometry, _ = read_nrrd(path)
    return list(values), geometry, 1.0


def output_format(path: Path) -> Literal["nifti", "nrrd", "dicom file", "dicom folder"]:
    if path.name.lower().endswith((".nii", ".nii.gz", ".nrrd")):
        return "nrrd" if path.suffix.lower() == ".nrrd" else "nifti"
    if path.suffix.lower() not in ("", ".dcm"):
        raise InputError(
            f"{path}: An output must end in .nii.gz, .nii, .nrrd or .dcm, or be a folder for a "
            "DICOM series."
        )
    return "dicom file" if path.suffix else "dicom folder"


def write_array(path: Path, voxels: Array, geometry: Geometry) -> None:
    if format_of(path) == "nifti":
        from shortpet.io.nifti import write_nifti

        write_nifti(path, voxels, geometry)
    else:
        from shortpet.io.nrrd import write_nrrd

        write_nrrd(path, voxels, geometry)
