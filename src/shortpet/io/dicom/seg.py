"""Reading DICOM Segmentation objects."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry
from shortpet.core.segments import Segment, Segments
from shortpet.io.dicom.slices import Slice
from shortpet.io.dicom.stack import plane_geometry, positions_of
from shortpet.io.reading import reading


def _lattice(frames: Sequence[Slice], image_grid: Geometry | None) -> tuple[Array, Geometry]:
    """Each frame's slice number, and the grid. Empty frames are usually left out of the file."""
    positions, normal = positions_of(frames)
    height = positions @ normal
    gaps = np.diff(np.sort(height))
    gaps = gaps[gaps > 0.05]
    stated = [
        frames[0].get("SpacingBetweenSlices"),
        image_grid and image_grid.spacing[0],
        frames[0].get("SliceThickness"),
    ]
    for step in [*(abs(float(s)) for s in stated if s), *gaps[np.argsort(gaps)[:1]]]:
        fits = np.abs(gaps / step - np.maximum(np.rint(gaps / step), 1)).max(initial=0) < 0.1
        if fits:
            level = np.rint((height - height.min()) / step).astype(int)
            low, high = positions[height.argmin()], positions[height.argmax()]
            rise = (high - low) / level.max() if level.max() else normal * step
            return level, plane_geometry(frames[0], int(level.max()) + 1, rise, low)
    raise InputError("Its frames are not evenly spaced. Export the segments as a label map.")


def read_seg(frames: Sequence[Slice], image_grid: Geometry | None) -> Segments:
    first = frames[0]
    with reading(first.path, "a DICOM segmentation"):
        levels, grid = _lattice(frames, image_grid)
        kind = first.get("SegmentationType")
        half = (
            float(first.get("MaximumFractionalValue") or 255) / 2 if kind == "FRACTIONAL" else 0.5
        )
        planes: dict[int, dict[int, Array]] = defaultdict(dict)
        for frame, level in zip(frames, levels, strict=True):
            stored = frame.pixels()[0]
            if kind == "LABELMAP":
                for number in np.unique(stored):
                    planes[number][level] = stored == number
            else:
                planes[frame.require("ReferencedSegmentNumber")][level] = stored >= half
        segments = []
        for item in first.require("SegmentSequence"):
            if number := item.SegmentNumber:
                name = str(item.get("SegmentLabel") or number)
                organ = item.get("AnatomicRegionSequence")
                segment = _stacked(name, planes[number], grid)
                segments.append(
                    replace(segment, category=str(organ[0].CodeMeaning) if organ else None)
                )
        return Segments(grid, segments)


def _stacked(name: str, planes: dict[int, Array], grid: Geometry) -> Segment:
    if not planes:
        return Segment.empty(name)
    low = min(planes)
    mask = np.zeros((max(planes) - low + 1, *grid.shape[1:]), dtype=bool)
    for level, plane in planes.items():
        mask[level - low] = plane
    return Segment.from_mask(name, mask, (low, 0, 0))
