"""What the user says about their files and fits. Every front end offers these same fields."""

import math
from dataclasses import dataclass
from typing import Literal

from shortpet.core.errors import InputError
from shortpet.core.scan import DecayReference, Scan, Sex


@dataclass(frozen=True, kw_only=True)
class ScanOptions:
    """What a PET file leaves out or has wrong."""

    unit: str | None = None
    """Unit of every PET input that states none: suv, bq/ml, kbq/ml, 1/min, ..."""
    weight_kg: float | None = None
    """Body weight; replaces the file's."""
    height_cm: float | None = None
    """Height; replaces the file's."""
    sex: Sex | None = None
    """Sex, for lean mass and ideal weight; replaces the file's."""
    dose_mbq: float | None = None
    """Injected activity at the time of injection; replaces the file's."""
    uptake_min: float | None = None
    """Minutes from injection to the start of the first scan; replaces the file's."""
    decay_corrected_to: DecayReference | None = None
    """The moment that the stored Bq/mL refer to; replaces the file's."""
    half_life_s: float | None = None
    """Half-life of the nuclide; replaces the file's."""
    series: tuple[str, ...] = ()
    """Numbers or UIDs of the PET series to take from a DICOM folder."""

    def __post_init__(self) -> None:
        if self.uptake_min is not None and not math.isfinite(self.uptake_min):
            raise InputError("--uptake-min must be a number of minutes.")
        self.correct(Scan())

    def correct(self, scan: Scan) -> Scan:
        """`scan` with every value that these options give."""
        names = ("weight_kg", "height_cm", "sex", "dose_mbq", "half_life_s")
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        return Scan(**{**vars(scan), **given})


@dataclass(frozen=True, kw_only=True)
class BloodOptions:
    """What a blood file leaves out."""

    blood_unit: str | None = None
    """Unit of the blood values, if the file states none: kbq/ml, bq/ml, suv, ..."""
    blood_time_unit: Literal["s", "min"] | None = None
    """Unit of the sample times, if the file states none."""
    blood_column: str | None = None
    """The column to use. By default plasma, else whole blood."""
    blood_not_decay_corrected: bool = False
    """The samples hold F-18 activity as it was when each was drawn."""


@dataclass(frozen=True, kw_only=True)
class PatlakOptions:
    """How the Patlak line is fitted."""

    t_star: float = 20.0
    """Use the frames that start at or after this many minutes, in every slice."""
    plasma_ratio: float = 1.0
    """Plasma over whole blood; applied to a whole-blood curve only."""

    def __post_init__(self) -> None:
        if not self.t_star >= 0:
            raise InputError("--t-star must be a number of minutes, zero or more.")
        if not 0.1 <= self.plasma_ratio <= 10:
            raise InputError("--plasma-ratio must lie between 0.1 and 10.")
