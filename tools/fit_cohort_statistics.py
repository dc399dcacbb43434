"""Derive the simulator's blood and tissue statistics from the hedyPET curves.

    python tools/fit_cohort_statistics.py FOLDER > src/shortpet/kinetics/cohort_statistics.json

FOLDER holds frames.tsv, subjects.tsv, idif.tsv and tacs.tsv. Every third person is left out, to
test the Ki network on. Only cohort figures are written, never one person's.
"""

import json
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from shortpet.core.input_function import InputFunction
from shortpet.core.timing import Timing
from shortpet.kinetics.curves import TissueResponse, exponential_input, washed_out
from shortpet.kinetics.patlak import PatlakSolver

BLOOD_RATES = (12.0, 0.7, 0.09, 0.009)
INJECTION_S = 6.0
LOSSES = (0.0, 0.002, 0.004, 0.006, 0.009, 0.012, 0.016, 0.02)
EXCHANGES = (0.06, 0.09, 0.13, 0.18, 0.25, 0.35, 0.5, 0.8, 1.5)
REGIONS = {
    "fat": "Subcutaneous fat",
    "visceral_fat": "Visceral fat",
    "muscle": "Skeletal muscle",
    "lung": "Lungs",
    "liver": "Liver",
    "spleen": "Spleen",
    "kidney": "Kidneys",
    "pancreas": "Pancreas",
    "stomach": "Stomach",
    "small_bowel": "Small intestine",
    "colon": "Colon",
    "marrow": "Vertebral column",
    "bone": "Ribs",
    "gland": "Thyroid",
    "cord": "Spinal Cord",
    "grey_matter": "Gray matter",
    "white_matter": "White matter",
}


def robust_log_spread(values):
    low, high = np.percentile(np.log(np.maximum(values, 0.1 * np.median(values))), [16, 84])
    return (high - low) / 2


def fit_blood(values, start, end):
    """Amplitudes that match the area of the first two minutes and every later frame."""
    arrival = start[np.argmax(values > 0.1 * values.max())]
    early, length = end <= 120, end - start
    terms = [exponential_input([1], [rate], INJECTION_S, "") for rate in BLOOD_RATES]
    basis = np.array([term.mean(start - arrival, end - arrival) for term in terms]).T

    def rows(x):
        return np.concatenate([[np.average(x[early], axis=0, weights=length[early])], x[~early]])

    weight = np.sqrt(np.r_[600, length[~early]]) / rows(values)
    return nnls(rows(basis) * weight[:, None], rows(values) * weight)[0]


def fit_region(curves, bloods, start, end):
    """Loss and exchange shared by the cohort; amplitudes for each person."""
    late = start >= 120
    weight = np.sqrt(end - start)[late]

    def fit(loss, exchange):
        fits = [
            nnls(
                np.array([b[loss], exchange * b[exchange], b["blood"]]).T[late] * weight[:, None],
                curve[late] * weight,
            )
            for curve, b in zip(curves, bloods, strict=True)
        ]
        error = np.median([r / c[late].mean() for (_, r), c in zip(fits, curves, strict=True)])
        return error, loss, exchange, np.array([amplitudes for amplitudes, _ in fits])

    _, loss, exchange, amplitudes = min(
        (fit(*rates) for rates in product(LOSSES, EXCHANGES)), key=lambda result: result[0]
    )
    uptake, free, vessel = amplitudes.T
    blood_volume = np.median(vessel)
    free = free + vessel - blood_volume  # late frames hardly tell the two apart
    return {
        "uptake": np.median(uptake),
        "loss": loss,
        "free_volume": np.median(free),
        "exchange": exchange,
        "blood_volume": blood_volume,
        "uptake_spread": robust_log_spread(uptake),
        "free_volume_spread": robust_log_spread(free),
    }


def late_summary(curve, blood, start, end):
    """Patlak Ki over 20-70 min, and tissue over blood at 45-60 min."""
    late, window = start >= 1200, (start >= 2700) & (start < 3600)
    solver = PatlakSolver(blood, Timing.single_bed(start[late], (end - start)[late], 1))
    return solver.solve(curve[late, None])[0][0], curve[window].mean() / blood.mean(2700, 3600)


def match_late_medians(fitted, curves, bloods, typical, start, end):
    """Medians of separate rates need not give the median Ki and level, so solve for those."""
    wanted = np.median(
        [late_summary(c, b, start, end) for c, b in zip(curves, bloods, strict=True)], axis=0
    )

    def effect(uptake, free, vessel):
        response = TissueResponse(uptake, fitted["loss"], free, fitted["exchange"], vessel)
        curve = InputFunction(typical.time_s, response.curve(typical)).mean(start, end)
        return np.array(late_summary(curve, typical, start, end))

    design = np.column_stack([effect(1, 0, 0), effect(0, 1, 0)]) / wanted[:, None]
    uptake, free = nnls(design, 1 - effect(0, 0, fitted["blood_volume"]) / wanted)[0]
    return {**fitted, "uptake": uptake, "free_volume": free}


def frame_bases(values, start, end):
    """Frame means of one person's blood curve, and of its convolution with each rate."""
    time = np.arange(0, end[-1] + 1)
    fine = np.diff(np.interp(time, np.r_[0, end], np.r_[0, np.cumsum(values * (end - start))]))
    blood = InputFunction(time, np.r_[0, fine])
    bases = {
        r: InputFunction(time, washed_out(blood, r)).mean(start, end) for r in LOSSES + EXCHANGES
    }
    return {**bases, "blood": values}


def main(folder):
    def table(name):
        return pd.read_csv(folder / f"{name}.tsv", sep="\t", index_col=0)

    frames, subjects, idif, tacs = map(table, ("frames", "subjects", "idif", "tacs"))
    start = frames.start_s.to_numpy(float)
    end = start + frames.duration_s.to_numpy(float)
    people = subjects.drop(subjects.index[::3])

    def suv(rows):
        values = rows.loc[people.index].filter(regex=r"^f\d\d$")
        return values.div(people.suv_denominator, axis=0).to_numpy()

    bloods = suv(idif.query("segment == 'descending_upper' and voi == 'full_3px'"))
    amplitudes = np.array([fit_blood(blood, start, end) for blood in bloods])
    logs = np.log(np.maximum(amplitudes, 0.3 * np.median(amplitudes, axis=0)))
    bases = [frame_bases(blood, start, end) for blood in bloods]
    inputs = [InputFunction.from_frame_means(start, end, blood) for blood in bloods]
    typical = exponential_input(amplitudes.mean(axis=0), BLOOD_RATES, INJECTION_S, "")
    tissues = {}
    for name, region in REGIONS.items():
        curves = suv(tacs[(tacs.region == region) & (tacs.erosion == 1)])
        fitted = fit_region(curves, bases, start, end)
        tissues[name] = match_late_medians(fitted, curves, inputs, typical, start, end)
    statistics = {
        "source": f"{len(people)} healthy adults of hedyPET (C. Hinge and colleagues, "
        "Rigshospitalet)",
        "blood": {
            "rates": BLOOD_RATES,
            "amplitudes": amplitudes.mean(axis=0).tolist(),
            "log_covariance": np.cov(logs.T).tolist(),
        },
        "tissues": tissues,
    }
    rounded = json.loads(
        json.dumps(statistics), parse_float=lambda text: float(f"{float(text):.4g}")
    )
    print(json.dumps(rounded, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
