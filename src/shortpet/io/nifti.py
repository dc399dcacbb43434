"""NIfTI voxels and geometry. Timing in a NIfTI header is never believed."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry
from shortpet.io.reading import reading

MAX_COMPRESSED_BYTES = 16 * 2**30
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_CHUNK_BYTES = 2**20


def read_nifti(path: Path) -> tuple[Array, Geometry, float]:
    """Stored values as `[frame, k, j, i]`, their grid, and the slope still to be applied.

    An uncompressed file is memory-mapped, so it need not fit in memory.
    """
    with reading(path, "NIfTI"):
        image: Any = nibabel.load(path)
        stored = image.dataobj
        shape = (*image.shape, 1, 1)[: max(len(image.shape), 3)]
        if math.prod(shape[4:]) > 1 or stored.dtype.kind not in "iuf":
            raise InputError("Its voxels are vectors or colours. PET needs one number a voxel.")
        affine = np.array(image.affine)
        affine[:3] *= _MILLIMETRES.get(image.header.get_xyzt_units()[0], 1.0)
        geometry = Geometry(shape[2::-1], affine)
        full_shape = (math.prod(shape[3:]), *geometry.shape)
        if path.suffix.lower() == ".gz":
            values = _decompressed(path, stored.offset, stored.dtype, full_shape)
        else:
            values = np.memmap(path, stored.dtype, "r", stored.offset, full_shape)
        if stored.inter:
            return values * np.float32(stored.slope) + np.float32(stored.inter), geometry, 1.0
        return values, geometry, float(stored.slope)


def _decompressed(path: Path, offset: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if size > MAX_COMPRESSED_BYTES:
        raise InputError(
            f"Its header claims {size / 2**30:.0f} GB of voxels, past the limit of "
            f"{MAX_COMPRESSED_BYTES >> 30} GB for a compressed file. Unzip it to .nii first."
        )
    buffer = np.empty(size, dtype=np.uint8)
    with igzip.open(path, "rb") as stream:
        stream.read(offset)
        for start in range(0, size, _CHUNK_BYTES):
            chunk = buffer.data[start : start + _CHUNK_BYTES]
            if stream.readinto(chunk) != len(chunk):
                raise EOFError("it holds fewer voxels than its header claims")
        stream.read(1)  # reaching the end verifies the checksum
    return buffer.view(dtype).reshape(shape)


def write_nifti(path: Path, voxels: Array, geometry: Geometry) -> None:
    """Write `[k, j, i]` or `[frame, k, j, i]`."""
    image: Any = nibabel.Nifti1Image(voxels.T, geometry.ijk_to_ras)
    image.set_sform(geometry.ijk_to_ras, "scanner")
    image.set_qform(geometry.ijk_to_ras, "scanner")
    image.header.set_xyzt_units("mm", "sec")
    compressed = path.suffix.lower() == ".gz"
    with igzip.open(path, "wb", compresslevel=1) if compressed else path.open("wb") as stream:
        image.to_stream(stream)
