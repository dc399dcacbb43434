"""The tissues of a simulated body, and how each takes up FDG from one person to the next."""

from dataclasses import replace
from enum import IntEnum, auto

import numpy as np

from shortpet.core.input_function import InputFunction
from shortpet.kinetics.curves import TissueResponse, exponential_input
from shortpet.kinetics.population import cohort_statistics
from shortpet.simulate.fields import log_uniform


class Tissue(IntEnum):
    AIR = 0
    FAT = auto()
    VISCERAL_FAT = auto()
    SKIN = auto()
    MUSCLE = auto()
    LUNG = auto()
    BLOOD = auto()
    MYOCARDIUM = auto()
    LIVER = auto()
    SPLEEN = auto()
    KIDNEY = auto()
    URINE = auto()
    BLADDER = auto()
    PANCREAS = auto()
    STOMACH = auto()
    SMALL_BOWEL = auto()
    COLON = auto()
    FLUID = auto()
    MARROW = auto()
    BONE = auto()
    GLAND = auto()
    CORD = auto()
    GREY_MATTER = auto()
    WHITE_MATTER = auto()


_HOUNSFIELD = {
    Tissue.AIR: -1000,
    Tissue.FAT: -105,
    Tissue.VISCERAL_FAT: -85,
    Tissue.SKIN: -20,
    Tissue.LUNG: -780,
    Tissue.LIVER: 55,
    Tissue.URINE: 10,
    Tissue.BLADDER: 10,
    Tissue.FLUID: 15,
    Tissue.MARROW: 190,
    Tissue.BONE: 550,
}
HOUNSFIELD = np.array([_HOUNSFIELD.get(tissue, 40) for tissue in Tissue], dtype=np.float32)

# Patients vary more than the healthy volunteers behind the statistics.
_WIDENING = 1.4
_RATES = ("uptake", "loss", "free_volume", "exchange", "blood_volume")


def draw_blood(rng: np.random.Generator) -> InputFunction:
    """The cohort's spread, plus slow injections and slower or faster clearance."""
    blood = cohort_statistics()["blood"]
    spread = rng.multivariate_normal(np.zeros(len(blood["rates"])), blood["log_covariance"])
    amplitudes = blood["amplitudes"] * np.exp(spread + rng.normal(-0.05, 0.13))
    rates = np.array(blood["rates"])
    rates[-1] *= np.exp(rng.normal(0, 0.13))
    return exponential_input(amplitudes, rates, log_uniform(rng, 4, 90), "simulation")


def draw_responses(rng: np.random.Generator) -> list[TissueResponse]:
    """One person's response for each `Tissue`, in its order."""
    shared = rng.normal()

    def vary(spread: float) -> float:
        return float(np.exp(rng.normal(0, spread)))

    drawn = {}
    for name, cohort in cohort_statistics()["tissues"].items():
        uptake_spread = min(_WIDENING * cohort["uptake_spread"], 0.8)
        typical = TissueResponse(*(cohort[rate] for rate in _RATES))
        drawn[Tissue[name.upper()]] = replace(
            typical,
            uptake=typical.uptake * np.exp(uptake_spread * (0.5 * shared + 0.87 * rng.normal())),
            loss=typical.loss * vary(0.25),
            free_volume=typical.free_volume
            * vary(min(_WIDENING * cohort["free_volume_spread"], 0.6)),
            exchange=typical.exchange * vary(0.2),
        )
    # Blood glucose competes with FDG, in grey and white matter alike.
    glucose = rng.uniform(0.35, 0.8) if rng.random() < 0.15 else 1.0
    for tissue in (Tissue.GREY_MATTER, Tissue.WHITE_MATTER):
        drawn[tissue] = replace(drawn[tissue], uptake=drawn[tissue].uptake * glucose)
    # The cohort's visceral fat holds spill-in from bowel and vessels, which we paint separately.
    fat, share = drawn[Tissue.VISCERAL_FAT], rng.uniform(0.3, 0.9)
    drawn[Tissue.VISCERAL_FAT] = replace(
        fat, uptake=fat.uptake * share**1.5, blood_volume=fat.blood_volume * share
    )
    # The cohort has no curve for these, so their ranges are set by hand.
    heart = log_uniform(rng, 0.002, 0.012) if rng.random() < 0.6 else log_uniform(rng, 0.012, 0.09)
    drawn |= {
        Tissue.AIR: TissueResponse(0, 0, 0, 1, 0),
        Tissue.BLOOD: TissueResponse(0, 0, 0, 1, 1),
        Tissue.SKIN: TissueResponse(0.002 * vary(0.4), 0.01, 0.15 * vary(0.3), 0.15, 0.02),
        Tissue.FLUID: TissueResponse(0.001 * vary(0.6), 0, 0.05 * vary(0.5), 0.06, 0),
        Tissue.MYOCARDIUM: TissueResponse(
            heart, 0.002, 0.4 * vary(0.2), 0.9, rng.uniform(0.2, 0.5)
        ),
        Tissue.URINE: TissueResponse(0.02 * vary(0.6), 0.02, 2.0 * vary(0.6), 0.15, 0),
        Tissue.BLADDER: TissueResponse(0.11 * vary(0.7), rng.uniform(0, 0.01), 0, 1, 0),
    }
    return [drawn[tissue] for tissue in Tissue]


def draw_tumour(rng: np.random.Generator) -> TissueResponse:
    return TissueResponse.from_rate_constants(
        k1=log_uniform(rng, 0.05, 0.6),
        k2=log_uniform(rng, 0.1, 1.2),
        k3=log_uniform(rng, 0.02, 0.2),
        k4=0.02 * rng.random() ** 2,
        blood_volume=log_uniform(rng, 0.02, 0.2),
    )
