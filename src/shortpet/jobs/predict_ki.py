"""`shortpet predict-ki`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from shortpet.core.errors import InputError
from shortpet.core.options import ScanOptions
from shortpet.core.progress import Progress, part
from shortpet.jobs.image_job import write_maps
from shortpet.jobs.job import ImageFormat, Job, OutputFolder, Stage


@dataclass(frozen=True, kw_only=True)
class PredictKiJob(Job):
    """Predict Ki from a static image, late frames, or both, with no input function."""

    command = "predict-ki"

    pet: Positional[tuple[Path, ...]]
    """DICOM folders, or NIfTI or NRRD files, from 30-90 min after injection."""
    output: OutputFolder
    """Folder for ki_predicted and its uncertainty."""
    ct: Path | None = None
    """The scan's CT, on any grid."""
    blood_mask: Path | None = None
    """A segment of the blood pool. By default the pool is found in the frames."""
    model: Path | None = None
    """A model bundle, in place of the shipped one."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    format: ImageFormat = "nii.gz"
    """Of the maps."""
    scan: ScanOptions = ScanOptions()

    def __post_init__(self) -> None:
        if not self.pet:
            raise InputError("Give the PET: a DICOM folder, or NIfTI or NRRD files.")

    def work(self, stage: Stage, progress: Progress) -> None:
        from shortpet.core.segments import Segments
        from shortpet.io.images import read_ct, read_study
        from shortpet.io.reading import about
        from shortpet.io.segments import read_segments, write_segments

        progress(0, "Reading")
        study = read_study(self.pet, self.scan, "late frames")
        ct = read_ct(self.ct, self.scan.series) if self.ct else None
        mask = read_segments(self.blood_mask, study[-1].geometry) if self.blood_mask else None
        progress(0.05, "Loading the network")
        from shortpet.learning.devices import choose_device
        from shortpet.learning.ki.predict import predict_ki

        stage.results["device"] = device = str(choose_device(self.device))
        with about(", ".join(map(str, self.pet))):
            predicted = predict_ki(study, ct, mask, self.model, device, part(progress, 0.3, 0.95))
        stage.results["blood_level"] = predicted.blood_level
        maps = {"ki_predicted": predicted.ki}
        if predicted.uncertainty:
            maps["ki_predicted_uncertainty"] = predicted.uncertainty
        write_maps(stage, maps, self.format, self.pet, self.scan)
        if pool := predicted.blood_pool:
            write_segments(stage.folder / "blood_pool.nii.gz", Segments(pool.grid, [pool.segment]))
        stage.outcome.lines += [
            predicted.ki.scan.notes[-1],
            f"Made by {predicted.ki.scan.made_by} on {device}.",
        ]
