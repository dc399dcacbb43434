"""Finding DICOM files, and reading their attributes and pixels quickly."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.errors import InvalidDicomError
from pydicom.tag import BaseTag, Tag

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.io.reading import reading

MAX_FILES = 500_000
# Larger values, pixels above all, are read only from the series that is used.
_DEFER_BYTES = 4096

_tag = cache(Tag)


class Slice:
    """One DICOM file."""

    def __init__(self, path: Path, dataset: pydicom.Dataset, decoded: dict[Any, Any]) -> None:
        self.path = path
        self.dataset = dataset
        self._decoded = decoded

    def get(self, key: str | int) -> Any:
        """An attribute's value; None if it is absent or empty."""
        tag: BaseTag = _tag(key)
        element = self.dataset.get_item(tag)
        if element is None:
            return None
        if not isinstance(element, RawDataElement):
            return None if element.is_empty else element.value
        # Most values repeat in every slice, and decoding them is most of pydicom's time.
        memo = (int(tag), element.VR, element.value)
        if memo not in self._decoded:
            with reading(self.path, "DICOM"), warnings.catch_warnings(action="ignore"):
                converted = self.dataset[tag]
                self._decoded[memo] = None if converted.is_empty else converted.value
        return self._decoded[memo]

    def require(self, keyword: str) -> Any:
        value = self.get(keyword)
        if value is None:
            raise InputError(f"{self.path}: It has no {keyword}. Export the series again.")
        return value

    def private(self, tag: int, creator: str) -> str | None:
        """A private value as text, unless its block belongs to someone other than `creator`."""
        owner = self.get((tag & 0xFFFF0000) | ((tag >> 8) & 0xFF))
        value = self.get(tag)
        if value is None or (owner is not None and creator not in str(owner).upper()):
            return None
        return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip(" \0")

    def pixels(self) -> tuple[Array, float, float]:
        """Pixel values, and the slope and intercept still to be applied to them."""
        slope, intercept = self.get("RescaleSlope"), self.get("RescaleIntercept")
        rescale = (1.0 if slope is None else float(slope), float(intercept or 0))
        shape = (self.require("Rows"), self.require("Columns"))
        with reading(self.path, "a DICOM image"):
            syntax = self.dataset.file_meta.TransferSyntaxUID
            if syntax.is_compressed and not pydicom.pixels.get_decoder(syntax).is_available:
                import SimpleITK as sitk

                image = sitk.ReadImage(str(self.path), sitk.sitkFloat32, "GDCMImageIO")
                return sitk.GetArrayFromImage(image).reshape(shape), 1.0, 0.0
            plain = not syntax.is_compressed and syntax.is_little_endian
            if plain and self.get("BitsAllocated") == self.get("BitsStored") == 16:
                dtype = "<i2" if self.get("PixelRepresentation") else "<u2"
                values = np.frombuffer(self.dataset.PixelData, dtype)
                return values.reshape(shape), *rescale
            return self.dataset.pixel_array.reshape(shape), *rescale


@dataclass(frozen=True)
class Series:
    slices: Sequence[Slice]

    @property
    def first(self) -> Slice:
        return self.slices[0]

    @property
    def modality(self) -> str:
        return str(self.first.get("Modality"))

    @property
    def number(self) -> str:
        return str(self.first.get("SeriesNumber") or "")

    @property
    def uid(self) -> str:
        return str(self.first.get("SeriesInstanceUID"))

    def __str__(self) -> str:
        return f"series {self.number or self.uid} ({self.first.get('SeriesDescription') or 'unnamed'})"


def _files(path: Path) -> Iterator[Path]:
    with reading(path, "a DICOM folder"):
        for count, file in enumerate([path] if path.is_file() else path.rglob("*")):
            if count == MAX_FILES:
                raise InputError(f"It holds over {MAX_FILES:,} files. Name one study's folder.")
            if file.is_file() and not file.name.startswith("._"):
                yield file


def find_series(paths: Sequence[Path]) -> list[Series]:
    """Every series in or under `paths`, by number. Copies of one image count once."""
    found: dict[str, dict[Any, Slice]] = defaultdict(dict)
    decoded: dict[Any, Any] = {}
    for file in sorted({file for path in paths for file in _files(path)}):
        with reading(file, "DICOM"):
            try:
                dataset = pydicom.dcmread(file, defer_size=_DEFER_BYTES)
            except InvalidDicomError:
                if file.suffix.lower() in (".dcm", ".ima"):
                    raise
                continue
        item = Slice(file, dataset, decoded)
        if uid := item.get("SeriesInstanceUID"):
            found[uid].setdefault(item.get("SOPInstanceUID") or file, item)
        elif "DirectoryRecordSequence" not in dataset:
            item.require("SeriesInstanceUID")
    if not found:
        raise InputError(
            f"{', '.join(map(str, paths))}: There is no DICOM here. "
            "Give a DICOM folder, or a .nii, .nii.gz or .nrrd file."
        )
    series = [Series(list(slices.values())) for slices in found.values()]
    return sorted(series, key=lambda s: (len(s.number), s.number, s.uid))


def listing(series: Sequence[Series]) -> str:
    return "; ".join(map(str, series))
