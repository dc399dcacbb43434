"""Named regions, which may overlap or be empty."""

import colorsys
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shortpet.core.arrays import Array, Box, bounding_box, relative_to
from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry

MAX_SEGMENTS = 10_000
TAGS = {"category": "ShortPET.Category", "visibility": "ShortPET.Visibility"}
"""The Slicer segment tags that hold these fields."""
VISIBILITIES = ("both", "ki only", "suv only", "neither")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def colour_of(index: int) -> tuple[float, float, float]:
    """RGB that tells a segment from those before it."""
    return colorsys.hsv_to_rgb(0.33 + 0.618 * index, 0.7, 0.9)


@dataclass(frozen=True, eq=False)
class Segment:
    """A boolean mask cut to `box` of its grid."""

    name: str
    box: Box
    mask: Array
    truncated: bool = False
    """Part of the region as drawn lies outside the grid."""
    category: str | None = None
    """The organ that the reader gave it."""
    visibility: str | None = None
    """Where the reader saw it: one of `VISIBILITIES`."""

    def __post_init__(self) -> None:
        if self.mask.dtype != bool or self.mask.shape != tuple(s.stop - s.start for s in self.box):
            raise InputError(f"The mask of segment {self.name!r} must be boolean and fill its box.")

    @classmethod
    def from_mask(
        cls, name: str, mask: Array, offset: Sequence[int] = (0, 0, 0), truncated: bool = False
    ) -> "Segment":
        """Crop `mask`, whose first voxel is at `offset` on the grid."""
        tight = bounding_box(mask)
        box = tuple(slice(s.start + o, s.stop + o) for s, o in zip(tight, offset, strict=True))
        return cls(name, box, mask[tight].astype(bool), truncated)

    @classmethod
    def empty(cls, name: str, truncated: bool = False) -> "Segment":
        return cls(name, (slice(0, 0),) * 3, np.zeros((0, 0, 0), dtype=bool), truncated)

    @property
    def voxel_count(self) -> int:
        return int(np.count_nonzero(self.mask))

    def shaped_as(self, other: "Segment") -> "Segment":
        """This segment's name and tags, with the voxels of `other`."""
        return replace(
            self, box=other.box, mask=other.mask, truncated=self.truncated or other.truncated
        )

    def values(self, voxels: Array) -> Array:
        return np.asarray(voxels[self.box][self.mask])

    def overlap(self, other: "Segment") -> int:
        """The number of voxels in both."""
        common = tuple(
            slice(max(a.start, b.start), min(a.stop, b.stop))
            for a, b in zip(self.box, other.box, strict=True)
        )
        if any(s.stop <= s.start for s in common):
            return 0
        mine, theirs = (s.mask[relative_to(common, s.box)] for s in (self, other))
        return int(np.count_nonzero(mine & theirs))


@dataclass(frozen=True, eq=False)
class Segments:
    geometry: Geometry
    items: Sequence[Segment]

    @classmethod
    def from_labels(
        cls, labels: Array, geometry: Geometry, names: Mapping[int, str] | None = None
    ) -> "Segments":
        """One segment for each value above zero, named by `names` or else by the value."""
        from scipy.ndimage import find_objects

        if labels.shape != geometry.shape:
            raise InputError(f"Labels of shape {labels.shape} do not fit a {geometry.shape} grid.")
        whole = labels if labels.dtype.kind in "iu" else np.nan_to_num(labels).astype(np.int32)
        fractional = whole is not labels and not np.array_equal(whole, labels)
        if fractional or whole.min() < 0 or whole.max() >= 2**24:
            raise InputError(
                "A label map holds whole numbers from 0 to 16 million, and this image does not. "
                "Check that it is the segmentation, and was not interpolated."
            )
        boxes = [(label, box) for label, box in enumerate(find_objects(whole), 1) if box]
        if len(boxes) > MAX_SEGMENTS:
            raise InputError(
                f"The label map has {len(boxes):,} values, past the limit of {MAX_SEGMENTS:,}. "
                "Check that it is the segmentation and not an image."
            )
        named = names or {}
        return cls(geometry, [Segment(named.get(n, str(n)), b, whole[b] == n) for n, b in boxes])

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Segment]:
        return iter(self.items)

    def named(self, name: str) -> Segment:
        found = [segment for segment in self.items if segment.name == name]
        found = found or [s for s in self.items if _folded(s.name) == _folded(name)]
        if len(found) != 1:
            names = ", ".join(segment.name for segment in self.items[:20])
            raise InputError(f"{len(found)} segments are named {name!r}. There are: {names}.")
        return found[0]

    def layers(self) -> tuple[list[Array], list[tuple[int, int]]]:
        """Label maps in which no two segments overlap, and each segment's layer and label."""
        dtype = np.min_scalar_type(len(self))
        layers, places = [np.zeros(self.geometry.shape, dtype)], []
        for label, segment in enumerate(self.items, 1):
            free = (n for n, layer in enumerate(layers) if not segment.values(layer).any())
            if (index := next(free, len(layers))) == len(layers):
                layers.append(np.zeros(self.geometry.shape, dtype))
            layers[index][segment.box][segment.mask] = label
            places.append((index, label))
        return layers, places

    def union(self) -> Array:
        mask = np.zeros(self.geometry.shape, dtype=bool)
        for segment in self.items:
            mask[segment.box] |= segment.mask
        return mask
