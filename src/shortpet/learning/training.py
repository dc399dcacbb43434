"""From a recipe and a cohort to a model bundle."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from shortpet.core.arrays import Array
from shortpet.core.cluster import run_all
from shortpet.core.errors import InputError
from shortpet.core.progress import Progress, silent
from shortpet.io.bundle import Domain, Manifest, ModelBundle, PopulationInput
from shortpet.kinetics.population import population_parameters
from shortpet.learning.cache import CachedCase
from shortpet.learning.devices import choose_device
from shortpet.learning.enhance.examples import EnhanceExamples
from shortpet.learning.enhance.objectives import Adversarial, WeightedError
from shortpet.learning.examples import batches
from shortpet.learning.ki.examples import KiExamples
from shortpet.learning.ki.features import KI_SCALE
from shortpet.learning.ki.network import NormalisedHighResNet
from shortpet.learning.ki.objectives import RelativeError, SquaredError
from shortpet.learning.ki.passes import takes_passes
from shortpet.learning.loop import History, Objective, fit
from shortpet.learning.networks import build_network, stored_weights
from shortpet.learning.recipes import Recipe
from shortpet.learning.slices import channel_layout
from shortpet.simulate.templates import Template

# Simulated voxels measure 1.5-5.5 mm; this admits grids that round to that.
_SIMULATED_VOXEL_MM = (1.4, 5.6)
_OUTPUTS = {
    "enhance": "Body-weight SUV of a full-count scan",
    "ki": "Patlak Ki over 20-70 min with the whole-blood input, per minute",
}


@dataclass(frozen=True)
class Run:
    """How and where to train."""

    device: str = "auto"
    seed: int = 0
    workers: int = 0
    templates: Sequence[Template] = ()
    scheduler: str | None = None
    """Of a Dask cluster that trains the folds side by side."""


def manifest_for(recipe: Recipe, cases: Sequence[CachedCase]) -> Manifest:
    sizes = [factor * size for case in cases for size in case.spacing for factor in (0.9, 1.1)]
    sizes = [*_SIMULATED_VOXEL_MM] if recipe.simulated_share else sizes
    is_ki, windows = recipe.task == "ki", [case.minutes for case in cases if case.minutes]
    own_protocol = is_ki and takes_passes(recipe.inputs)
    minutes = (
        (float(np.floor(np.min(windows))), float(np.ceil(np.max(windows))))
        if own_protocol
        else recipe.minutes
    )
    return Manifest(
        name=f"{recipe.task}-{recipe.name}",
        task=recipe.task,
        output="Patlak Ki as fitted to the training cohort, per minute"
        if own_protocol
        else _OUTPUTS[recipe.task],
        architecture=recipe.architecture,
        inputs=recipe.inputs,
        scaling=recipe.scaling,
        domain=Domain(
            voxel_mm=(round(min(sizes), 2), round(max(sizes), 2)),
            minutes=minutes if is_ki else None,
        ),
        population_input=PopulationInput(**population_parameters())
        if is_ki and not own_protocol
        else None,
        training={
            "preset": recipe.name,
            "patch": recipe.patch,
            "schedule": _finite(asdict(recipe.schedule)),
        },
    )


def _finite(settings: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value != float("inf")}


def _objective(recipe: Recipe, network: nn.Module) -> Objective:
    middle = next(iter(recipe.inputs.values()))
    if recipe.task == "ki":
        return RelativeError(network, recipe.inputs) if recipe.augment else SquaredError(network)
    if recipe.augment:
        return WeightedError(network, middle)
    channels = len(channel_layout(recipe.inputs)[0])
    return Adversarial(network, channels, 2 * recipe.architecture["width"])


def assign_folds(patients: Sequence[str], folds: int, seed: int) -> list[list[str]]:
    """The patients held out of each fold. A single fold holds out nobody."""
    if folds == 1:
        return [[]]
    if len(patients) < folds:
        raise InputError(
            f"{folds} folds need as many patients, not {len(patients)}. Lower --folds."
        )
    order = np.random.default_rng(seed).permutation(sorted(patients)).tolist()
    return [sorted(order[fold::folds]) for fold in range(folds)]


def _normalise(network: nn.Module, recipe: Recipe, cases: Sequence[CachedCase]) -> None:
    """The paper's rule: half of each image type's mean maximum, over the training patients only."""
    maxima = np.mean(
        [
            [case.maxima[case.names.index(name)] for name in (*recipe.inputs, "ki")]
            for case in cases
        ],
        axis=0,
    )
    maxima[-1] /= KI_SCALE
    network.get_buffer("scales").copy_(torch.from_numpy(maxima / 2))


def _fit_fold(
    recipe: Recipe,
    manifest: Manifest,
    start: Mapping[str, Array] | None,
    cases: Sequence[CachedCase],
    run: Run,
    checkpoint: Path,
    progress: Progress,
) -> tuple[dict[str, Array], History]:
    device = choose_device(run.device)
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(run.seed)
    network = build_network(manifest, device, start)
    if isinstance(network, NormalisedHighResNet) and start is None:
        _normalise(network, recipe, cases)
    examples = EnhanceExamples if recipe.task == "enhance" else KiExamples
    source, schedule = examples(recipe, cases, run.templates), recipe.schedule
    if cases:
        steps = schedule.epochs * sum(map(len, cases)) / schedule.batch
        schedule = replace(schedule, steps=min(schedule.steps, max(steps, 1)))

    def batches_from(step: int) -> Iterator[torch.Tensor]:
        seed = (run.seed, step)
        return batches(
            source, recipe.inputs, schedule.batch, recipe.reuse, seed, device, run.workers
        )

    history = fit(
        _objective(recipe, network).to(device), batches_from, schedule, checkpoint, progress
    )
    return stored_weights(network), history


def train(
    recipe: Recipe,
    patients: Mapping[str, Sequence[CachedCase]],
    run: Run,
    checkpoints: Path,
    start: ModelBundle | None = None,
    progress: Progress = silent,
) -> ModelBundle:
    """Train each fold, from `start` or from nothing, resuming from the folder `checkpoints`."""
    manifest = manifest_for(recipe, [case for cases in patients.values() for case in cases])
    splits = assign_folds(list(patients), recipe.folds, run.seed)
    checkpoints.mkdir(parents=True, exist_ok=True)
    pieces = [
        partial(
            _fit_fold,
            recipe,
            manifest,
            start.folds[fold % len(start.folds)] if start else None,
            [case for name in patients if name not in held_out for case in patients[name]],
            replace(run, seed=run.seed + fold),
            checkpoints / f"fold{fold}.safetensors",
        )
        for fold, held_out in enumerate(splits)
    ]
    weights, histories = [], []
    for fold, result in sorted(run_all(pieces, run.scheduler, progress), key=lambda pair: pair[0]):
        if isinstance(result, Exception):
            raise InputError(f"The workers that trained fold {fold} died. Run again to resume.")
        weights.append(result[0])
        histories.append({**vars(result[1]), "held_out": splits[fold]})
    training = {
        **manifest.training,
        "seed": run.seed,
        "patients": len(patients),
        "simulated_share": recipe.simulated_share if patients else 1.0,
        "started_from": start and start.label,
        "earlier_training": start and start.manifest.training,
        "folds": histories,
    }
    return ModelBundle(manifest.model_copy(update={"training": training}), weights)
