"""Peak values: means over a 1 mL sphere."""

from dataclasses import dataclass

import numpy as np

from shortpet.core.arrays import Array, grown, relative_to
from shortpet.core.geometry import Geometry
from shortpet.core.segments import Segment
from shortpet.imaging.shapes import reach_in_voxels

RADIUS_MM = 10 * (3 / (4 * np.pi)) ** (1 / 3)
_SUBDIVISION_MM = 0.45
_DIRECT_PRODUCTS = 3_000_000


@dataclass(frozen=True)
class Peaks:
    percist: float
    ibsi_local: float
    ibsi_global: float
    cut: bool
    """The hottest sphere reaches past the image, or over undefined voxels."""


class PeakFinder:
    """Holds the two spheres for one grid: fractional weights for PERCIST, whole voxels for IBSI."""

    def __init__(self, grid: Geometry) -> None:
        self.reach = np.floor(reach_in_voxels(grid, RADIUS_MM) + 0.5).astype(int)
        offsets = np.indices(2 * self.reach + 1).reshape(3, -1).T - self.reach
        parts = np.clip(np.ceil(grid.spacing / _SUBDIVISION_MM), 1, 24).astype(int)
        within = ((np.indices(parts.tolist()).reshape(3, -1).T + 0.5) / parts - 0.5) @ grid.steps.T
        centres = offsets @ grid.steps.T
        squares = (
            (centres**2).sum(axis=1)[:, None] + 2 * centres @ within.T + (within**2).sum(axis=1)
        )
        depth = (RADIUS_MM - np.sqrt(np.maximum(squares, 0))) / (grid.spacing / parts).mean()
        share = np.clip(depth + 0.5, 0, 1).mean(axis=1)
        self.offsets = offsets[share > 0]
        weights = np.column_stack([share, np.linalg.norm(centres, axis=1) <= RADIUS_MM])[share > 0]
        self.weights = weights / weights.sum(axis=0)

    def _sphere_sums(self, padded: Array, mask: Array) -> Array:
        """`[voxel of mask, sphere]`, from an image that is larger than the mask by `reach`."""
        if np.count_nonzero(mask) * len(self.offsets) < _DIRECT_PRODUCTS:
            strides = np.array([padded.shape[1] * padded.shape[2], padded.shape[2], 1])
            centres = (np.argwhere(mask) + self.reach) @ strides
            return np.asarray(padded.take(centres[:, None] + self.offsets @ strides) @ self.weights)
        from scipy import fft

        size = [fft.next_fast_len(n, real=True) for n in padded.shape]
        spectrum, sums = fft.rfftn(padded, size), []
        for weights in self.weights.T:
            kernel = np.zeros(size)
            kernel[*(self.offsets - self.reach).T] = weights
            whole = fft.irfftn(spectrum * fft.rfftn(kernel), size)
            sums.append(whole[tuple(map(slice, mask.shape))][mask])
        return np.column_stack(sums)

    def __call__(self, voxels: Array, segment: Segment) -> Peaks:
        """The segment must hold a defined voxel."""
        wanted = tuple(
            slice(s.start - r, s.stop + r) for s, r in zip(segment.box, self.reach, strict=True)
        )
        available = grown(segment.box, self.reach, voxels.shape)
        padded = np.full([s.stop - s.start for s in wanted], np.nan)
        padded[relative_to(available, wanted)] = voxels[available]
        defined = np.isfinite(padded)
        centres = segment.mask & defined[relative_to(segment.box, wanted)]
        means = self._sphere_sums(np.where(defined, padded, 0), centres)
        covered = (
            np.ones_like(means) if defined.all() else self._sphere_sums(defined * 1.0, centres)
        )
        means /= covered
        values, best = voxels[segment.box][centres], means[:, 0].argmax()
        return Peaks(
            percist=float(means[best, 0]),
            ibsi_local=float(means[values == values.max(), 1].max()),
            ibsi_global=float(means[:, 1].max()),
            cut=bool(covered[best, 0] < 0.999),
        )
