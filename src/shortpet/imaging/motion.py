"""Rigid motion between the frames of a study."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from shortpet.core.arrays import Array
from shortpet.core.geometry import Geometry
from shortpet.core.volume import Volume
from shortpet.imaging.resample import axial_grid, resample
from shortpet.imaging.smoothing import finite, smooth

_VOXEL_MM = 5.0
_WIDTHS_MM = (28.0, 12.0)
_POINTS = 40_000
_STEPS = 12


@dataclass(frozen=True, eq=False)
class Motion:
    matrix: Array
    """Takes a RAS point of the reference to where that tissue is in the frame."""
    shift_mm: Array
    """Of the body's centre, in RAS."""
    rotation_deg: float
    displacement_mm: float
    """The mean distance that the body's voxels moved."""

    def undone(self, frame: Volume) -> Array:
        """The frame's voxels moved back; NaN where they would come from outside the image."""
        grid = frame.geometry
        return resample(
            frame.voxels, grid, Geometry(grid.shape, self.matrix @ grid.ijk_to_ras), np.nan
        )


class MotionFinder:
    """Gauss-Newton alignment of edges, with robust weights.

    Uptake shifts between frames, in the bladder and blood above all. The logarithm and a local
    mean make most of that vanish, and the weights set the rest aside.
    """

    def __init__(self, reference: Volume, body: Array) -> None:
        spacing = np.full(3, _VOXEL_MM)
        padded = ndimage.maximum_filter(
            body, np.ceil(20 / reference.geometry.spacing).astype(int) | 1
        )
        self.grid = (
            axial_grid(reference.geometry, padded, spacing, (-np.inf, np.inf)) or reference.geometry
        )
        self.floor = float(np.nanmedian(reference.voxels[body])) if body.any() else 1.0
        self.centre = self.grid.to_ras((np.array(self.grid.shape) - 1) / 2)
        inside = np.argwhere(resample(body, reference.geometry, self.grid, 0) > 0.5)
        self.body_points = self.grid.to_ras(inside[:: len(inside) // 2000 + 1])
        self.levels = [self._level(image) for image in self._edges(reference)]

    def _edges(self, frame: Volume) -> list[Array]:
        voxels = resample(finite(frame.voxels), frame.geometry, self.grid, 0)
        images = []
        for width in _WIDTHS_MM:
            logarithm = np.log(np.maximum(smooth(voxels, self.grid.spacing, width), 0) + self.floor)
            images.append(logarithm - smooth(logarithm, self.grid.spacing, 3 * width))
        return images

    def _level(self, image: Array) -> tuple[Array, Array, Array]:
        """The points with the steepest edges, their values, and how those change with the pose."""
        slopes = np.stack([*np.gradient(image)], axis=-1) @ np.linalg.inv(self.grid.steps)
        strength = np.linalg.norm(slopes, axis=-1)
        # What enters or leaves at the ends of the scan is no sign of motion.
        margin = min(3, (len(image) - 1) // 4)
        strength[:margin] = strength[len(image) - margin :] = 0
        chosen = np.argwhere(strength >= np.quantile(strength, 0.85))
        chosen = chosen[:: len(chosen) // _POINTS + 1]
        points, slope = self.grid.to_ras(chosen) - self.centre, slopes[*chosen.T]
        return points, image[*chosen.T], np.hstack([slope, np.cross(points, slope)])

    def __call__(self, frame: Volume) -> Motion:
        turn, shift = Rotation.identity(), np.zeros(3)
        for (points, fixed, jacobian), image in zip(self.levels, self._edges(frame), strict=True):
            for _ in range(_STEPS):
                at = self.grid.to_index(turn.apply(points) + shift + self.centre)
                error = ndimage.map_coordinates(image, at.T, order=1, mode="nearest") - fixed
                weighted = (
                    jacobian / (1 + (error / (3 * np.median(np.abs(error)) + 1e-9)) ** 2)[:, None]
                )
                step = -np.linalg.lstsq(weighted.T @ jacobian, weighted.T @ error, rcond=1e-7)[0]
                turn, shift = turn * Rotation.from_rotvec(step[3:]), shift + turn.apply(step[:3])
                if np.abs(step * [1, 1, 1, 200, 200, 200]).max() < 0.02:
                    break
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = (
            turn.as_matrix(),
            shift + self.centre - turn.apply(self.centre),
        )
        moves = self.body_points @ matrix[:3, :3].T + matrix[:3, 3] - self.body_points
        return Motion(
            matrix,
            moves.mean(axis=0),
            float(np.degrees(turn.magnitude())),
            float(np.linalg.norm(moves, axis=1).mean()),
        )
