"""What a folder or file holds: its studies, their series, and a proposed role for each."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from shortpet.core.errors import InputError, collecting_warnings
from shortpet.core.options import ScanOptions
from shortpet.core.volume import Image
from shortpet.io.bids import read_sidecar
from shortpet.io.cohort import SEVERAL
from shortpet.io.formats import format_of
from shortpet.io.images import read_stored
from shortpet.io.roles import DYNAMIC_ROLES, propose_roles
from shortpet.io.stored import StoredPet, calibrate

if TYPE_CHECKING:
    from shortpet.io.dicom.slices import Series

_UNCORRECTED = "PET without attenuation correction (skipped)"


@dataclass(frozen=True)
class Found:
    label: str
    role: str
    place: Path
    """The smallest folder, or the one file, that holds it."""
    key: str | None = None
    """What --series takes to choose it."""
    stored: StoredPet | None = None
    image: Image | None = None
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class Study:
    date: str | None
    series: Sequence[Found]

    def cohort_row(self, show: Callable[[Path], str]) -> dict[str, str]:
        """Where a role has several series, the last is taken, except for the dynamic study."""

        def having(*roles: str) -> list[Found]:
            return [found for found in self.series if found.role in roles]

        static, fast = having("static PET")[-1:], having("fast PET")[-1:]
        columns = {
            "pet": static or fast,
            "short_pet": fast if static else [],
            "dynamic": having(*DYNAMIC_ROLES),
            "ct": having("CT")[-1:],
            "segments": having("segmentation")[-1:],
        }
        row = {}
        for column, chosen in columns.items():
            row[column] = SEVERAL.join(dict.fromkeys(show(found.place) for found in chosen))
            others = [other for other in self.series if other not in chosen]
            if any(other.place.is_relative_to(found.place) for found in chosen for other in others):
                row[f"{column}_series"] = SEVERAL.join(found.key or "" for found in chosen)
        return {column: cell for column, cell in row.items() if cell}


def survey(path: Path, options: ScanOptions) -> list[Study]:
    if format_of(path) != "dicom":
        return [_file_study(path, options)]
    files = [
        file for file in sorted(path.rglob("*")) if file.is_file() and format_of(file) != "dicom"
    ]
    converted = [
        _file_study(file, options)
        for file in files
        if "Units" in read_sidecar(file) or "_pet." in file.name
    ]
    return [*_dicom_studies(path, options, required=not converted), *converted]


def _dicom_studies(path: Path, options: ScanOptions, required: bool) -> list[Study]:
    from shortpet.io.dicom.slices import find_series

    studies: dict[object, list[Series]] = {}
    for series in find_series([path], required):
        studies.setdefault(
            (series.first.get("PatientID"), series.first.get("StudyInstanceUID")), []
        ).append(series)
    ordered = sorted(
        studies.values(), key=lambda study: (_place(study[0]), str(study[0].first.get("StudyDate")))
    )
    return [
        Study(study[0].first.get("StudyDate"), _with_roles(list(map(_found, study)), options))
        for study in ordered
    ]


def _file_study(path: Path, options: ScanOptions) -> Study:
    stored = read_stored([path], options, "one series")[0]
    return Study(None, _with_roles([Found(str(path), "PET", path, stored=stored)], options))


def _place(series: "Series") -> Path:
    return Path(os.path.commonpath({item.path for item in series.slices}))


def _found(series: "Series") -> Found:
    from shortpet.io.dicom.ct import is_ct_volume
    from shortpet.io.dicom.pet import attenuation_corrected, is_pet_volume, stored_pet

    role = (
        "CT"
        if is_ct_volume(series)
        else "segmentation"
        if series.modality in ("SEG", "RTSTRUCT")
        else "not used"
    )
    found = Found(
        f"{series}, {series.modality}, {len(series.slices)} images",
        role,
        _place(series),
        series.uid,
    )
    if not is_pet_volume(series):
        return found
    if attenuation_corrected(series.first) is False:
        return replace(found, role=_UNCORRECTED)
    try:
        with collecting_warnings() as problems:
            return replace(
                found, role="PET", stored=stored_pet(series, str(series)), problems=problems
            )
    except InputError as error:
        return replace(found, role="unusable PET", problems=[str(error)])


def _with_roles(series: list[Found], options: ScanOptions) -> list[Found]:
    parts = [found.stored for found in series if found.stored]
    roles = dict(zip(parts, propose_roles(parts), strict=True))
    try:
        images, problems = dict(zip(parts, calibrate(parts, options), strict=True)), []
    except InputError as error:
        images, problems = {}, [str(error)]
    return [
        replace(
            found,
            role=roles[found.stored],
            image=images.get(found.stored),
            problems=[*found.problems, *problems],
        )
        if found.stored
        else found
        for found in series
    ]
