"""Reading blood activity from an image, without what the scanner's blur adds or takes away."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import chndtr

from shortpet.core.arrays import Array, grown, relative_to
from shortpet.core.errors import InputError, warn
from shortpet.core.segments import Segment, Segments
from shortpet.core.volume import DynamicSeries, Volume
from shortpet.imaging.blood_pool import BloodPool
from shortpet.imaging.resample import segments_on
from shortpet.imaging.shapes import distance_across, sphere, upright_tube
from shortpet.imaging.smoothing import finite, smooth
from shortpet.kinetics.regions import RegionCurve, region_curve

_EDGE_MM = 6.0
_HOT_OVER_BLOOD = 1.6
_CLEARANCE_MM = 10.0
_SMALLEST_ML = 0.8
_PROFILE_DIAMETER_MM = 44.0
_LOWEST_RECOVERY = 0.7


def pool_at(image: Volume, point: ArrayLike) -> BloodPool:
    """The even region around a RAS point in the aorta or a ventricle."""
    grid = image.geometry
    near, centre = (
        sphere("Blood pool", grid, point, 44),
        sphere("", grid, point, max(8, 1.8 * grid.spacing.max())),
    )
    if not centre.voxel_count:
        raise InputError("The blood point lies outside the image. Give it in RAS millimetres.")
    values, inner = (
        smooth(finite(image.voxels[near.box]), grid.spacing, 6),
        relative_to(centre.box, near.box),
    )
    level = np.median(values[inner][centre.mask])
    pieces, _ = ndimage.label(near.mask & (np.abs(values - level) <= 0.25 * abs(level)))
    own = np.bincount(pieces[inner][centre.mask], minlength=2)[1:].argmax() + 1
    return BloodPool(
        Segment.from_mask(near.name, pieces == own, [s.start for s in near.box]),
        grid,
        "the blood pool at the given point",
    )


def guarded(pool: BloodPool, late: Volume) -> BloodPool:
    """The part of a pool that is clear of its own edge and of hot tissue such as myocardium."""
    grid = late.geometry
    segment = segments_on(Segments(pool.grid, [pool.segment]), grid).items[0]
    if not segment.voxel_count:
        return pool
    box = grown(segment.box, 2 * _CLEARANCE_MM / grid.spacing, grid.shape)
    keep = np.zeros(late.voxels[box].shape, dtype=bool)
    keep[relative_to(segment.box, box)] = segment.mask
    fewest = min(int(_SMALLEST_ML / grid.voxel_ml) + 1, segment.voxel_count)

    def farthest(distance: Array, enough_mm: float) -> Array:
        return np.asarray(keep & (distance >= min(enough_mm, np.sort(distance[keep])[-fewest])))

    values = smooth(finite(late.voxels[box]), grid.spacing, 7)
    hot = values > _HOT_OVER_BLOOD * np.quantile(values[keep], 0.3)
    depth = ndimage.distance_transform_edt(np.pad(keep, 1), grid.spacing)[1:-1, 1:-1, 1:-1]
    if hot.any() and not hot.all():
        clearance = ndimage.distance_transform_edt(~hot, grid.spacing)
        keep = farthest(clearance, _CLEARANCE_MM)
        if clearance[keep].min() < _CLEARANCE_MM / 2 and depth.max() > _EDGE_MM:
            warn(
                "The blood pool lies against hot tissue, whose spill-in lowers Ki. Choose another."
            )
    if pool.centreline is None:
        keep = farthest(depth, _EDGE_MM)
    return replace(
        pool, segment=Segment.from_mask(segment.name, keep, [s.start for s in box]), grid=grid
    )


@dataclass(frozen=True)
class Vessel:
    """A blurred cylinder."""

    diameter_mm: float
    resolution_mm: float

    def share(self, distance_mm: Array) -> Array:
        """How much of the signal at a distance from the axis comes from the blood."""
        sigma = self.resolution_mm / 2.3548
        return np.asarray(
            chndtr((self.diameter_mm / 2 / sigma) ** 2, 2, (distance_mm / sigma) ** 2)
        )


def fit_vessel(first_pass: Volume, centreline: Array) -> Vessel:
    """From the profile across the aorta, in the image in which it stands out most."""
    grid = first_pass.geometry
    region = upright_tube("", grid, centreline, _PROFILE_DIAMETER_MM)
    rings = np.rint(distance_across(grid, region, centreline)).astype(int)
    values, radii = finite(region.values(first_pass.voxels)), np.unique(rings)
    # Medians, since the heart or a vein brightens one side.
    profile = np.array([np.median(values[rings == radius]) for radius in radii])
    weights = np.sqrt(np.bincount(rings)[radii])

    def misfit(vessel: Vessel) -> float:
        design = np.column_stack([vessel.share(radii), np.ones(len(radii))]) * weights[:, None]
        return float(
            np.sum(
                (
                    design @ np.linalg.lstsq(design, profile * weights, rcond=None)[0]
                    - profile * weights
                )
                ** 2
            )
        )

    return min(
        (Vessel(d, r) for d in np.arange(14, 38, 0.75) for r in np.arange(2, 12.1, 0.75)),
        key=misfit,
    )


def recovered(
    study: Sequence[DynamicSeries], pool: BloodPool, vessel: Vessel
) -> tuple[RegionCurve, float]:
    """The aorta's curve, unmixed from its surroundings, and the blood's share of its core."""
    assert pool.centreline is not None
    around = upright_tube("", pool.grid, pool.centreline, vessel.diameter_mm + 16)
    distance = distance_across(pool.grid, around, pool.centreline)
    ring = around.mask.copy()
    ring[around.mask] = distance > vessel.diameter_mm / 2 + 2
    shares = [
        float(vessel.share(distances).mean())
        for distances in (
            distance_across(pool.grid, pool.segment, pool.centreline),
            distance[ring[around.mask]],
        )
    ]
    if shares[0] < _LOWEST_RECOVERY:
        raise InputError(
            "The aorta is too thin for this image's resolution. Give a ventricle with --blood-mask."
        )
    core, outside = (
        region_curve(study, s, pool.grid) for s in (pool.segment, replace(around, mask=ring))
    )
    surroundings = np.interp(core.middle_s, outside.middle_s, outside.values)
    blood = (core.values * (1 - shares[1]) - surroundings * (1 - shares[0])) / (
        shares[0] - shares[1]
    )
    return replace(core, values=blood), shares[0]
