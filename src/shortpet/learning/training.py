"""From a recipe and a cohort to a model bundle."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from shortpet.core.errors import InputError
from shortpet.core.progress import Progress, part, silent
from shortpet.io.bundle import Domain, Manifest, ModelBundle, PopulationInput
from shortpet.learning.cache import CachedCase
from shortpet.learning.enhance.examples import EnhanceExamples
from shortpet.learning.enhance.objectives import Adversarial, WeightedError
from shortpet.learning.examples import batches
from shortpet.learning.ki.examples import KiExamples
from shortpet.learning.ki.objectives import RelativeError, SquaredError
from shortpet.learning.loop import History, Objective, fit
from shortpet.learning.networks import build_network, stored_weights
from shortpet.learning.recipes import Recipe
from shortpet.learning.slices import channel_layout
from shortpet.simulate.templates import Template
from shortpet.kinetics.population import population_parameters

# Simulated voxels measure 1.5-5.5 mm; this admits grids that round to that.
_SIMULATED_VOXEL_MM = (1.4, 5.6)
_OUTPUTS = {
    "enhance": "Body-weight SUV of a full-count scan",
    "ki": "Patlak Ki over 20-70 min with the whole-blood input, per minute",
}


@dataclass(frozen=True)
class Run:
    """How and where to train."""

    device: torch.device
    seed: int = 0
    workers: int = 0
    templates: Sequence[Template] = ()


def manifest_for(recipe: Recipe, cases: Sequence[CachedCase]) -> Manifest:
    sizes = [factor * size for case in cases for size in case.spacing for factor in (0.9, 1.1)]
    sizes = [*_SIMULATED_VOXEL_MM] if recipe.simulated_share else sizes
    is_ki = recipe.task == "ki"
    return Manifest(
        name=f"{recipe.task}-{recipe.name}",
        task=recipe.task,
        output=_OUTPUTS[recipe.task],
        architecture=recipe.architecture,
        inputs=recipe.inputs,
        scaling=recipe.scaling,
        domain=Domain(
            voxel_mm=(round(min(sizes), 2), round(max(sizes), 2)),
            minutes=recipe.minutes if is_ki else None,
        ),
        population_input=PopulationInput(**population_parameters()) if is_ki else None,
        training={"preset": recipe.name, "schedule": _finite(asdict(recipe.schedule))},
    )


def _finite(settings: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value != float("inf")}


def _objective(recipe: Recipe, network: nn.Module) -> Objective:
    middle = next(iter(recipe.inputs.values()))
    if recipe.task == "ki":
        return RelativeError(network) if recipe.augment else SquaredError(network)
    if recipe.augment:
        return WeightedError(network, middle)
    channels = len(channel_layout(recipe.inputs)[0])
    return Adversarial(network, channels, 2 * recipe.architecture["width"])


def assign_folds(patients: Sequence[str], folds: int, seed: int) -> list[list[str]]:
    """The patients held out of each fold. A single fold holds out nobody."""
    if folds == 1:
        return [[]]
    if len(patients) < folds:
        raise InputError(f"{folds} folds need as many patients, not {len(patients)}. Lower --folds.")
    order = np.random.default_rng(seed).permutation(sorted(patients)).tolist()
    return [sorted(order[fold::folds]) for fold in range(folds)]


def _fit_fold(
    recipe: Recipe,
    network: nn.Module,
    cases: Sequence[CachedCase],
    run: Run,
    checkpoint: Path,
    progress: Progress,
) -> History:
    examples = EnhanceExamples if recipe.task == "enhance" else KiExamples
    source, schedule = examples(recipe, cases, run.templates), recipe.schedule
    if cases:
        steps = schedule.epochs * sum(map(len, cases)) / schedule.batch
        schedule = replace(schedule, steps=min(schedule.steps, max(steps, 1)))

    def batches_from(step: int) -> Iterator[torch.Tensor]:
        seed = (run.seed, step)
        return batches(source, recipe.inputs, schedule.batch, recipe.reuse, seed, run.device, run.workers)

    objective = _objective(recipe, network).to(run.device)
    return fit(objective, batches_from, schedule, checkpoint, progress)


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
    torch.backends.cudnn.benchmark = True
    weights, histories = [], []
    for fold, held_out in enumerate(splits):
        cases = [case for name in patients if name not in held_out for case in patients[name]]
        torch.manual_seed(run.seed + fold)
        first = start.folds[fold % len(start.folds)] if start else None
        network = build_network(manifest, run.device, first)
        history = _fit_fold(
            recipe,
            network,
            cases,
            replace(run, seed=run.seed + fold),
            checkpoints / f"fold{fold}.safetensors",
            part(progress, fold / len(splits), (fold + 1) / len(splits)),
        )
        weights.append(stored_weights(network))
        histories.append({**vars(history), "held_out": held_out})
    training = {
        **manifest.training,
        "seed": run.seed,
        "patients": len(patients),
        "simulated_share": recipe.simulated_share if patients else 1.0,
        "started_from": start and start.label,
        "folds": histories,
    }
    return ModelBundle(manifest.model_copy(update={"training": training}), weights)
