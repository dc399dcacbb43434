"""A low-count copy of any scan."""

from dataclasses import replace

import numpy as np

from shortpet.core.arrays import bounding_box, grown
from shortpet.core.volume import Volume
from shortpet.imaging.body import require_body
from shortpet.imaging.orientation import AxialView
from shortpet.imaging.resample import resample
from shortpet.imaging.smoothing import finite
from shortpet.imaging.suv import to_suv
from shortpet.simulate.scanner import Scanner


def rescan(
    pet: Volume,
    ct: Volume | None,
    noise: float,
    rng: np.random.Generator,
    scanner: Scanner | None = None,
) -> tuple[Volume, Volume]:
    """The scan reconstructed again in SUV, at this liver noise and without noise.

    With no CT, the body attenuates as water.
    """
    suv, grid = to_suv(pet), pet.geometry
    view, body = AxialView.of(grid), require_body(suv)
    hounsfield = (
        np.where(body, 0, -1000)
        if ct is None
        else finite(resample(ct.voxels, ct.geometry, grid, -1000))
    )
    box = grown(bounding_box(body), 16 / grid.spacing, grid.shape)
    pair = (scanner or Scanner()).scan(
        view.apply(finite(suv.voxels)[box]),
        view.apply(hounsfield[box]),
        np.array(view.spacing),
        noise,
        rng,
    )
    copies = []
    for image, note in zip(
        pair, (f"at {noise:.0%} liver noise", "without added noise"), strict=True
    ):
        voxels = suv.voxels.copy()
        voxels[box] = view.undo(image)
        copies.append(
            replace(
                suv,
                voxels=voxels,
                scan=replace(
                    suv.scan, notes=(*suv.scan.notes, f"Scanned again in simulation, {note}.")
                ),
            )
        )
    return copies[0], copies[1]
