"""`shortpet simulate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tyro.conf import Positional

from shortpet.core.errors import InputError
from shortpet.core.options import ScanOptions
from shortpet.core.progress import Progress
from shortpet.jobs.job import Job, OutputFolder, Stage

if TYPE_CHECKING:
    from shortpet.simulate.cases import SimulatedCase

_MAX_CASES = 10_000


@dataclass(frozen=True, kw_only=True)
class SimulateJob(Job):
    """Simulate cases with known truth, or make a low-count copy of a scan.

    Both get a cohort.csv.
    """

    command = "simulate"

    pet: Positional[Path | None] = None
    """A scan to copy at low counts. Without one, patients are simulated."""
    output: OutputFolder
    """Folder for the images and cohort.csv."""
    ct: Path | None = None
    """That scan's CT, for attenuation."""
    cases: int = 3
    """How many patients."""
    protocol: Literal["passes", "total-body", "static"] = "passes"
    """The dynamic study beside each case's static scans: the Ki paper's, one long bed, or none."""
    lesions: int = 6
    """In each patient."""
    voxel_mm: float = 4.0
    """Voxel size, 1.5 to 12."""
    noise: float = 0.55
    """The short scan's coefficient of variation in the liver; 0.55 is about 30 s."""
    frame_noise: float = 0.15
    """The same for a minute of the dynamic study."""
    motion_mm: float = 0.0
    """Typical motion between passes."""
    no_time_of_flight: bool = False
    """Reconstruct the copy without time of flight."""
    anatomy: tuple[Path, ...] = ()
    """Organ segmentations, with names, to build the bodies from."""
    seed: int = 0
    """The same seed gives the same cases."""
    scan: ScanOptions = ScanOptions()

    def __post_init__(self) -> None:
        for name, low, high in (
            ("cases", 1, _MAX_CASES),
            ("lesions", 0, 200),
            ("voxel_mm", 1.5, 12),
            ("noise", 0.01, 2),
            ("frame_noise", 0, 2),
            ("motion_mm", 0, 30),
            ("seed", 0, 2**32),
        ):
            if not low <= getattr(self, name) <= high:
                raise InputError(f"--{name.replace('_', '-')} must lie between {low} and {high}.")

    def work(self, stage: Stage, progress: Progress) -> None:
        from shortpet.io.cohort import write_cohort

        rows = [self._copy(stage, self.pet, progress)] if self.pet else self._cases(stage, progress)
        write_cohort(stage.folder / "cohort.csv", rows)

    def _copy(self, stage: Stage, path: Path, progress: Progress) -> dict[str, str]:
        import numpy as np

        from shortpet.io.images import read_ct, read_volume, write_image
        from shortpet.io.reading import about
        from shortpet.simulate.low_count import rescan
        from shortpet.simulate.scanner import Scanner

        pet, ct = (
            read_volume(path, self.scan),
            read_ct(self.ct, self.scan.series) if self.ct else None,
        )
        progress(0.1, "Scanning again")
        scanner = (
            Scanner(tof_ps=None, iterations=3, subsets=12, angles=120)
            if self.no_time_of_flight
            else Scanner()
        )
        with about(path):
            pair = rescan(pet, ct, self.noise, np.random.default_rng(self.seed), scanner)
        row = {"case": "copy", "short_pet": "short_pet.nii.gz", "pet": "pet.nii.gz"}
        for column, image in zip(("short_pet", "pet"), pair, strict=True):
            write_image(stage.folder / row[column], image, stage.record())
        return {**row, "ct": str(self.ct.absolute())} if self.ct else row

    def _cases(self, stage: Stage, progress: Progress) -> list[dict[str, str]]:
        import numpy as np

        from shortpet.io.segments import read_segments
        from shortpet.simulate.cases import SimulatedCase
        from shortpet.simulate.patient import draw_patient
        from shortpet.simulate.protocols import draw_scan
        from shortpet.simulate.templates import Template

        templates, rows = [Template.of(read_segments(path)) for path in self.anatomy], []
        for index in range(self.cases):
            name, rng, spacing = (
                f"case-{index + 1:03}",
                np.random.default_rng([self.seed, index]),
                [self.voxel_mm] * 3,
            )
            progress(index / self.cases, f"Simulating {name}")
            if templates:
                body = templates[index % len(templates)]
                patient = draw_patient(
                    rng, spacing, self.lesions, (0, body.length_mm), draw_labels=body.draw
                )
            else:
                patient = draw_patient(rng, spacing, self.lesions)
            rows.append(
                self._write(
                    stage.folder / name, SimulatedCase(patient, draw_scan(rng), (self.seed, index))
                )
            )
        return rows

    def _write(self, folder: Path, case: "SimulatedCase") -> dict[str, str]:
        from shortpet.io.blood import write_blood
        from shortpet.io.cohort import SEVERAL
        from shortpet.io.images import write_image
        from shortpet.io.segments import write_segments

        folder.mkdir()
        row = {"case": folder.name}

        def place(column: str, name: str) -> Path:
            row[column] = SEVERAL.join(filter(None, (row.get(column), f"{folder.name}/{name}")))
            return folder / name

        short, full = case.short_and_full(self.noise)
        for column, image in {"pet": full, "short_pet": short, "ct": case.ct}.items():
            write_image(place(column, f"{column}.nii.gz"), image)
        write_segments(place("segments", "lesions.seg.nrrd"), case.lesions())
        write_segments(place("organs", "organs.seg.nrrd"), case.organs())
        if self.protocol != "static":
            names = ("blood_pool", "passes") if self.protocol == "passes" else ("dynamic",)
            for name, series in zip(
                names, case.dynamic(self.protocol, self.frame_noise, self.motion_mm), strict=True
            ):
                write_image(place("dynamic", f"{name}.nii.gz"), series)
            write_blood(place("input_function", "blood.tsv"), case.blood())
            write_image(place("true_ki", "true_ki.nii.gz"), case.true_ki())
        return row
