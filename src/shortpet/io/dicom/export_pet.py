"""Results as a derived PET series, in the study that they came from."""

from copy import deepcopy
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import DA, TM, format_number_as_ds

from shortpet.core.errors import InputError, warn
from shortpet.core.geometry import LPS_TO_RAS
from shortpet.core.scan import HALF_LIFE_S, Scan
from shortpet.core.units import Unit
from shortpet.core.volume import Volume
from shortpet.imaging.smoothing import finite
from shortpet.imaging.suv import conversion_factor, decay_correction, decay_weighted_middle
from shortpet.io.dicom.pet import MADE_BY, SUV_TYPES
from shortpet.version import __version__

INHERITED = (
    "PatientName", "PatientID", "PatientBirthDate", "StudyDate", "StudyTime", "StudyID",
    "AccessionNumber", "ReferringPhysicianName", "PositionReferenceIndicator",
)  # fmt: skip
_NUCLIDE_CODES = {
    "F18": ("77004003", "^18^Fluorine"),
    "Ga68": ("35337001", "^68^Gallium"),
    "C11": ("40565003", "^11^Carbon"),
}
_FIRST_SERIES_NUMBER = 9000


def _decimal(value: float) -> str:
    return format_number_as_ds(float(value))


def derivation(scan: Scan) -> str:
    return MADE_BY + scan.made_by if scan.made_by else "Derived by ShortPET, for research use only"


def _scan_start(source: Dataset) -> datetime:
    """Only differences matter to SUV, so an image with no DICOM source gets an arbitrary noon."""
    try:
        return datetime.combine(DA(source.SeriesDate), TM(source.SeriesTime)).replace(microsecond=0)
    except (AttributeError, TypeError, ValueError):
        return datetime(2000, 1, 1, 12)


def _radiopharmaceutical(volume: Volume, start: datetime) -> Dataset:
    scan, drug = volume.scan, Dataset()
    drug.RadionuclideCodeSequence = []
    if scan.nuclide in _NUCLIDE_CODES:
        code = Dataset()
        code.CodeValue, code.CodeMeaning = _NUCLIDE_CODES[scan.nuclide]
        code.CodingSchemeDesignator = "SCT"
        drug.RadionuclideCodeSequence = [code]
    drug.Radiopharmaceutical = (scan.tracer or "")[:64]
    if scan.dose_mbq:
        drug.RadionuclideTotalDose = _decimal(scan.dose_mbq * 1e6)
    if scan.half_life_s:
        drug.RadionuclideHalfLife = _decimal(scan.half_life_s)
    if volume.timing:
        injection = start - timedelta(seconds=float(volume.timing.start_s.min()))
        drug.RadiopharmaceuticalStartTime = f"{injection:%H%M%S.%f}"
        drug.RadiopharmaceuticalStartDateTime = f"{injection:%Y%m%d%H%M%S.%f}"
    return drug


def _series(volume: Volume, source: Dataset, start: datetime) -> Dataset:
    scan, series = volume.scan, Dataset()
    series.SpecificCharacterSet = "ISO_IR 192"
    for keyword in INHERITED:
        setattr(series, keyword, str(source.get(keyword) or ""))
    for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"):
        setattr(series, keyword, source.get(keyword) or uid.generate_uid())
    series.PatientSex = scan.sex or ""
    series.PatientWeight = scan.weight_kg and _decimal(scan.weight_kg)
    series.PatientSize = scan.height_cm and _decimal(scan.height_cm / 100)
    series.SOPClassUID, series.Modality = uid.PositronEmissionTomographyImageStorage, "PT"
    series.SeriesInstanceUID = uid.generate_uid()
    series.SeriesNumber = _FIRST_SERIES_NUMBER + int(source.get("SeriesNumber") or 0) % 1000
    series.SeriesDescription = f"ShortPET {'synthetic ' if scan.made_by else ''}{volume.unit.value}"
    series.SeriesDate, series.SeriesTime = f"{start:%Y%m%d}", f"{start:%H%M%S}"
    series.ImageType, series.DerivationDescription = ["DERIVED", "PRIMARY"], derivation(scan)
    series.Manufacturer, series.SoftwareVersions = "ShortPET", __version__
    series.ManufacturerModelName = scan.scanner or ""
    series.SeriesType, series.CountsSource = ["WHOLE BODY", "IMAGE"], "EMISSION"
    series.CorrectedImage = ["DECY"] if scan.attenuation_corrected is False else ["DECY", "ATTN"]
    series.CollimatorType = ""
    series.PatientOrientationCodeSequence, series.PatientGantryRelationshipCodeSequence = [], []
    series.RadiopharmaceuticalInformationSequence = [_radiopharmaceutical(volume, start)]
    return series


