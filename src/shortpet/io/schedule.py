"""Frame times that do not come with the image: SIF files, typed schedules and bed motion."""

import re
from pathlib import Path

import numpy as np

from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry
from shortpet.core.options import BedDirection
from shortpet.core.timing import Timing
from shortpet.io.reading import read_text, reading

MAX_FRAMES = 10_000
_STEP = re.compile(r"(?:(@)|(\d+)[x×*])?(\d+(?:\.\d+)?)(s|sec|min)?")


def read_sif(path: Path, slices: int) -> Timing:
    """After one header line, each line has a frame's start and end in seconds."""
    with reading(path, "a SIF file"):
        rows = np.loadtxt(read_text(path).strip().splitlines()[1:], usecols=(0, 1), ndmin=2)
        return Timing.single_bed(rows[:, 0], rows[:, 1] - rows[:, 0], slices)


def parse_schedule(text: str, slices: int) -> tuple[Timing, bool]:
    """`@0,8x5s,4x10s,@7min,13x4min`, and whether it says when it starts.

    `NxD` is N frames of duration D. `@T` starts the next frame T after the injection.
    """
    starts, durations, clock = list[float](), [], 0.0
    steps = re.split("[,;]", "".join(text.lower().split()))
    for step in steps:
        if not (parts := _STEP.fullmatch(step)):
            raise InputError(
                f"--frame-times: {step!r} is neither a SIF file nor like 8x5s or @20min."
            )
        jump, count, amount, unit = parts.groups()
        if not unit and float(amount):
            raise InputError(f"--frame-times: {step!r} needs its unit, s or min.")
        seconds = float(amount) * (60 if unit == "min" else 1)
        if len(starts) + int(count or 1) > MAX_FRAMES:
            raise InputError(f"--frame-times is past the limit of {MAX_FRAMES:,} frames.")
        for _ in range(0 if jump else int(count or 1)):
            starts.append(clock)
            durations.append(seconds)
            clock += seconds
        clock = seconds if jump else clock
    return Timing.single_bed(starts, durations, slices), steps[0].startswith("@")


def with_bed_motion(
    timing: Timing, grid: Geometry, speed_mm_s: float, direction: BedDirection, earlier_passes: int
) -> Timing:
    """Each frame as a pass at that speed, which begins when the frame does."""
    towards_head = grid.steps[2, 0]
    if abs(towards_head) < 0.9 * grid.spacing[0]:
        raise InputError("--bed-speed-mm-s needs an image that is stored as axial slices.")
    height = np.arange(grid.shape[0]) * towards_head
    upward_s, travel_s = (height - height.min()) / speed_mm_s, np.ptp(height) / speed_mm_s
    downward = np.full(len(timing), direction.startswith("head-to-feet"))
    if direction.endswith("alternating"):
        downward[(earlier_passes + 1) % 2 :: 2] ^= True
    start = timing.start_s.min(axis=1, keepdims=True)
    span = timing.end_s.max(axis=1, keepdims=True) - start
    if (np.diff(start[:, 0]) < 0.9 * travel_s).any():
        raise InputError(
            f"At {speed_mm_s:g} mm/s a pass takes {travel_s:.0f} s, longer than the frames "
            "allow. Check the speed."
        )
    # Exports state either the length of the whole pass or the time that one slice was in view.
    in_view = np.where(span < 0.9 * travel_s, span, np.maximum(span - travel_s, 1.0))
    offsets = np.where(downward[:, None], travel_s - upward_s, upward_s)
    return Timing(start + offsets, np.broadcast_to(in_view, offsets.shape))
