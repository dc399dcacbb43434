"""Finding the descending aorta on PET alone: a bright, even tube left of the spine."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shortpet.core.arrays import Array
from shortpet.imaging.trunk import Trunk

SPACING = np.array([6.0, 3.0, 3.0])
"""Of the `Trunk` that is searched."""
_LONGEST_STEPS, _SHORTEST_STEPS = 17, 9
_RING_MM = 21.0
_CENTRING_MM = 14.0
_DIRECTIONS = 12
# Behind and left of the trunk's centre: where the aorta usually lies, and by how much that varies.
_USUAL_MM, _SPREAD_MM = (30.0, 22.0), (50.0, 28.0)
_LATE_BLOOD_OVER_TISSUE = 3.2


@dataclass(frozen=True, eq=False)
class Tube:
    centreline: Array
    """RAS points in mm, from foot to head."""
    score: float
    """Up to about 0.6, for a clear tube in the usual place."""
    unevenness: float
    """The coefficient of variation of uptake along it. Blood is even; bowel and ureters are not."""


def _ring(image: Array, radius_mm: float) -> Array:
    """Copies of `image` shifted in the plane, so that each voxel sees those around it."""
    reach = int(np.ceil(radius_mm / SPACING[1]))
    padded = np.pad(image, ((0, 0), (reach, reach), (reach, reach)), "edge")
    angles = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
    offsets = np.rint(radius_mm / SPACING[1] * np.column_stack([np.sin(angles), np.cos(angles)]))
    rows, columns = image.shape[1:]
    return np.stack(
        [padded[:, j : j + rows, i : i + columns] for j, i in offsets.astype(int) + reach]
    )


def _tubeness(image: Array) -> Array:
    """High where uptake falls off in most directions at the aorta's size, but not before."""
    centre = np.maximum(image, 1e-6 * max(image.max(), 1e-12))
    drop = np.clip(1 - _ring(image, _RING_MM) / centre, -0.6, 0.6)
    opposite = np.minimum(drop[: _DIRECTIONS // 2], drop[_DIRECTIONS // 2 :])
    inner = _ring(image, 9) / centre
    pointed = np.maximum(0.66 - inner.mean(axis=0), 0)
    off_centre = np.maximum(inner.max(axis=0) - 0.9, 0)
    return np.asarray(
        0.6 * drop.mean(axis=0) + 0.4 * opposite.mean(axis=0) - 1.5 * pointed - 0.6 * off_centre
    )


def _position_cost(trunk: Trunk) -> Array:
    cost = (
        np.maximum(45 - trunk.depth_mm, 0) / 30 + np.maximum(70 - trunk.half_thickness_mm, 0) / 40
    )
    for offset, usual, spread in zip(trunk.offsets_mm, _USUAL_MM, _SPREAD_MM, strict=True):
        cost = cost + 0.15 * np.minimum(((offset - usual) / spread) ** 2, 1 + (offset / 100) ** 2)
    return np.asarray(cost)


def _best_path(score: Array, steps: int) -> tuple[Array, float]:
    """The `[k, j, i]` of the highest-scoring run of slices; it may move one voxel a step."""
    totals = [score]
    for _ in range(steps - 1):
        totals.append(score[len(totals) :] + ndimage.maximum_filter(totals[-1][:-1], (1, 3, 3)))
    first, j, i = np.unravel_index(totals[-1].argmax(), totals[-1].shape)
    path = []
    for step in reversed(range(steps)):
        near = np.pad(totals[step][first], 1, constant_values=-np.inf)[j : j + 3, i : i + 3]
        j, i = np.add(np.unravel_index(near.argmax(), near.shape), (j - 1, i - 1))
        path.append((first + step, j, i))
    return np.array(path[::-1], dtype=float), float(totals[-1].max() / steps)


def _centred(path: Array, image: Array) -> Array:
    """Each point moved to the middle of the bright disc that it lies in, which the bolus shows
    clearly.
    """
    steps = np.arange(-_CENTRING_MM, _CENTRING_MM + 1, 2)
    disc = (
        np.array([(0, j, i) for j in steps for i in steps if np.hypot(j, i) <= _CENTRING_MM])
        / SPACING
    )
    for _ in range(3):
        values = ndimage.map_coordinates(
            image, np.moveaxis(path[:, None] + disc, -1, 0), order=1, mode="nearest"
        )
        level = np.median(np.quantile(values, 0.8, axis=1))
        weights = np.clip(values, level / 3, level) - level / 3 + 1e-9
        path = path + weights @ disc / weights.sum(axis=1, keepdims=True)
    return path


def find_aorta(trunk: Trunk, first_pass: bool) -> Tube | None:
    """The likeliest tube, good or bad, in an image of the `first_pass` or a late one."""
    steps = min(trunk.grid.shape[0] - 2, _LONGEST_STEPS)
    if steps < _SHORTEST_STEPS:
        return None
    image = trunk.smoothed((14, 7, 7))
    if first_pass:
        level_cost = np.maximum(
            0.4 - image / max(np.quantile(image[trunk.inside], 0.995), 1e-12), 0
        )
    else:
        ratio = np.maximum(image / (_LATE_BLOOD_OVER_TISSUE * trunk.tissue_level), 1e-3)
        level_cost = 0.25 * np.log(ratio) ** 2
    path, score = _best_path(_tubeness(image) - level_cost - _position_cost(trunk), steps)
    # The aorta bends gently. A curve through the steps also stops the path from chasing noise.
    for axis in (1, 2):
        path[:, axis] = np.polynomial.Polynomial.fit(path[:, 0], path[:, axis], 3)(path[:, 0])
    if first_pass:
        path = _centred(path, trunk.smoothed((6, 4, 4)))
    along = ndimage.map_coordinates(image, path.T, order=1, mode="nearest")
    return Tube(trunk.grid.to_ras(path), score, float(along.std() / max(along.mean(), 1e-12)))
