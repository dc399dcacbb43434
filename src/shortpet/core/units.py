"""Voxel units. An unknown unit is an error, never a guess."""

from enum import Enum
from typing import Literal

from shortpet.core.errors import InputError


class Unit(Enum):
    """The values are the labels written to sidecars and tables."""

    BQ_ML = "Bq/mL"
    SUV_BW = "SUVbw"
    SUV_LBM_JAMES = "SUVlbm-james"
    SUV_LBM_JAMES_120 = "SUVlbm-james120"
    SUV_LBM_JANMAHASATIAN = "SUVlbm-janmahasatian"
    SUV_BSA = "SUVbsa"
    SUV_IBW = "SUVibw"
    PER_MINUTE = "1/min"
    ML_PER_ML = "mL/mL"
    UMOL_PER_MIN_100ML = "umol/min/100mL"
    ONE = "1"
    HU = "HU"

    @property
    def is_suv(self) -> bool:
        return self.value.startswith("SUV")

    @property
    def is_activity(self) -> bool:
        return self.is_suv or self is Unit.BQ_ML


SuvType = Literal["bw", "lbm-james", "lbm-james120", "lbm-janmahasatian", "bsa", "ibw"]

BECQUERELS = {"bq": 1.0, "kbq": 1e3, "mbq": 1e6, "gbq": 1e9, "nci": 37.0, "uci": 37e3, "mci": 37e6}

_LABELS: dict[str, tuple[Unit, float]] = {
    **{unit.value.lower(): (unit, 1.0) for unit in Unit},
    **{f"{name}/ml": (Unit.BQ_ML, scale) for name, scale in BECQUERELS.items()},
    "bqml": (Unit.BQ_ML, 1.0),
    **dict.fromkeys(("suv", "g/ml", "g/ml{suvbw}", "{suvbw}g/ml"), (Unit.SUV_BW, 1.0)),
    **dict.fromkeys(
        ("ki", "/min", "min-1", "min^-1", "ml/min/ml", "ml/ml/min"), (Unit.PER_MINUTE, 1.0)
    ),
}


def suv_unit(suv_type: SuvType) -> Unit:
    return Unit(f"SUV{suv_type}")


def parse_unit(label: str) -> tuple[Unit, float]:
    """The unit that a label means, and the factor that brings values to it (kBq/cc: 1000)."""
    key = "".join(label.casefold().split())
    for spelling, plain in (("cc", "ml"), ("cm3", "ml"), ("cm^3", "ml"), ("μ", "u")):
        key = key.replace(spelling, plain)
    if key not in _LABELS:
        raise InputError(
            f"The unit {label!r} is not one that ShortPET can quantify. "
            "Use Bq/mL, kBq/mL, SUV or 1/min."
        )
    return _LABELS[key]
