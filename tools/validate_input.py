"""Brain Ki from the found aorta against that from the true input.

    python tools/validate_input.py DATA

Each body is random, and replays the real curves of one person left out of the simulator's
statistics. The two protocols take turns.
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
from validate_ki import patients

from shortpet.kinetics.analysis import BloodSource, analyse
from shortpet.simulate.cases import SimulatedCase
from shortpet.simulate.protocols import draw_scan
from shortpet.simulate.tissues import Tissue


def main(data):
    errors = []
    for index, (_, patient) in enumerate(islice(patients(Path(data)), 20)):
        slices = len(patient.labels)
        upper = patient.between(slices // 4, slices)
        case = SimulatedCase(upper, draw_scan(np.random.default_rng(index)), (index,))
        study, brain = (
            case.dynamic("total-body" if index % 2 else "passes"),
            upper.labels == Tissue.GREY_MATTER,
        )
        found, true = (
            analyse(study, blood).patlak.ki.voxels[brain].mean()
            for blood in (None, BloodSource(case.blood()))
        )
        errors.append(100 * (found / true - 1))
        print(f"{index}: {errors[-1]:+.1f}%", flush=True)
    print(f"Mean absolute error {np.abs(errors).mean():.1f}%, worst {np.abs(errors).max():.1f}%")


if __name__ == "__main__":
    main(*sys.argv[1:])
