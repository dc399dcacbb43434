"""The typical FDG blood curve, for studies that did not see the patient's own."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from shortpet.core.input_function import InputFunction
from shortpet.kinetics.curves import exponential_input

_COHORT_INJECTION_S = 6.0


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
