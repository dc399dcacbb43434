"""RT structure sets, drawn straight onto the grid that they will be measured on."""

from typing import Any

import numpy as np

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.geometry import LPS_TO_RAS, Geometry
from shortpet.core.segments import Segment, Segments
from shortpet.io.dicom.slices import Slice
from shortpet.io.reading import reading

_PLANE_TOLERANCE = 0.05


def read_rtstruct(file: Slice, target: Geometry) -> Segments:
    """A voxel belongs to a structure if its centre lies inside the nearest plane's contours."""
    with reading(file.path, "an RT structure set"):
        dataset = file.dataset
        drawn = {
            roi.ReferencedROINumber: _closed_contours(roi, target)
            for roi in dataset.get("ROIContourSequence", ())
        }
        thickness = _plane_spacing([contour for roi in drawn.values() for contour in roi])
        segments = [
            _filled(
                str(roi.get("ROIName") or roi.ROINumber),
                drawn.get(roi.ROINumber, []),
                thickness,
                target,
            )
            for roi in dataset.StructureSetROISequence
        ]
    return Segments(target, segments)


def _closed_contours(roi: Any, target: Geometry) -> list[Array]:
    contours = [
        target.to_index(np.array(item.ContourData, dtype=float).reshape(-1, 3) @ LPS_TO_RAS[:3, :3])
        for item in roi.get("ContourSequence", ())
        if item.ContourGeometricType.startswith("CLOSED")
    ]
    if any(np.ptp(contour[:, 0]) > 0.5 for contour in contours):
        raise InputError("Its contours are tilted against the image's slices. Export a label map.")
    return contours


def _plane_spacing(contours: list[Array]) -> float:
    """The thickness of a contour in target slices; the file does not state it."""
    gaps = np.diff(np.sort([contour[:, 0].mean() for contour in contours]))
    gaps = gaps[gaps > _PLANE_TOLERANCE]
    # Planes several slices apart are separate structures rather than thick slices.
    return float(gaps.min()) if gaps.size and gaps.min() < 3.5 else 1.0


def _filled(name: str, contours: list[Array], thickness: float, target: Geometry) -> Segment:
    if not contours:
        return Segment.empty(name)
    planes = np.array([contour[:, 0].mean() for contour in contours])
    points, size = np.concatenate(contours), np.array(target.shape)
    reach = np.array([thickness / 2, 0, 0])
    low = np.clip(np.floor(points.min(axis=0) - reach), 0, size).astype(int)
    high = np.clip(np.ceil(points.max(axis=0) + reach) + 1, 0, size).astype(int)
    mask = np.zeros(high - low, dtype=bool)
    for k in range(low[0], high[0]):
        nearest = planes[np.abs(planes - k).argmin()]
        if abs(nearest - k) <= thickness / 2 + 1e-3:
            # Even-odd across the plane's contours leaves the holes open.
            for index in np.flatnonzero(np.abs(planes - nearest) < _PLANE_TOLERANCE):
                mask[k - low[0]] ^= _inside(contours[index][:, 1:] - low[1:], mask.shape[1:])
    truncated = bool((np.abs(points - (size - 1) / 2) > size / 2 + 0.01).any())
    return Segment.from_mask(name, mask, low.tolist(), truncated)


def _inside(polygon: Array, shape: tuple[int, ...]) -> Array:
    """Pixel centres with an odd number of the polygon's edges to their left."""
    start, end = polygon, np.roll(polygon, -1, axis=0)
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((start[:, 0] <= rows) != (end[:, 0] <= rows))
    along = (row - start[edge, 0]) / (end[edge, 0] - start[edge, 0])
    crossing = start[edge, 1] + along * (end[edge, 1] - start[edge, 1])
    crossings = np.zeros((shape[0], shape[1] + 1), dtype=int)
    np.add.at(crossings, (row, np.clip(np.ceil(crossing), 0, shape[1]).astype(int)), 1)
    return np.asarray(crossings.cumsum(axis=1)[:, :-1] % 2 == 1)
