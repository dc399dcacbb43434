"""What each PET series of a study is for, judged by its timing and its grid."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from shortpet.io.stored import StoredPet, clock_origin, wrapped

Role = Literal["blood-pool bed", "dynamic PET", "pass", "static PET", "fast PET"]
DYNAMIC_ROLES = ("blood-pool bed", "dynamic PET", "pass")
_ALIKE = 2.2
_FAST_SHARE = 0.25
_FAST_S = 60.0


def _length_mm(part: StoredPet) -> float:
    return float(part.geometry.shape[0] * part.geometry.spacing[0])


def propose_roles(parts: Sequence[StoredPet]) -> list[Role]:
    timed = [(part, part.timing) for part in parts if part.timing]
    origin = clock_origin(parts)
    starts = {part: wrapped(timing.start_s.min(axis=1), origin) for part, timing in timed}
    spans = {part: timing.end_s.max(axis=1) - timing.start_s.min(axis=1) for part, timing in timed}

    def is_pass(part: StoredPet) -> bool:
        """Whether a series of one frame belongs to a run of three or more on its grid."""
        alike = [other for other in starts if other.geometry.matches(part.geometry)]
        start, span = (
            np.concatenate([values[other] for other in alike]) for values in (starts, spans)
        )
        usual = np.median(span[np.argsort(start)][len(span) // 3 :])
        regular = (span < _ALIKE * usual) & (span > usual / _ALIKE)
        if len(np.unique(start[regular])) < 3 and len(np.unique(start)) < 6:
            return False
        own, end = spans[part][0], starts[part][0] + spans[part][0]
        covers = ((start > starts[part][0] + 1) & (start + span < end + 1)).any()
        return bool(
            usual / _ALIKE < own < _ALIKE * usual
            or (end <= start[regular].max(initial=origin) + 1 and not covers)
        )

    passes = [part for part in starts if len(part.frames) == 1 and is_pass(part)]
    statics = [part for part in starts if len(part.frames) == 1 and part not in passes]
    longest_s = max((spans[part][0] for part in statics), default=0.0)

    def role(part: StoredPet) -> Role:
        if part in passes:
            return "pass"
        if len(part.frames) > 1:
            is_first = part in starts and all(
                starts[part][0] <= other[0] for other in starts.values()
            )
            shorter = _length_mm(part) < 0.7 * max(map(_length_mm, parts))
            return "blood-pool bed" if is_first and shorter else "dynamic PET"
        span = spans[part][0] if part in spans else 0.0
        return "fast PET" if 0 < span <= max(_FAST_S, _FAST_SHARE * longest_s) else "static PET"

    return [role(part) for part in parts]
