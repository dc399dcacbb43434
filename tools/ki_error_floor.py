"""How well three frames at 45-60 min give Ki without an image in between.

    python tools/ki_error_floor.py DATA

Each organ gets its own linear formula, from its curve's level over blood and its slope. There is no
image: no voxel noise, no blur, and no doubt about the organ. The formula is fitted to the 40 people
behind the simulator's statistics, and scored on the 20 whose curves the replay phantoms carry.
"""

import sys
from pathlib import Path

import numpy as np
from fit_cohort_statistics import REGIONS, Cohort, late_summary
from scipy.optimize import least_squares

from shortpet.core.input_function import InputFunction

STARTS = np.array([2700.0, 3000, 3300])


def error_percent(cohort, tissue):
    start, end, rows, ki = cohort.start, cohort.end, [], []
    for values, curve in zip(cohort.bloods, cohort.curves(REGIONS[tissue]), strict=True):
        blood = InputFunction.from_frame_means(start, end, values)
        late = InputFunction.from_frame_means(start, end, curve).mean(STARTS, STARTS + 300)
        late /= blood.mean(2700, 3600)
        rows.append([1, late.mean(), late[2] - late[0]])
        ki.append(late_summary(curve, blood, start, end)[0].item())
    rows, ki, known = np.array(rows), np.array(ki), ~cohort.held_out
    scale = np.maximum(np.abs(ki), np.median(ki[known]) / 2)
    formula = least_squares(
        lambda x: ((rows @ x - ki) / scale)[known], np.zeros(3), loss="soft_l1", f_scale=0.02
    ).x
    return 100 * np.abs(rows @ formula / ki - 1)[cohort.held_out].mean()


if __name__ == "__main__":
    people = Cohort(Path(sys.argv[1]) / "curves/total-body-fdg")
    for name in ("grey_matter", "myocardium", "liver", "lung"):
        print(f"{name}: {error_percent(people, name):.1f}%")