def _describe_grid(series: Dataset, volume: Volume) -> None:
    grid = volume.geometry
    directions = LPS_TO_RAS[:3, :3] @ grid.steps / grid.spacing
    series.NumberOfSlices, series.Rows, series.Columns = grid.shape
    series.ImageOrientationPatient = [
        _decimal(x) for x in directions[:, [2, 1]].T.ravel().round(10)
    ]
    series.PixelSpacing = [_decimal(size) for size in grid.spacing[1:]]
    series.SliceThickness = _decimal(grid.spacing[0])
    series.SamplesPerPixel, series.PhotometricInterpretation = 1, "MONOCHROME2"
    series.BitsAllocated, series.BitsStored, series.HighBit, series.PixelRepresentation = (
        16,
        16,
        15,
        1,
    )


def slice_headers(volume: Volume, source: Dataset | None) -> list[Dataset]:
    """A header for each slice, without units or pixels. `source` gives patient and study."""
    source = Dataset() if source is None else source
    start = _scan_start(source)
    series = _series(volume, source, start)
    _describe_grid(series, volume)
    half_life_s, headers = volume.scan.half_life_s or HALF_LIFE_S["F18"], []
    for k in range(volume.geometry.shape[0]):
        header = Dataset(deepcopy(series) if not k else dict(series.items()))
        header.file_meta = FileMetaDataset()
        header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        header.SOPInstanceUID = uid.generate_uid()
        header.InstanceNumber = header.ImageIndex = k + 1
        position = LPS_TO_RAS[:3, :3] @ volume.geometry.to_ras([k, 0, 0])
        header.ImagePositionPatient = [_decimal(x) for x in position.round(6)]
        offset_s = duration_s = 0.0
        if timing := volume.timing:
            offset_s, duration_s = (
                timing.start_s[0, k] - timing.start_s.min(),
                timing.duration_s[0, k],
            )
        acquired = start + timedelta(seconds=float(offset_s))
        header.AcquisitionDate, header.AcquisitionTime = (
            f"{acquired:%Y%m%d}",
            f"{acquired:%H%M%S.%f}",
        )
        header.ActualFrameDuration = round(1000 * duration_s)
        header.FrameReferenceTime = _decimal(
            1000 * (offset_s + float(decay_weighted_middle(duration_s, half_life_s)))
        )
        headers.append(header)
    return headers


def _units(volume: Volume) -> tuple[dict[str, str], float]:
    """The attributes that state the unit, and the factor from the volume's values to it."""
    scan, timing = volume.scan, volume.timing
    if not volume.unit.is_activity:
        raise InputError(
            f"A PET series cannot hold {volume.unit.value}. Write a .dcm parametric map."
        )
    # Bq/mL at the scan's start is the one form from which every viewer computes SUV.
    if volume.unit is Unit.BQ_ML or (
        volume.unit is Unit.SUV_BW and scan.dose_mbq and scan.weight_kg and timing
    ):
        scan.require_decay_correction()
        factor = conversion_factor(volume.unit, Unit.BQ_ML, scan)
        if not (timing and scan.half_life_s):
            return {"Units": "BQML", "DecayCorrection": "ADMIN"}, factor
        decay = float(decay_correction(timing.start_s.min(), scan.half_life_s))
        return {"Units": "BQML", "DecayCorrection": "START"}, factor / decay
    kind = next(name for name, unit in SUV_TYPES.items() if unit is volume.unit)
    return {
        "Units": "CM2ML" if kind == "BSA" else "GML",
        "SUVType": kind,
        "DecayCorrection": "START",
    }, 1.0


def write_pet_series(folder: Path, volume: Volume, source: Dataset | None) -> None:
    """Each slice has its own slope, so values are kept to 1 part in 65,000 of its maximum."""
    attributes, factor = _units(volume)
    if (voxels := finite(volume.voxels)) is not volume.voxels:
        warn("A PET series cannot hold undefined voxels; they were written as 0.")
    folder.mkdir(exist_ok=True)
    for header, plane in zip(slice_headers(volume, source), voxels, strict=True):
        for keyword, value in attributes.items():
            setattr(header, keyword, value)
        step = float(np.abs(plane).max()) / 32767 or 1.0
        header.RescaleSlope, header.RescaleIntercept, header.DecayFactor = (
            _decimal(step * factor),
            "0",
            "1",
        )
        header.add_new("PixelData", "OW", np.rint(plane / step).astype("<i2").tobytes())
        header.save_as(folder / f"{header.InstanceNumber:05}.dcm", enforce_file_format=True)
