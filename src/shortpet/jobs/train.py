"""`shortpet train`."""

import hashlib
import json
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro
from tyro.conf import Positional

from shortpet.core.errors import InputError
from shortpet.core.options import ScanOptions
from shortpet.core.progress import Progress, part
from shortpet.jobs.job import Job, OutputFolder, Stage
from shortpet.version import __version__

if TYPE_CHECKING:
    from shortpet.io.bundle import ModelBundle
    from shortpet.io.cohort import Case
    from shortpet.learning.recipes import Recipe
    from shortpet.learning.training import Run
    from shortpet.simulate.templates import Template


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Changes to the preset, and where to train."""

    steps: int | None = None
    """Stop after this many steps."""
    epochs: float | None = None
    """Stop after this many passes over the cohort's slices."""
    minutes: float | None = None
    """Stop each fold after this many minutes."""
    batch_size: int | None = None
    """Examples in a step."""
    learning_rate: float | None = None
    """The highest learning rate."""
    width: int | None = None
    """Channels of the first layer; the others follow in proportion."""
    patch: int | None = None
    """Side of the training crops, in voxels."""
    folds: int | None = None
    """Networks to train, each with other patients held out. Their mean is the result."""
    seed: int = 0
    """Seed of the weights, the examples and the folds."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    workers: int = 0
    """Extra processes that prepare examples."""
    scheduler: str | None = None
    """Address of a Dask scheduler, whose workers see the same files and train the folds."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            lowest_allowed = name in ("seed", "workers") and value == 0
            if isinstance(value, int | float) and not (0 < value < math.inf or lowest_allowed):
                raise InputError(f"--{name.replace('_', '-')} must be a positive number.")

    def adjust(self, recipe: "Recipe") -> "Recipe":
        limits = self.steps, self.epochs, self.minutes
        schedule = recipe.schedule
        if any(limits):
            steps, epochs, minutes = (limit or math.inf for limit in limits)
            schedule = replace(schedule, steps=steps, epochs=epochs, minutes=minutes)
        schedule = replace(
            schedule,
            batch=self.batch_size or schedule.batch,
            rate=self.learning_rate or schedule.rate,
        )
        narrowed = recipe.with_width(self.width) if self.width else recipe
        narrowed = narrowed.with_patch(self.patch) if self.patch else narrowed
        return replace(narrowed, schedule=schedule, folds=self.folds or recipe.folds)

    def run(self, templates: "Sequence[Template]" = ()) -> "Run":
        from shortpet.learning.training import Run

        return Run(self.device, self.seed, self.workers, templates, self.scheduler)

    def checkpoint_folder(self, job: Job, output: Path, cohort: "Sequence[Case]") -> Path:
        """Named after the settings, so that only the same training resumes from it."""
        settings = job.settings()
        settings["training"] |= dict.fromkeys(("device", "workers", "scheduler"))
        digest = hashlib.sha256(
            json.dumps([__version__, settings, [case.cells for case in cohort]]).encode()
        ).hexdigest()
        return output.absolute().with_name(f"{output.absolute().name}.checkpoints-{digest[:8]}")


@dataclass(frozen=True, kw_only=True)
class TrainJob(Job):
    """Train or fine-tune either network. Run the same command again to resume."""

    command = "train"

    task: Positional[Literal["ki", "enhance"]]
    """The network to train."""
    cohort: Positional[Path | None] = None
    """The cohort file. Without one, a compact preset learns from simulations alone."""
    output: OutputFolder
    """Folder for the model bundle."""
    preset: str | None = None
    """compact (the default, or what --from was trained as); others are in docs/training.md."""
    start_from: Annotated[Path | None, tyro.conf.arg(name="from")] = None
    """A bundle to fine-tune."""
    anatomy: tuple[Path, ...] = ()
    """Organ segmentations, with names, to build simulated patients from."""
    training: TrainingOptions = TrainingOptions()
    scan: ScanOptions = ScanOptions()

    def _recipe(self) -> "tuple[Recipe, ModelBundle | None]":
        from shortpet.io.bundle import read_bundle
        from shortpet.learning.networks import without_ct
        from shortpet.learning.recipes import preset

        start = read_bundle(self.start_from, self.task) if self.start_from else None
        name = self.preset or (start.manifest.training["preset"] if start else "compact")
        recipe = self.training.adjust(preset(self.task, name))
        if start:
            manifest, architecture = start.manifest, start.manifest.architecture
            inputs = dict(manifest.inputs)
            if (manifest.training["preset"], recipe.name) == ("compact", "compact-pet"):
                start, architecture = (
                    replace(start, folds=[*map(without_ct, start.folds)]),
                    {**architecture, "groups": 1},
                )
                inputs.pop("ct")
            elif manifest.training["preset"] != recipe.name and inputs != recipe.inputs:
                raise InputError(f"{self.start_from}: It has other inputs than preset {name}.")
            schedule = replace(recipe.schedule, fixed_statistics=True)
            recipe = replace(
                recipe,
                architecture=architecture,
                inputs=inputs,
                scaling=manifest.scaling,
                schedule=schedule,
            )
        if not self.cohort and not (recipe.simulated_share and self.training.epochs is None):
            raise InputError("This preset, and --epochs, need a cohort file. Give one.")
        return recipe, start

    def work(self, stage: Stage, progress: Progress) -> None:
        from shortpet.io.bundle import write_bundle
        from shortpet.io.cohort import read_cohort
        from shortpet.io.segments import read_segments
        from shortpet.jobs.training_cases import cache_cohort
        from shortpet.learning.training import train
        from shortpet.report.model_card import learning_curves, model_card
        from shortpet.simulate.templates import Template

        recipe, start = self._recipe()
        run = self.training.run([Template.of(read_segments(path)) for path in self.anatomy])
        cohort, cache = (
            read_cohort(self.cohort) if self.cohort else [],
            stage.folder.absolute() / "cache",
        )
        patients = cache_cohort(cohort, recipe, self.scan, cache, part(progress, 0, 0.05))
        checkpoints = self.training.checkpoint_folder(self, self.output, cohort)
        bundle = train(recipe, patients, run, checkpoints, start, part(progress, 0.05, 1))
        shutil.rmtree(cache)
        write_bundle(stage.folder, bundle, model_card(bundle.manifest))
        (stage.folder / "learning_curves.png").write_bytes(learning_curves(bundle.manifest))
        shutil.rmtree(checkpoints)
