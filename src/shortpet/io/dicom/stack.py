"""Putting slices in order by their position, never by name or instance number."""

from collections.abc import Sequence

import numpy as np

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.geometry import LPS_TO_RAS, Geometry
from shortpet.io.dicom.slices import Slice

_SAME_POSITION_MM = 0.1
_GAP_TOLERANCE = 0.1


def _numbers(slices: Sequence[Slice], keyword: str) -> Array:
    return np.array([list(item.require(keyword)) for item in slices], dtype=np.float64)


def arrange(slices: Sequence[Slice], time_s: Array) -> tuple[Array, Geometry]:
    """Indices into `slices`, shaped (frames, slices), and the grid that they fill."""
    first = slices[0]
    if int(first.get("NumberOfFrames") or 1) > 1 or first.get("SharedFunctionalGroupsSequence"):
        raise InputError("Enhanced multi-frame DICOM is not supported. Export classic slices.")
    orientation, spacing = _numbers(slices, "ImageOrientationPatient"), _numbers(slices, "PixelSpacing")
    sizes = {(item.require("Rows"), item.require("Columns")) for item in slices}
    if len(sizes) > 1 or np.ptp(np.hstack([orientation, spacing]), axis=0).max() > 1e-3:
        raise InputError("Its slices differ in size or orientation. Export one reconstruction.")
    row, column = orientation[0, :3], orientation[0, 3:]
    normal = np.cross(row, column)
    positions = _numbers(slices, "ImagePositionPatient")
    height = positions @ normal
    by_height = np.argsort(height)
    level = np.empty(len(slices), dtype=int)
    level[by_height] = np.r_[0, np.cumsum(np.diff(height[by_height]) > _SAME_POSITION_MM)]
    repeats = np.bincount(level)
    if np.ptp(repeats):
        short = height[level == repeats.argmin()][0]
        raise InputError(
            f"The position {short:.1f} mm has {repeats.min()} slices where others have "
            f"{repeats.max()}, so files are missing or doubled. Export the series again."
        )
    order = np.lexsort((time_s, level)).reshape(len(repeats), -1).T
    if (np.diff(time_s[order], axis=0) == 0).any():
        raise InputError("Slices repeat at one position and time. Export one ungated series.")

    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3, 0], ijk_to_lps[:3, 1] = row * spacing[0, 1], column * spacing[0, 0]
    ijk_to_lps[:3, 2] = _slice_step(positions[order[0]], normal, first)
    ijk_to_lps[:3, 3] = positions[order[0, 0]]
    if np.abs(positions[order] - positions[order[0]]).max() > _GAP_TOLERANCE * spacing.min():
        raise InputError("Its frames are shifted against each other. Export one series a frame.")
    return order, Geometry((len(repeats), *sizes.pop()), LPS_TO_RAS @ ijk_to_lps)


def _slice_step(positions: Array, normal: Array, first: Slice) -> Array:
    if len(positions) == 1:
        return np.asarray(normal * float(first.require("SliceThickness")))
    gaps = np.diff(positions, axis=0)
    usual = np.median(gaps, axis=0)
    error = np.linalg.norm(gaps - usual, axis=1)
    if error.max() > _GAP_TOLERANCE * np.linalg.norm(usual):
        odd = error.argmax()
        raise InputError(
            f"The gap after the slice at {positions[odd] @ normal:.1f} mm is "
            f"{np.linalg.norm(gaps[odd]):.2f} mm, not {np.linalg.norm(usual):.2f} mm, so a slice "
            "is missing or misplaced. Export the series again."
        )
    return np.asarray(gaps.mean(axis=0))


def read_voxels(slices: Sequence[Slice], order: Array, geometry: Geometry) -> Array:
    """Values as `[frame, k, j, i]`, each slice scaled by its own slope."""
    values = np.empty((len(order), *geometry.shape), dtype=np.float32)
    for index, out in zip(order.ravel(), values.reshape(-1, *geometry.shape[1:]), strict=True):
        pixels, slope, intercept = slices[index].pixels()
        np.multiply(pixels, np.float32(slope), out=out, casting="same_kind")
        if intercept:
            out += np.float32(intercept)
    return values
