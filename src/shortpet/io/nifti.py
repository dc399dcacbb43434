"""NIfTI voxels and geometry. Timing in a NIfTI header is never believed."""

import math
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.frames import Frame, LazyFrame
from shortpet.core.geometry import Geometry
from shortpet.io.reading import reading

MAX_BYTES = 256 * 2**30
_IN_MEMORY_BYTES = 2**30
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_CHUNK_BYTES = 2**20


def read_nifti(path: Path) -> tuple[Sequence[Frame], Geometry, float]:
    """The frames as stored, their grid, and the slope still to be applied.

    Frames stay in the file, or in a temporary one if it is large and compressed.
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
        size = stored.offset + math.prod(shape) * stored.dtype.itemsize
        if size > MAX_BYTES:
            raise InputError(
                f"Its header claims {size >> 30} GB, past the limit of {MAX_BYTES >> 30} GB."
            )
        file = _VoxelFile(path, size, stored.offset, stored.dtype, geometry.shape)
        if stored.inter:
            file.rescale = np.float32(stored.slope), np.float32(stored.inter)
        frames = [
            LazyFrame(geometry.shape, partial(file.read, n)) for n in range(math.prod(shape[3:]))
        ]
        return frames, geometry, 1.0 if stored.inter else float(stored.slope)


class _VoxelFile:
    def __init__(
        self, path: Path, size: int, offset: int, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> None:
        self.offset, self.dtype, self.shape = offset, dtype, shape
        self.rescale: tuple[np.float32, np.float32] | None = None
        self.plane_bytes = math.prod(shape[1:]) * dtype.itemsize
        self.path = path
        self.unpacked: Array | None = None
        if path.suffix.lower() == ".gz":
            with igzip.open(path, "rb") as packed:
                length = self._unpack(packed, size)
                packed.read(1)  # reaching the end verifies the checksum
        else:
            length = path.stat().st_size
        if length < size:
            raise EOFError("it holds fewer voxels than its header claims")

    def _unpack(self, packed: Any, size: int) -> int:
        if size <= _IN_MEMORY_BYTES:
            self.unpacked = buffer = np.empty(size, dtype=np.uint8)
            return sum(
                packed.readinto(buffer.data[at : at + _CHUNK_BYTES])
                for at in range(0, size, _CHUNK_BYTES)
            )
        # Removed when the last frame is let go.
        self.folder = tempfile.TemporaryDirectory(prefix="shortpet-")
        self.path = Path(self.folder.name) / "unpacked"
        with self.path.open("wb") as copy:
            length = 0
            while length < size and (chunk := packed.read(_CHUNK_BYTES)):
                length += copy.write(chunk)
        return length

    def read(self, frame: int, slices: range) -> Array:
        if slices.step > 1 and self.unpacked is None and slices:
            return np.concatenate([self.read(frame, range(k, k + 1)) for k in slices])
        count = slices[-1] + 1 - slices.start if slices else 0
        at = self.offset + (frame * self.shape[0] + slices.start) * self.plane_bytes
        if self.unpacked is None:
            raw = np.fromfile(self.path, np.uint8, count * self.plane_bytes, offset=at)
        else:
            raw = self.unpacked[at : at + count * self.plane_bytes]
        values = raw.view(self.dtype).reshape(count, *self.shape[1:])[:: slices.step]
        return values * self.rescale[0] + self.rescale[1] if self.rescale else values


def write_nifti(path: Path, voxels: Array, geometry: Geometry) -> None:
    """Write `[k, j, i]` or `[frame, k, j, i]`."""
    image: Any = nibabel.Nifti1Image(voxels.T, geometry.ijk_to_ras)
    image.set_sform(geometry.ijk_to_ras, "scanner")
    image.set_qform(geometry.ijk_to_ras, "scanner")
    image.header.set_xyzt_units("mm", "sec")
    compressed = path.suffix.lower() == ".gz"
    with igzip.open(path, "wb", compresslevel=1) if compressed else path.open("wb") as stream:
        image.to_stream(stream)
