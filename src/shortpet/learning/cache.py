"""A cohort's images, prepared once and then read a few slices at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from shortpet.core.arrays import Array, bounding_box, grown
from shortpet.learning.slices import mirrored


@dataclass(frozen=True)
class CachedCase:
    path: Path
    names: tuple[str, ...]
    spacing: tuple[float, ...]
    maxima: tuple[float, ...]
    minutes: tuple[float, float] | None = None
    """When its input frames were acquired."""

    @classmethod
    def store(
        cls, path: Path, images: Mapping[str, Array], body: Array, spacing: ArrayLike
    ) -> "CachedCase":
        """Keep the box around the body of each axial image."""
        box = grown(bounding_box(body), (0, 4, 4), body.shape)
        cut = [np.broadcast_to(image, body.shape)[box] for image in images.values()]
        np.save(path, np.nan_to_num(np.stack(cut, axis=1, dtype=np.float32)))
        return cls(
            path,
            tuple(images),
            tuple(np.asarray(spacing).tolist()),
            tuple(float(np.nanmax(x)) for x in cut),
        )

    def images(self) -> dict[str, Array]:
        stored = np.load(self.path, mmap_mode="r")
        return dict(zip(self.names, stored.swapaxes(0, 1), strict=True))

    def __len__(self) -> int:
        return len(np.load(self.path, mmap_mode="r"))

    def slab(
        self, rng: np.random.Generator, slices: int, names: Sequence[str] = ()
    ) -> dict[str, Array]:
        first = rng.integers(max(len(self) - slices, 0) + 1)
        chosen = mirrored(first + np.arange(slices), len(self))
        return {
            name: np.array(image[chosen])
            for name, image in self.images().items()
            if name in (names or self.names)
        }
