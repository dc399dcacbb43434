"""The typical FDG blood curve, for studies that did not see the patient's own."""

import json
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from shortpet.core.errors import InputError
from shortpet.core.input_function import InputFunction
from shortpet.core.scan import Scan
from shortpet.kinetics.curves import exponential_input
from shortpet.kinetics.regions import RegionCurve

_COHORT_INJECTION_S = 6.0
_SETTLED_S = 600.0


@cache
def cohort_statistics() -> Any:
    return json.loads(files("shortpet.kinetics").joinpath("cohort_statistics.json").read_bytes())


def population_parameters() -> dict[str, Any]:
    """The arguments of `exponential_input` that give the cohort's mean blood curve."""
    blood = cohort_statistics()["blood"]
    return {
        "amplitudes": blood["amplitudes"],
        "rates_per_min": blood["rates"],
        "injection_s": _COHORT_INJECTION_S,
    }


@cache
def population_input() -> InputFunction:
    return exponential_input(**population_parameters(), source="the FDG population curve")


def scaled_population(samples: RegionCurve, scan: Scan, origin: str) -> InputFunction:
    """The population curve at the level of late `samples`, in their unit."""
    if other := scan.other_than_fdg():
        raise InputError(
            f"The population input is for FDG, not {other}. Give the whole blood curve."
        )
    population = population_input()
    late = samples.select((samples.middle_s >= _SETTLED_S) & (samples.end_s <= population.end_s))
    if not late.values.size:
        raise InputError("A population input needs blood samples between 10 and 120 min.")
    source = (
        f"a population input, scaled to {origin} at "
        f"{late.start_s[0] / 60:.0f}-{late.end_s[-1] / 60:.0f} min"
    )
    return replace(
        population.scaled(late.level_against(population)), unit=samples.unit, source=source
    )


def population_through(blood: InputFunction, scan: Scan) -> InputFunction:
    """The population curve scaled to the late samples of a blood file."""
    samples = RegionCurve("Blood", blood.time_s, blood.time_s, blood.values, blood.unit)
    return replace(scaled_population(samples, scan, blood.source), kind=blood.kind)
