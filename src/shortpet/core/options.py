"""What the user says about their files and fits. Every front end offers these same fields."""

import math
from dataclasses import dataclass
from typing import Literal

from shortpet.core.errors import InputError
from shortpet.core.scan import DecayReference, Scan, Sex

BedDirection = Literal[
    "head-to-feet", "feet-to-head", "head-to-feet-alternating", "feet-to-head-alternating"
]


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
    frame_times: str | None = None
    """A SIF file, or a schedule such as @0,8x5s,4x10s,@7min,13x4min; replaces the file's."""
    bed_speed_mm_s: float | None = None
    """Speed of a moving bed, which gives each slice its time; replaces the file's slice times."""
    bed_direction: BedDirection | None = None
    """The order in which the slices were seen; in the first pass, if alternating."""
    series: tuple[str, ...] = ()
    """Numbers or UIDs of the series to take from a DICOM folder."""

    def __post_init__(self) -> None:
        if self.uptake_min is not None and not math.isfinite(self.uptake_min):
            raise InputError("--uptake-min must be a number of minutes.")
        if (self.bed_speed_mm_s is None) != (self.bed_direction is None):
            raise InputError("Give both --bed-speed-mm-s and --bed-direction.")
        if self.bed_speed_mm_s is not None and not 0.01 <= self.bed_speed_mm_s <= 500:
            raise InputError("--bed-speed-mm-s must lie between 0.01 and 500.")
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
    blood_delay_s: float = 0.0
    """Seconds by which the samples lag behind the blood in the scanner, as through a long line."""

    def __post_init__(self) -> None:
        if not abs(self.blood_delay_s) <= 600:
            raise InputError("--blood-delay-s must lie within 600 seconds of zero.")


@dataclass(frozen=True, kw_only=True)
class PatlakOptions:
    """How the Patlak line is fitted."""

    t_star: float = 20.0
    """Use the frames that start at or after this many minutes, in every slice."""
    t_end: float | None = None
    """Use no frame whose middle is later than this many minutes."""
    drop_frames: tuple[int, ...] = ()
    """Frames to leave out, numbered from 1 in order of time, as in frames.csv."""
    plasma_ratio: float = 1.0
    """Plasma over whole blood; applied to a whole-blood curve only."""
    population_input: bool = False
    """Use the FDG population curve, scaled to the late blood samples or the blood pool."""
    generalised: bool = False
    """Also fit generalised Patlak, which lets trapped tracer leave again."""
    glucose_mmol_l: float | None = None
    """Blood glucose; with it, the glucose metabolic rate is mapped too."""
    lumped_constant: float = 1.0
    """FDG uptake over glucose uptake, for the metabolic rate."""
    correct_motion: bool = False
    """Align each fitted frame rigidly to the first."""

    def __post_init__(self) -> None:
        if not self.t_star >= 0:
            raise InputError("--t-star must be a number of minutes, zero or more.")
        if self.t_end is not None and not self.t_end > self.t_star:
            raise InputError("--t-end must be later than --t-star.")
        if not (0.1 <= self.plasma_ratio <= 10 and 0.1 <= self.lumped_constant <= 10):
            raise InputError("--plasma-ratio and --lumped-constant must lie between 0.1 and 10.")
        if self.glucose_mmol_l is not None and not 0.5 <= self.glucose_mmol_l <= 40:
            raise InputError("--glucose-mmol-l must lie between 0.5 and 40. Divide mg/dL by 18.")
