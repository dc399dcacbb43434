"""Between SUV and Hounsfield units and the generator's numbers."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from shortpet.core.arrays import Array
from shortpet.imaging.smoothing import smooth
from shortpet.learning.ct import AIR_HU, scaled_ct


def scale_pet(suv: Array, scaling: Mapping[str, float]) -> Array:
    """The paper's SUV 0-50 as -1..1; or asinh, which clips nothing."""
    if "suv_max" in scaling:
        return np.asarray(np.clip(2 * suv / scaling["suv_max"] - 1, -1, 1))
    return np.asarray(np.arcsinh(suv / scaling["suv_asinh"]))


def scale_ct(hounsfield: Array, scaling: Mapping[str, float]) -> Array:
    if "hu_max" in scaling:
        return np.asarray(
            np.clip(2 * (hounsfield - AIR_HU) / (scaling["hu_max"] - AIR_HU) - 1, -1, 1)
        )
    return scaled_ct(hounsfield)


def restored_suv(output: Array, scaled_pet: Array, scaling: Mapping[str, float]) -> Array:
    if "suv_max" in scaling:
        return np.asarray((output + 1) * (scaling["suv_max"] / 2))
    return from_asinh(scaled_pet + output, scaling)


def from_asinh(scaled_pet: Array, scaling: Mapping[str, float]) -> Array:
    return np.asarray(np.sinh(scaled_pet) * scaling["suv_asinh"])


SMOOTHED_MM = {"pet_6mm": 6, "pet_10mm": 10, "pet_18mm": 18}


def pet_inputs(
    suv: Array, spacing: ArrayLike, wanted: Collection[str], scaling: Mapping[str, float]
) -> dict[str, Array]:
    """The PET and, for a compact preset, what a network would be slow to learn from slices."""
    images = {"pet": scale_pet(suv, scaling)}
    if "noise" not in wanted:
        return images
    # Smoothed in SUV and in three dimensions: skewed noise averages to zero only there.
    smoothed = {name: smooth(suv, spacing, width) for name, width in SMOOTHED_MM.items()}
    grain = np.abs(suv - smoothed["pet_6mm"]) / np.sqrt(np.maximum(smoothed["pet_10mm"], 0) + 0.1)
    # Four bright voxels are a lesion on a coarse grid and noise on a fine one.
    thickness, *in_plane = np.log(np.divide(spacing, 3), dtype=np.float32)
    images |= {
        **{name: scale_pet(image, scaling) for name, image in smoothed.items()},
        "noise": np.arcsinh(12 * smooth(np.minimum(grain, 1), spacing, 45)) - 1,
        "pixel_size": 2 * np.asarray(np.mean(in_plane)),
        "slice_size": 2 * np.asarray(thickness),
    }
    if "contrast" in wanted:
        images |= _lesion_cues(smoothed["pet_10mm"], smoothed["pet_18mm"], spacing)
    return images


def _lesion_cues(sharper: Array, broader: Array, spacing: ArrayLike) -> dict[str, Array]:
    """The noise at the size of a small lesion, and how far each spot stands out from it."""
    background = smooth(broader, spacing, 26)
    spread = np.sqrt(np.maximum(background, 0) + 0.1)
    blotches = smooth(np.minimum(np.abs(sharper - broader) / spread, 0.4), spacing, 55)
    return {
        "coarse_noise": np.arcsinh(30 * blotches) - 1,
        "contrast": np.arcsinh((sharper - background) / (spread * (3 * blotches + 0.05))),
    }
