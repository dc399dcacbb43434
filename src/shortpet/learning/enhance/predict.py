"""Restoring a short scan."""

from dataclasses import replace

import numpy as np

from shortpet.core.errors import InputError, warn
from shortpet.core.progress import Progress, silent
from shortpet.core.volume import Volume
from shortpet.imaging.body import require_body
from shortpet.imaging.orientation import AxialView
from shortpet.imaging.smoothing import finite
from shortpet.imaging.suv import to_suv
from shortpet.io.bundle import Model, open_model
from shortpet.learning.ct import ct_on
from shortpet.learning.devices import choose_device
from shortpet.learning.domain import admit
from shortpet.learning.enhance.scaling import restored_suv, scale_ct, scale_pet, voxel_sizes
from shortpet.learning.networks import load_folds
from shortpet.learning.slices import run_on_body


def enhance(
    pet: Volume,
    ct: Volume | None = None,
    model: Model = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Volume:
    """The enhanced image in body-weight SUV, on the grid of `pet` and marked as network-made.

    `model` is a bundle's folder; by default the shipped PET/CT model, or PET-only without `ct`.
    """
    bundle = open_model(model, "enhance", "enhance-pet" if ct is None else "enhance-petct")
    manifest, scaling = bundle.manifest, bundle.manifest.scaling
    scan = admit(pet.scan, pet.geometry, bundle)
    suv = to_suv(pet)
    view, body = AxialView.of(pet.geometry), require_body(suv)
    measured = view.apply(suv.voxels)
    images = {"pet": scale_pet(finite(measured), scaling), **voxel_sizes(view.spacing)}
    if "ct" in manifest.inputs:
        if ct is None:
            raise InputError(f"The model {manifest.name} needs a CT. Give --ct.")
        images["ct"] = scale_ct(view.apply(ct_on(ct, pet, body)), scaling)
    elif ct is not None:
        warn(f"The model {manifest.name} takes no CT, so the CT was not used.")
    folds = load_folds(bundle, choose_device(device))
    if not folds[0].residual:
        # Instance norm depends on the whole slice, air included.
        body = np.ones_like(body)
        if (hottest := np.nanmax(measured)) > scaling["suv_max"]:
            warn(f"This model clips SUV at {scaling['suv_max']:g}; the scan reaches {hottest:.0f}.")
    multiple = folds[0].stride * (2 if not folds[0].residual else 1)
    output, covered = run_on_body(folds, images, manifest.inputs, view.apply(body), multiple, progress)
    restored = measured.copy()
    covered &= np.isfinite(measured)
    restored[covered] = np.maximum(restored_suv(output[0][covered], images["pet"][covered], scaling), 0)
    return replace(suv, voxels=np.ascontiguousarray(view.undo(restored)), scan=scan)
