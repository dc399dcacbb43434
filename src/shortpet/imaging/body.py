"""Telling the patient from the air around them, from PET alone."""

import numpy as np
from scipy import ndimage

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.units import Unit
from shortpet.core.volume import Volume
from shortpet.imaging.orientation import AxialView
from shortpet.imaging.smoothing import finite, shrink, smooth

# About half the level of fat, the coldest tissue at the skin.
_SKIN_LEVEL = {Unit.PER_MINUTE: 2e-4, Unit.SUV_BSA: 0.04}
_SKIN_SUV = 0.15
_WORKING_VOXEL_MM = 5.0
_SMOOTHING_MM = 10.0


def body_mask(volume: Volume) -> Array:
    """Where the smoothed image is above the skin's level, with each axial slice's holes filled."""
    view = AxialView.of(volume.geometry)
    axial = view.apply(volume.voxels)
    factors = [max(int(_WORKING_VOXEL_MM / size), 1) for size in view.spacing]
    coarse = smooth(shrink(finite(axial), factors), np.multiply(view.spacing, factors), _SMOOTHING_MM)
    if volume.unit.is_suv or volume.unit in _SKIN_LEVEL:
        level = _SKIN_LEVEL.get(volume.unit, _SKIN_SUV)
    else:
        level = _SKIN_SUV * float(np.median(coarse[coarse >= min(coarse.mean(), coarse.max())]))
    mask = _fill_slices(coarse > level)
    for axis, factor in enumerate(factors):
        mask = mask.repeat(factor, axis)
    return view.undo(mask[tuple(slice(size) for size in axial.shape)])


def _fill_slices(mask: Array) -> Array:
    in_plane = np.zeros((3, 3, 3), dtype=bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    gaps, count = ndimage.label(np.pad(~mask, ((0, 0), (1, 1), (1, 1)), constant_values=True), in_plane)
    inside = np.ones(count + 1, dtype=bool)
    inside[gaps[:, 0, 0]] = False
    return np.asarray(inside[gaps[:, 1:-1, 1:-1]])


def require_body(volume: Volume) -> Array:
    """`body_mask`, for work that means nothing without a body."""
    mask = body_mask(volume)
    if not mask.any():
        raise InputError(
            f"No patient is seen: the image stays below an SUV of {_SKIN_SUV:g}. "
            "Check its unit, dose and weight."
        )
    return mask
