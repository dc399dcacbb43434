"""When a PET series was acquired, injected and decay-corrected to, as each vendor says it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any

import numpy as np
from pydicom.valuerep import DA, TM

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError, warn
from shortpet.imaging.suv import decay_weighted_middle
from shortpet.io.dicom.slices import Slice
from shortpet.io.stored import DAY_S, wrapped

# Below this half-life a study fits in a day, so dates, which anonymisers shift unevenly, can go.
_SHORT_LIVED_S = 4 * 3600
_PRIVATE_REFERENCES = (
    ("Siemens (0071,1022)", 0x00711022, "SIEMENS"),
    ("GE (0009,100D)", 0x0009100D, "GEMS"),
)


@dataclass(frozen=True, eq=False)
class SeriesTimes:
    """Seconds on one clock; the arrays have an entry for each slice."""

    start_s: Array
    duration_s: Array
    injection_s: float | None
    reference_s: Array
    """What START decay correction refers to."""
    reference_source: str


@cache
def _seconds(day: str, clock: str) -> float:
    try:
        time = TM(clock.strip().replace(":", ""))
        days = DA(day.strip()).toordinal() - date(2000, 1, 1).toordinal() if day else 0
        return float(
            days * DAY_S
            + time.hour * 3600
            + time.minute * 60
            + time.second
            + time.microsecond / 1e6
        )
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{day}{clock} is not a DICOM date and time. Correct the file.") from None


def _split(date_time: Any) -> tuple[str, str]:
    """Date and clock time of a DT. Its zone goes: the times that it meets are local too."""
    text = str(date_time or "").strip().split("+")[0].split("-")[0]
    return text[:8], text[8:]


def _moment(day: Any, clock: Any, use_dates: bool) -> float:
    return _seconds(str(day or "") if use_dates else "", str(clock)) if clock else np.nan


def read_times(
    slices: Sequence[Slice], drug: Any, half_life_s: float, corrected_to_start: bool
) -> SeriesTimes | None:
    """None if the series has no time at all. `drug` is the radiopharmaceutical's item."""
    use_dates = half_life_s > _SHORT_LIVED_S

    def each(stamps: Sequence[tuple[Any, Any]]) -> Array:
        return np.array([_moment(day, clock, use_dates) for day, clock in stamps])

    series = each([(s.get("SeriesDate"), s.get("SeriesTime")) for s in slices])
    acquired = each(
        [
            (s.get("AcquisitionDate") or s.get("SeriesDate"), s.get("AcquisitionTime"))
            if s.get("AcquisitionTime") and not s.get("FrameAcquisitionDateTime")
            else _split(s.get("FrameAcquisitionDateTime") or s.get("AcquisitionDateTime"))
            for s in slices
        ]
    )
    acquired = np.where(np.isnan(acquired), series, acquired)
    if np.isnan(acquired).any():
        return None

    def near(moments: Array) -> Array:
        return moments if use_dates else wrapped(moments, acquired[0] - DAY_S / 2)

    acquired, series = near(acquired), near(series)
    duration = (
        np.array(
            [
                float(s.get("FrameAcquisitionDuration") or s.get("ActualFrameDuration") or 0)
                for s in slices
            ]
        )
        / 1000
    )
    offsets = _start_offsets(slices, duration, half_life_s)
    candidates = {
        "DecayCorrectionDateTime": near(
            each([_split(s.get("DecayCorrectionDateTime")) for s in slices])
        )
    }
    for name, tag, creator in _PRIVATE_REFERENCES:
        candidates[name] = near(each([_split(s.private(tag, creator)) for s in slices]))
    if not (series > acquired.min() + 1).any() and not slices[0].get("DecayCorrectionDateTime"):
        candidates["the series time"] = series
    # Some vendors give every bed one AcquisitionTime, and only FrameReferenceTime moves.
    offsets_are_finer = len(np.unique(offsets.round())) > len(np.unique(acquired.round()))
    earliest = (
        np.array([offsets[acquired == time].min() for time in acquired])
        if offsets_are_finer
        else offsets
    )
    if not offsets_are_finer or len(np.unique(acquired)) > 1 or "the series time" not in candidates:
        candidates["acquisition time less FrameReferenceTime"] = acquired - earliest
    usable = {name: times for name, times in candidates.items() if np.isfinite(times).all()}
    source, reference = next(
        iter(usable.items()), ("the first acquisition time", np.full(len(slices), acquired.min()))
    )
    if corrected_to_start:
        _warn_of_disagreement(usable, source, half_life_s)
    start = acquired
    if offsets_are_finer and np.isfinite(offsets).all():
        start = (
            reference + offsets if len(np.unique(acquired)) == 1 else acquired - earliest + offsets
        )
    return SeriesTimes(start, duration, _injection(drug, start.min(), use_dates), reference, source)


def _start_offsets(slices: Sequence[Slice], duration_s: Array, half_life_s: float) -> Array:
    """Seconds from the series' reference time to the start of each slice."""
    stated = [item.get("FrameReferenceTime") for item in slices]
    offsets = np.array([np.nan if value is None else float(value) / 1000 for value in stated])
    maker = str(slices[0].get("Manufacturer") or "").upper()
    if maker.startswith("GE") or offsets.min() == 0:
        return offsets
    return np.asarray(offsets - decay_weighted_middle(duration_s, half_life_s))


def _warn_of_disagreement(candidates: dict[str, Array], chosen: str, half_life_s: float) -> None:
    for name, times in candidates.items():
        change = 2 ** (np.abs(times - candidates[chosen]).max() / half_life_s) - 1
        if change > 0.01:
            warn(
                f"Decay correction was taken to refer to {chosen}; {name} would change SUV by "
                f"{change:.1%}."
            )


def _injection(drug: Any, scan_start_s: float, use_dates: bool) -> float | None:
    day, clock = _split(drug.get("RadiopharmaceuticalStartDateTime"))
    if use_dates:
        return _moment(day, clock, True) if clock else None
    clock = clock or drug.get("RadiopharmaceuticalStartTime")
    if not clock:
        return None
    # A dynamic scan may be started a little before the injection.
    return float(wrapped(_moment("", clock, False), scan_start_s + 3600 - DAY_S))
