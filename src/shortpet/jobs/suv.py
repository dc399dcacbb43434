"""`shortpet suv`."""

from dataclasses import dataclass

from shortpet.core.progress import Progress
from shortpet.core.units import SuvType
from shortpet.jobs.image_job import ImageJob
from shortpet.jobs.job import Stage


@dataclass(frozen=True, kw_only=True)
class SuvJob(ImageJob):
    """Convert a PET image, static or dynamic, to SUV."""

    command = "suv"
    batch_name = "suv.nii.gz"

    type: SuvType = "bw"
    """By body weight, lean mass, surface area or ideal weight."""

    def work(self, stage: Stage, progress: Progress) -> None:
        from shortpet.imaging.suv import to_suv
        from shortpet.io.images import read_pet
        from shortpet.io.reading import about

        progress(0, "Reading")
        pet = read_pet(self.pet, self.scan)
        with about(self.pet):
            suv = to_suv(pet, self.type)
        progress(0.6, "Writing")
        self.write(stage, suv)
