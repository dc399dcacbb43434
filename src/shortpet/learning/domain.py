"""Refusing what a model was not trained for."""

import re
from dataclasses import replace

from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry
from shortpet.core.scan import HALF_LIFE_S, Scan
from shortpet.imaging.suv import require_attenuation_correction
from shortpet.io.bundle import ModelBundle

_FDG = re.compile(r"fdg|(fluor|flu|des?oxy).*gl[uy][ck]os")
# Sites also type the nuclide or a placeholder where the tracer belongs.
_NO_TRACER = re.compile(r"|f|fluorine|unknown|none|na|other|solution")


def admit(scan: Scan, geometry: Geometry, bundle: ModelBundle) -> Scan:
    """`scan` as the model's output will carry it, with whatever had to be assumed."""
    require_attenuation_correction(scan)
    if scan.made_by:
        raise InputError(f"The image was already made by {scan.made_by}. Give the measured scan.")
    tracer = re.sub("[^a-z]", "", (scan.tracer or "").lower())
    unnamed = bool(_NO_TRACER.fullmatch(tracer))
    other = None
    if not unnamed and not _FDG.search(tracer):
        other = scan.tracer
    elif scan.nuclide not in (None, "F18"):
        other = scan.nuclide
    elif abs((scan.half_life_s or HALF_LIFE_S["F18"]) / HALF_LIFE_S["F18"] - 1) > 0.02:
        other = f"a nuclide with a half-life of {scan.half_life_s:g} s"
    if other:
        raise InputError(
            f"The scan is of {other}, and the model knows only F-18 FDG. "
            "`shortpet patlak`, `suv` and `measure` work for any tracer."
        )
    low, high = bundle.manifest.domain.voxel_mm
    if geometry.spacing.min() < low or geometry.spacing.max() > high:
        sizes = " x ".join(f"{size:.3g}" for size in geometry.spacing[::-1])
        raise InputError(
            f"The voxels measure {sizes} mm, and the model takes {low:g}-{high:g} mm. "
            "Use the PET on its own grid, or a reconstruction in that range."
        )
    assumed = ["FDG"] * unnamed + ["attenuation-corrected"] * (not scan.attenuation_corrected)
    notes = [f"The scan was assumed to be {' and '.join(assumed)}."] if assumed else []
    return replace(scan, made_by=bundle.label, notes=(*scan.notes, *notes))
