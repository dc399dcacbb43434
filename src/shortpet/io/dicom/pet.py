"""PET series: which ones count, and what their values mean."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.scan import HALF_LIFE_S, DecayReference, Scan, nuclide_symbol
from shortpet.core.timing import Timing
from shortpet.core.units import Unit
from shortpet.io.bids import patient_fields
from shortpet.io.dicom.slices import Series, Slice, find_series, listing
from shortpet.io.dicom.stack import arrange, read_voxels
from shortpet.io.dicom.times import read_times
from shortpet.io.reading import about, reading
from shortpet.io.stored import StoredPet

_SUV_TYPES = {
    "BW": Unit.SUV_BW,
    "LBM": Unit.SUV_LBM_JAMES_120,
    "LBMJAMES128": Unit.SUV_LBM_JAMES,
    "LBMJANMA": Unit.SUV_LBM_JANMAHASATIAN,
    "IBW": Unit.SUV_IBW,
    "BSA": Unit.SUV_BSA,
}
_PHILIPS_FACTORS = ((0x70531000, Unit.SUV_BW), (0x70531009, Unit.BQ_ML))
_DECAY: dict[str, DecayReference] = {"ADMIN": "injection", "NONE": "none"}
# No injection is as weak as this many Bq, so such a number is in MBq.
_LARGEST_DOSE_IN_MBQ = 10_000


def attenuation_corrected(item: Slice) -> bool | None:
    corrections = item.get("CorrectedImage")
    return None if corrections is None else "ATTN" in corrections


def is_pet_volume(series: Series) -> bool:
    """False for projections and screen captures, which exports file under PT too."""
    kinds = {*(series.first.get("SeriesType") or ()), *(series.first.get("ImageType") or ())}
    first = series.first
    placed = first.get("ImagePositionPatient") or first.get("SharedFunctionalGroupsSequence")
    return series.modality == "PT" and bool(placed) and not kinds & {"REPROJECTION", "MIP"}


def read_pet_series(paths: Sequence[Path], wanted: Sequence[str], single: bool) -> list[StoredPet]:
    """The attenuation-corrected PET series under `paths`, or the `wanted` ones."""
    found = [series for series in find_series(paths) if is_pet_volume(series)]
    place = ", ".join(map(str, paths))
    with about(place):
        if not found:
            raise InputError("There is no PET series here. Give the PET's folder.")
        if missing := set(wanted) - {name for s in found for name in (s.number, s.uid)}:
            raise InputError(f"There is no PET series {', '.join(missing)}, only {listing(found)}.")
        if wanted:
            found = [s for s in found if s.number in wanted or s.uid in wanted]
        else:
            found = [s for s in found if attenuation_corrected(s.first) is not False] or found
        studies = {(s.first.get("PatientID"), s.first.get("StudyInstanceUID")) for s in found}
        if len(found) > 1 and (single or len(studies) > 1):
            kind = "series" if single else "studies"
            raise InputError(
                f"It holds several PET {kind}: {listing(found)}. Choose with --series; "
                "`shortpet info` shows the details."
            )
    return [stored_pet(s, place if len(found) == 1 else f"{place}, {s}") for s in found]


def stored_pet(series: Series, source: str) -> StoredPet:
    slices, first = series.slices, series.first
    with about(source), reading(first.path.parent, "a PET series"):
        drug = (first.get("RadiopharmaceuticalInformationSequence") or [{}])[0]
        scan = _scan(first, drug)
        decay = first.get("DecayCorrection")
        unit, factors = _unit(slices)
        from_start = decay == "START" and unit is Unit.BQ_ML
        half_life_s = scan.half_life_s or HALF_LIFE_S.get(scan.nuclide or "", HALF_LIFE_S["F18"])
        times = read_times(slices, drug, half_life_s, from_start)
        order, geometry = arrange(slices, times.start_s if times else np.zeros(len(slices)))
        reference: DecayReference | Array | None = _DECAY.get(decay)
        if decay == "START":
            reference = times.reference_s[order] if times else "scan-start"
        if times and from_start:
            scan = replace(scan, notes=(f"Stored activity referred to {times.reference_source}.",))
        return StoredPet(
            source=source,
            frames=list(read_voxels(slices, order, geometry)),
            geometry=geometry,
            scale=factors[order],
            unit=unit and unit.value,
            scan=scan,
            timing=times and Timing(times.start_s[order], times.duration_s[order]),
            injection_s=times and times.injection_s,
            decay_reference=reference,
        )


def _number(value: Any) -> float | None:
    return float(value) if value else None


def _meaning(drug: Any, keyword: str) -> str | None:
    items = drug.get(keyword)
    return str(items[0].get("CodeMeaning") or "") or None if items else None


def _scan(item: Slice, drug: Any) -> Scan:
    dose = _number(drug.get("RadionuclideTotalDose"))
    nuclide = _meaning(drug, "RadionuclideCodeSequence")
    weight, height = _number(item.get("PatientWeight")), _number(item.get("PatientSize"))
    return Scan(
        **patient_fields(weight, height, item.get("PatientSex")),
        dose_mbq=dose and (dose if dose < _LARGEST_DOSE_IN_MBQ else dose / 1e6),
        tracer=drug.get("Radiopharmaceutical") or _meaning(drug, "RadiopharmaceuticalCodeSequence"),
        nuclide=nuclide and nuclide_symbol(nuclide),
        half_life_s=_number(drug.get("RadionuclideHalfLife")),
        attenuation_corrected=attenuation_corrected(item),
    )


def _unit(slices: Sequence[Slice]) -> tuple[Unit | None, Array]:
    """The unit, and the factor for each slice that leads to it."""
    first, ones = slices[0], np.ones(len(slices))
    stated = first.get("Units")
    if any(item.get("Units") != stated for item in slices):
        raise InputError("Its slices differ in Units (0054,1001). Export the series again.")
    if stated in (None, "BQML", "CM2ML"):
        return {None: None, "BQML": Unit.BQ_ML, "CM2ML": Unit.SUV_BSA}[stated], ones
    if stated == "GML" and (first.get("SUVType") or "BW") in _SUV_TYPES:
        return _SUV_TYPES[first.get("SUVType") or "BW"], ones
    if stated == "CNTS":
        for tag, unit in _PHILIPS_FACTORS:
            factors = np.array([float(item.private(tag, "PHILIPS") or 0) for item in slices])
            if (factors > 0).all():
                return unit, factors
    raise InputError(
        f"Its Units (0054,1001) are {stated}, which cannot be turned into activity. "
        "Export the attenuation-corrected series in Bq/mL."
    )
