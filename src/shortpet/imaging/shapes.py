"""Spheres and tubes as segments, in world space on any grid."""

import numpy as np
from numpy.typing import ArrayLike

from shortpet.core.arrays import Array, Box, clipped_box
from shortpet.core.geometry import Geometry
from shortpet.core.segments import Segment


def reach_in_voxels(grid: Geometry, radius_mm: float) -> Array:
    """How many indices along each axis a sphere of this radius spans from its centre."""
    return np.asarray(radius_mm * np.linalg.norm(np.linalg.inv(grid.steps), axis=1))


def _around(grid: Geometry, points: Array, radius_mm: float) -> tuple[Box, Array, bool]:
    """The box near `points`, its voxels' RAS positions, and whether the grid cuts the shape."""
    index, reach = grid.to_index(points), reach_in_voxels(grid, radius_mm)
    low, high = index.min(axis=0) - reach, index.max(axis=0) + reach
    box = clipped_box(low, high + 1, grid.shape)
    truncated = bool((low < -1).any() or (high > grid.shape).any())
    return box, grid.to_ras(np.moveaxis(np.mgrid[box], 0, -1)), truncated


def sphere(name: str, grid: Geometry, centre: ArrayLike, diameter_mm: float) -> Segment:
    """The voxels whose centres lie in the sphere around the RAS point `centre`."""
    middle = np.asarray(centre, dtype=float)
    box, positions, truncated = _around(grid, middle[None], diameter_mm / 2)
    inside = np.linalg.norm(positions - middle, axis=-1) <= diameter_mm / 2 + 1e-6
    return Segment.from_mask(name, inside, [s.start for s in box], truncated)


def _from_axis(positions: Array, centreline: Array) -> Array:
    height, heights = positions[..., 2], centreline[:, 2]
    across = [
        positions[..., axis] - np.interp(height, heights, centreline[:, axis]) for axis in (0, 1)
    ]
    return np.asarray(np.hypot(*across))


def upright_tube(name: str, grid: Geometry, centreline: Array, diameter_mm: float) -> Segment:
    """The voxels within an axial disc around `centreline`, RAS points from foot to head."""
    box, positions, truncated = _around(grid, centreline, diameter_mm / 2)
    between = (positions[..., 2] >= centreline[0, 2]) & (positions[..., 2] <= centreline[-1, 2])
    inside = between & (_from_axis(positions, centreline) <= diameter_mm / 2)
    return Segment.from_mask(name, inside, [s.start for s in box], truncated)


def distance_across(grid: Geometry, segment: Segment, centreline: Array) -> Array:
    """The axial distance in mm from each voxel of the segment to `centreline`."""
    return _from_axis(
        grid.to_ras(np.argwhere(segment.mask) + [s.start for s in segment.box]), centreline
    )
