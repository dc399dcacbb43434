"""`shortpet measure`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from shortpet.core.errors import InputError
from shortpet.core.options import ScanOptions
from shortpet.core.progress import Progress
from shortpet.core.units import SuvType
from shortpet.jobs.job import Job, OutputFile, Stage

if TYPE_CHECKING:
    from shortpet.core.volume import Volume


def read_for_measuring(path: Path, scan: ScanOptions, suv_type: SuvType | None) -> "Volume":
    from shortpet.imaging.suv import for_measuring
    from shortpet.io.images import read_volume
    from shortpet.io.reading import about

    with about(path):
        return for_measuring(read_volume(path, scan), suv_type)


@dataclass(frozen=True, kw_only=True)
class MeasureJob(Job):
    """Measure each segment on a PET or Ki image, on that image's own grid."""

    command = "measure"
    writes_folder = False
    batch_name = "measures.csv"

    pet: Positional[Path]
    """A DICOM folder, or a NIfTI or NRRD file. Bq/mL are measured as SUV."""
    segments: Path
    """A label map, .seg.nrrd, DICOM SEG or RTSTRUCT."""
    output: OutputFile
    """X.csv. The totals go to X_totals.csv, and the record to X_record.json."""
    type: SuvType | None = None
    """Convert to this kind of SUV first."""
    background: str | None = None
    """The segment for TBR and CNR; by default one named Background."""
    organs: Path | None = None
    """An organ segmentation with names, which gives each lesion its category."""
    annotations: Path | None = None
    """A table of segment, category and visibility."""
    report: bool = False
    """Also write X.html."""
    scan: ScanOptions = ScanOptions()

    def __post_init__(self) -> None:
        if self.output.suffix.lower() != ".csv":
            raise InputError(f"{self.output}: The output is a table. End its name in .csv.")

    def work(self, stage: Stage, progress: Progress) -> None:
        from shortpet.evaluation.measures import measure, tumour_burden
        from shortpet.io.reading import about, write_json
        from shortpet.io.segments import read_segments, with_annotations

        progress(0, "Reading")
        volume, stem = read_for_measuring(self.pet, self.scan, self.type), self.output.stem
        segments = read_segments(self.segments, volume.geometry, self.scan.series)
        if self.annotations:
            segments = with_annotations(segments, self.annotations)
        organs = read_segments(self.organs, volume.geometry) if self.organs else None
        progress(0.6, "Measuring")
        with about(self.segments):
            stage.write_table(stem, measure(volume, segments, self.background, organs))
            stage.write_table(f"{stem}_totals", tumour_burden(volume, segments, self.background))
        (stage.folder / f"{stem}.csv").rename(stage.folder / self.output.name)
        write_json(
            stage.folder / f"{stem}_record.json", {**stage.record(), "notes": volume.scan.notes}
        )
        if self.report:
            from shortpet.report.lesions import measure_section
            from shortpet.report.page import write_report

            section = measure_section(volume, segments, list(stage.outcome.tables.values()))
            write_report(
                stage.folder, "Segment measures", [section], stage.outcome.warnings, f"{stem}.html"
            )
