"""`shortpet enhance`."""

from dataclasses import dataclass
from pathlib import Path

from shortpet.core.progress import Progress, part
from shortpet.jobs.image_job import ImageJob
from shortpet.jobs.job import Stage


@dataclass(frozen=True, kw_only=True)
class EnhanceJob(ImageJob):
    """Restore a short, noisy scan.

    The result is in SUV, on the input's grid, marked as synthetic.
    """

    command = "enhance"
    batch_name = "enhanced.nii.gz"

    ct: Path | None = None
    """The scan's CT, on any grid. Without one the PET-only model is used."""
    model: Path | None = None
    """A model bundle, in place of the shipped one."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""

    def work(self, stage: Stage, progress: Progress) -> None:
        from shortpet.io.images import read_ct, read_volume
        from shortpet.io.reading import about

        progress(0, "Reading")
        pet = read_volume(self.pet, self.scan)
        ct = read_ct(self.ct, self.scan.series) if self.ct else None
        progress(0.05, "Loading the network")
        from shortpet.learning.devices import choose_device
        from shortpet.learning.enhance.predict import enhance

        stage.results["device"] = device = str(choose_device(self.device))
        with about(self.pet):
            enhanced = enhance(pet, ct, self.model, device, part(progress, 0.3, 0.95))
        self.write(stage, enhanced)
        stage.outcome.lines.append(f"Made by {enhanced.scan.made_by} on {device}.")
