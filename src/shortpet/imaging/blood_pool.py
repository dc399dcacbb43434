"""Where to read the blood's activity in an image."""

import re
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry
from shortpet.core.segments import Segment, Segments
from shortpet.core.volume import Volume
from shortpet.imaging import aorta
from shortpet.imaging.liver import Liver, find_liver
from shortpet.imaging.resample import segments_on
from shortpet.imaging.shapes import upright_tube
from shortpet.imaging.trunk import Trunk

CORE_DIAMETER_MM = 12.0
_CHEST_ABOVE_DOME_MM = (-70.0, 150.0)
_GREAT_VESSELS_ABOVE_DOME_MM = (35.0, 135.0)
_BLOOD_OVER_LIVER = (0.45, 1.25)
_POOL_ML = 12.0
_BLOOD_NAMES = re.compile("aort|blood|ventricle", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class BloodPool:
    segment: Segment
    grid: Geometry
    description: str
    centreline: Array | None = None
    """Of the aorta, if that is what was found."""


def given_pool(segments: Segments) -> BloodPool:
    """The user's only segment, or the only one that is named as blood."""
    drawn = [segment for segment in segments if segment.voxel_count]
    named = [segment for segment in drawn if _BLOOD_NAMES.search(segment.name)]
    chosen = drawn if len(drawn) == 1 else named
    if len(chosen) != 1:
        raise InputError(
            f"The blood mask has {len(drawn)} segments that are not empty. It needs one, or just "
            "one whose name says aorta, blood or ventricle."
        )
    return BloodPool(chosen[0], segments.geometry, f"the segment {chosen[0].name!r}")


def _core(volume: Volume, tube: aorta.Tube, seen_in: str) -> BloodPool:
    core = upright_tube("Aorta", volume.geometry, tube.centreline, CORE_DIAMETER_MM)
    return BloodPool(
        core, volume.geometry, f"the descending aorta, found in {seen_in}", tube.centreline
    )


def find_in_first_pass(first_pass: Volume, body: Array) -> BloodPool | None:
    """The aorta in an image of the bolus, in which only blood is bright."""
    trunk = Trunk.of(first_pass, body, aorta.SPACING)
    tube = aorta.find_aorta(trunk, first_pass=True) if trunk else None
    if tube is None or tube.score < 0.25 or tube.unevenness > 0.2:
        return None
    return _core(first_pass, tube, "the first pass")


def find_in_late_image(late: Volume, body: Array) -> BloodPool | None:
    """The aorta if it stands out; else the great vessels above the heart; else None."""
    liver = find_liver(late, body)
    low, high = np.add(liver.dome_mm, _CHEST_ABOVE_DOME_MM) if liver else (-np.inf, np.inf)
    if (trunk := Trunk.of(late, body, aorta.SPACING, (low, high))) is None:
        return None
    tube = aorta.find_aorta(trunk, first_pass=False)
    # Without the liver as a landmark, a limb's vessel or a ureter could pass for the aorta.
    if tube and tube.score > (0.3 if liver else 0.36) and tube.unevenness < 0.12:
        pool = _core(late, tube, "the late image")
        level = pool.segment.values(late.voxels).mean()
        if not liver or _BLOOD_OVER_LIVER[0] < level / liver.level < _BLOOD_OVER_LIVER[1]:
            return pool
    return _great_vessels(late, trunk, liver) if liver else None


def _great_vessels(late: Volume, trunk: Trunk, liver: Liver) -> BloodPool | None:
    """The innermost part of the mediastinum's plateau, clear of spine, myocardium and nodes."""
    spacing, image, (back, left) = trunk.grid.spacing, trunk.smoothed(11), trunk.offsets_mm
    height = (
        trunk.grid.to_ras([0, 0, 0])[2]
        - liver.dome_mm
        + np.arange(len(image))[:, None, None] * spacing[0]
    )
    low, high = _GREAT_VESSELS_ABOVE_DOME_MM
    central = (
        (height > low) & (height < high) & (np.abs(left) < 45) & (back < 12) & (trunk.depth_mm > 35)
    )
    hot = image > _BLOOD_OVER_LIVER[1] * liver.level
    if hot.any():
        central &= ndimage.distance_transform_edt(~hot, spacing) > 18
    if not central.any():
        return None
    plateau = ~hot & (image > 0.75 * np.quantile(image[central], 0.93))
    depth = ndimage.distance_transform_edt(np.pad(plateau, 1), spacing)[1:-1, 1:-1, 1:-1] * central
    innermost = depth >= max(np.sort(depth, axis=None)[-int(_POOL_ML / trunk.grid.voxel_ml)], 8)
    if innermost.sum() * trunk.grid.voxel_ml < _POOL_ML / 4:
        return None
    if image[innermost].mean() < max(_BLOOD_OVER_LIVER[0] * liver.level, 1.5 * trunk.tissue_level):
        return None
    pool = Segments(trunk.grid, [Segment.from_mask("Blood pool", innermost)])
    return BloodPool(
        segments_on(pool, late.geometry).items[0],
        late.geometry,
        "the great vessels, found in the late image",
    )
