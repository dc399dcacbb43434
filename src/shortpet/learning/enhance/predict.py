"""Restoring a short scan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from torch import nn

from shortpet.core.arrays import Array, bounding_box, grown
from shortpet.core.errors import InputError, warn
from shortpet.core.progress import Progress, silent
from shortpet.core.volume import Volume
from shortpet.imaging.body import require_body
from shortpet.imaging.orientation import AxialView
from shortpet.imaging.smoothing import finite, smooth
from shortpet.imaging.suv import to_suv
from shortpet.io.bundle import Manifest, Model, open_model
from shortpet.learning.ct import ct_on
from shortpet.learning.devices import choose_device
from shortpet.learning.domain import admit
from shortpet.learning.enhance.scaling import (
    SMOOTHED_MM,
    from_asinh,
    pet_inputs,
    restored_suv,
    scale_ct,
)
from shortpet.learning.networks import load_folds
from shortpet.learning.slices import run_on_body

_MARGIN_MM = 24.0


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
    folds, body = load_folds(bundle, choose_device(device)), require_body(suv)
    if "ct" in manifest.inputs and ct is None:
        raise InputError(f"The model {manifest.name} needs a CT. Give --ct.")
    if "ct" not in manifest.inputs and ct is not None:
        warn(f"The model {manifest.name} takes no CT, so the CT was not used.")
    if "suv_max" in scaling and (hottest := np.nanmax(suv.voxels)) > scaling["suv_max"]:
        warn(f"This model clips SUV at {scaling['suv_max']:g}; the scan reaches {hottest:.0f}.")
    box = grown(bounding_box(body), _MARGIN_MM / pet.geometry.spacing, body.shape)
    view, restored = AxialView.of(pet.geometry), suv.voxels.copy()
    images = pet_inputs(
        finite(np.ascontiguousarray(view.apply(restored[box]))),
        view.spacing,
        manifest.inputs,
        scaling,
    )
    if ct and "ct" in manifest.inputs:
        cropped = Volume(restored[box], pet.geometry.cropped(box), suv.unit, suv.scan)
        images["ct"] = scale_ct(view.apply(ct_on(ct, cropped, body[box])), scaling)
    output, covered = _run(folds, manifest, images, view.apply(body[box]), progress)
    values = restored_suv(output, images["pet"], scaling)
    if "hot_suv" in scaling:
        values += _hot_shortfall(values, images["pet_6mm"], view.spacing, scaling)
    np.maximum(values, 0, out=values)
    np.copyto(
        restored[box], view.undo(values), where=view.undo(covered) & np.isfinite(restored[box])
    )
    return replace(suv, voxels=restored, scan=scan)


def _hot_shortfall(
    restored: Array, scaled_6mm: Array, spacing: Sequence[float], scaling: Mapping[str, float]
) -> Array:
    """A hot focus has counts enough for its own local mean, which beats the network's."""
    measured = from_asinh(scaled_6mm, scaling)
    share = np.clip(measured / scaling["hot_suv"] - 1, 0, 1)
    return np.asarray(share * (measured - smooth(restored, spacing, SMOOTHED_MM["pet_6mm"])))


def _run(
    folds: Sequence[nn.Module],
    manifest: Manifest,
    images: Mapping[str, Array],
    body: Array,
    progress: Progress,
) -> tuple[Array, Array]:
    stride = cast(int, folds[0].stride)
    if folds[0].residual:
        output, covered = run_on_body(folds, images, manifest.inputs, body, stride, progress)
        return output[0], covered
    # Instance norm depends on the whole slice, so it gets as much air as it had in training.
    sizes = np.array(body.shape[1:])
    missing = -(-np.maximum(sizes, manifest.training["patch"]) // stride) * stride - sizes
    margins = [(0, 0), *((n // 2, n - n // 2) for n in missing.tolist())]
    padded = {name: np.pad(image, margins, constant_values=-1) for name, image in images.items()}
    everywhere = np.ones(padded["pet"].shape, dtype=bool)
    output, _ = run_on_body(folds, padded, manifest.inputs, everywhere, stride, progress)
    inner = tuple(
        slice(low, low + size) for (low, _), size in zip(margins, body.shape, strict=True)
    )
    return output[0][inner], everywhere[inner]
