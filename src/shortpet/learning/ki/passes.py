"""What the Ki paper's networks see: a static SUV image, the last passes, or both."""

from collections.abc import Collection, Sequence

import numpy as np

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry
from shortpet.core.volume import DynamicSeries
from shortpet.imaging.frames import numbered_frames
from shortpet.imaging.resample import resample
from shortpet.imaging.smoothing import finite
from shortpet.imaging.suv import to_suv

_PASSES = [f"pass_{n}" for n in range(1, 6)]
"""Counted back from the last."""
INPUT_SETS = {
    "paper-suv": ["suv"],
    **{f"paper-suv-{n}": ["suv", *_PASSES[:n]] for n in range(1, 6)},
    **{f"paper-{n}": _PASSES[:n] for n in range(1, 6)},
}
_STATIC_OVER_PASS = 2.2


def takes_passes(inputs: Collection[str]) -> bool:
    return "suv" in inputs or _PASSES[0] in inputs


def static_and_passes(
    study: Sequence[DynamicSeries], inputs: Collection[str]
) -> tuple[DynamicSeries | None, list[DynamicSeries]]:
    """The static scan is the image that stands alone beside the passes, or lasts far longer than
    they do.
    """
    frames = [part.select([index]) for part, index in numbered_frames(study)]
    singles = sorted(
        (part for part in study if len(part) == 1), key=lambda part: part.timing.duration_s.mean()
    )
    usual_s = np.median([frame.timing.duration_s.mean() for frame in frames[-4:]])
    static = None
    if singles and (
        (len(singles) == 1 and (len(study) > 1 or "suv" in inputs))
        or singles[-1].timing.duration_s.mean() > _STATIC_OVER_PASS * usual_s
    ):
        static = singles[-1]
    if static is None and "suv" in inputs:
        raise InputError(
            "This model needs the static scan too. Give it as a file or series of its own."
        )
    passes = [
        part.select([index])
        for part, index in numbered_frames([part for part in study if part is not static])
    ]
    return static if "suv" in inputs else None, passes


def last_passes(passes: Sequence[DynamicSeries], inputs: Collection[str]) -> list[DynamicSeries]:
    """The last one first."""
    wanted = sum(name in inputs for name in _PASSES)
    if len(passes) < wanted:
        raise InputError(f"This model needs the last {wanted} passes, and there are {len(passes)}.")
    return list(passes[::-1][:wanted])


def pass_images(
    static: DynamicSeries | None,
    passes: Sequence[DynamicSeries],
    inputs: Collection[str],
    grid: Geometry,
) -> dict[str, Array]:
    named = dict(zip(_PASSES, last_passes(passes, inputs), strict=False)) | (
        {"suv": static} if static else {}
    )
    return {
        name: finite(resample(to_suv(frame).frame(0).voxels, frame.geometry, grid, 0))
        for name, frame in named.items()
    }
