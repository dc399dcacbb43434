"""How well three frames at 45-60 min give Ki without an image in between.

    python tools/ki_error_floor.py DATA

Each organ gets its own linear formula, from its curve's level over blood and its slope. There is no
image: no voxel noise, no blur, and no doubt about the organ. The formula is fitted to the 40 people
behind the simulator's statistics, and scored on the 20 whose curves the replay phantoms carry.
Fitted to those 20 themselves, it gives the least error that any such formula can have.
"""

import sys
from pathlib import Path

import numpy as np
from fit_cohort_statistics import REGIONS, Cohort, late_summary
from scipy.optimize import least_squares, linprog

from shortpet.core.input_function import InputFunction

STARTS = np.array([2700.0, 3000, 3300])


def errors_percent(cohort, tissue):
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
    relative = (rows / ki[:, None])[cohort.held_out]
    # The least sum of absolute errors is the optimum of this, its dual programme.
    least = -linprog(np.ones(len(relative)), A_eq=relative.T, b_eq=np.zeros(3), bounds=(-1, 1)).fun
    return 100 * np.abs(relative @ formula - 1).mean(), 100 * least / len(relative)


if __name__ == "__main__":
    people = Cohort(Path(sys.argv[1]) / "curves/total-body-fdg")
    for name in ("grey_matter", "myocardium", "liver", "lung"):
        print("{}: {:.1f}%, and at least {:.1f}%".format(name, *errors_percent(people, name)))
