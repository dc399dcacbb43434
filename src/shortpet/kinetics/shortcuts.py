"""The simple ways to Ki from late frames, which a network has to beat."""

import numpy as np

from shortpet.core.arrays import Array
from shortpet.core.volume import DynamicSeries
from shortpet.imaging.frames import mean_image
from shortpet.kinetics.patlak import PatlakSolver
from shortpet.kinetics.population import population_input

SCALED = ("scaled SUV", "blood-scaled SUV")
"""These are proportional to Ki. Their factor is fitted to patients with a reference."""


def shortcuts(suv: DynamicSeries, blood_level: float) -> dict[str, Array]:
    """`blood_level` is the patient's blood over the population's. Patlak needs two frames."""
    mean = mean_image(suv).voxels
    images = {SCALED[0]: mean, SCALED[1]: mean / np.float32(blood_level)}
    if len(suv) > 1:
        solver = PatlakSolver(population_input().scaled(blood_level), suv.timing)
        images["population Patlak"] = solver.solve(suv.slab(slice(None)))[0]
    return images
