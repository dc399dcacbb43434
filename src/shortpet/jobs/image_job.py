"""Jobs that write one image, and the maps of those that write several."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from shortpet.core.errors import InputError
from shortpet.core.files import sidecar_path
from shortpet.core.options import ScanOptions
from shortpet.jobs.job import ImageFormat, Job, OutputFile, Stage

if TYPE_CHECKING:
    from shortpet.core.volume import Image, Volume

_IMAGE_SUFFIXES = (".nii", ".nii.gz", ".nrrd")


@dataclass(frozen=True, kw_only=True)
class ImageJob(Job):
    writes_folder = False

    pet: Positional[Path]
    """A DICOM folder, or a NIfTI or NRRD file."""
    output: OutputFile
    """.nii.gz, .nii or .nrrd; .dcm for a Parametric Map; no extension for a DICOM PET series."""
    scan: ScanOptions = ScanOptions()

    def _check_output(self, output: Path) -> None:
        from shortpet.io.formats import output_format

        if output_format(output) != "dicom folder":
            super()._check_output(output)
        elif output.exists() and (output.is_file() or any(output.iterdir())):
            raise InputError(f"{output}: A DICOM series needs a new or empty folder.")

    def write(self, stage: Stage, image: "Image") -> None:
        from shortpet.io.formats import output_format
        from shortpet.io.images import dicom_sources, write_image

        is_dicom = output_format(self.output).startswith("dicom")
        if not is_dicom:
            self._protect_namesake(image)
        sources = dicom_sources([self.pet], self.scan) if is_dicom else []
        write_image(stage.folder / self.output.name, image, stage.record(), sources)

    def _protect_namesake(self, image: "Image") -> None:
        """X.nii.gz and X.nrrd share X.json, so writing one could change the other's unit."""
        from shortpet.io.bids import describe, read_sidecar

        for other in (sidecar_path(self.output, suffix) for suffix in _IMAGE_SUFFIXES):
            if other != self.output and other.is_file():
                theirs, ours = (
                    {**sidecar, "ShortPET": sidecar.get("ShortPET", {}).get("made_by")}
                    for sidecar in (read_sidecar(other), describe(image))
                )
                if theirs != ours:
                    raise InputError(
                        f"{self.output}: Its sidecar would also describe {other.name}. Choose "
                        "another name."
                    )


def write_maps(
    stage: Stage,
    maps: Mapping[str, "Volume"],
    extension: ImageFormat,
    pet: Sequence[Path],
    scan: ScanOptions,
) -> None:
    """Side by side, since compression is most of the time and releases the interpreter's lock."""
    from shortpet.io.images import dicom_sources, write_image

    record, sources = stage.record(), dicom_sources(pet, scan) if extension == "dcm" else []
    with ThreadPoolExecutor(1 if sources else 3) as writers:
        paths = [stage.folder / f"{name}.{extension}" for name in maps]
        list(
            writers.map(
                lambda path, image: write_image(path, image, record, sources), paths, maps.values()
            )
        )
