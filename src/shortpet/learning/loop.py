"""The training loop of both networks."""

import json
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim.optimizer import Optimizer

from shortpet.core.progress import Progress
from shortpet.learning.optimiser import Soap
from shortpet.learning.recipes import Schedule

_CURVE_POINTS = 50
_CHECKPOINT_EVERY_S = 60.0


class Objective(nn.Module):
    """Holds the `network` and whatever else is trained with it."""

    network: nn.Module

    def descend(self, batch: Tensor) -> Tensor:
        """Leave gradients on the parameters, and return the loss to show."""
        raise NotImplementedError


def mixed_precision(batch: Tensor) -> torch.autocast:
    # Processors without these instructions emulate the type, which is slower than float32.
    native = batch.is_cuda or getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.autocast(batch.device.type, torch.bfloat16, enabled=native)


@dataclass
class History:
    steps: int
    seconds: float
    curve: list[tuple[int, float]]
    """The step, and the mean loss since the point before."""


def learning_rate(schedule: Schedule, done: float) -> float:
    if schedule.decay == "second-half":
        remaining = min(2 * (1 - done), 1)
    else:
        remaining = (1 + math.cos(math.pi * done)) / 2
    warm = min(done / 0.02 + 0.01, 1)
    return warm * (schedule.final_rate + (schedule.rate - schedule.final_rate) * remaining)


def _optimiser(objective: Objective, schedule: Schedule) -> Optimizer:
    parameters, betas = [*objective.parameters()], (schedule.momentum, 0.99)
    if schedule.optimiser == "soap":
        return Soap(parameters, betas, schedule.weight_decay)
    return torch.optim.Adam(
        parameters,
        betas=betas,
        weight_decay=schedule.weight_decay,
        fused=parameters[0].is_cuda or None,
    )


def fit(
    objective: Objective,
    batches_from: Callable[[int], Iterator[Tensor]],
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress,
) -> History:
    """Train until the schedule's steps or minutes are used up, resuming from any `checkpoint`."""
    optimiser = _optimiser(objective, schedule)
    history = (
        _resume(checkpoint, objective, optimiser) if checkpoint.exists() else History(0, 0, [])
    )

    objective.train(not schedule.fixed_statistics)
    batches, losses = batches_from(history.steps), []
    began, saved = time.monotonic() - history.seconds, time.monotonic()

    def done() -> float:
        return max(history.steps / schedule.steps, history.seconds / 60 / schedule.minutes)

    while done() < 1:
        optimiser.param_groups[0]["lr"] = learning_rate(schedule, done())
        optimiser.zero_grad()
        losses.append(objective.descend(next(batches)).detach())
        nn.utils.clip_grad_norm_(objective.network.parameters(), schedule.max_gradient)
        optimiser.step()
        history.steps, history.seconds = history.steps + 1, time.monotonic() - began
        if done() >= min((len(history.curve) + 1) / _CURVE_POINTS, 1):
            history.curve.append((history.steps, float(f"{torch.stack(losses).mean():.4g}")))
            losses.clear()
            if not math.isfinite(history.curve[-1][1]):
                raise FloatingPointError("Training diverged. Lower --learning-rate.")
        if done() >= 1 or time.monotonic() - saved > _CHECKPOINT_EVERY_S:
            _save(checkpoint, objective, optimiser, history)
            saved = time.monotonic()
        left_min = history.seconds * max(1 / done() - 1, 0) / 60
        loss = f", loss {history.curve[-1][1]:.4g}" if history.curve else ""
        progress(min(done(), 1), f"Training: about {left_min:.0f} min left{loss}")
    return history


def _save(path: Path, objective: Objective, optimiser: Optimizer, history: History) -> None:
    tensors = {f"model/{name}": value for name, value in objective.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    partial = path.with_suffix(".partial")
    packed = {name: value.contiguous() for name, value in tensors.items()}
    partial.write_bytes(safetensors.torch.save(packed, {"history": json.dumps(vars(history))}))
    partial.replace(path)


def _resume(path: Path, objective: Objective, optimiser: Optimizer) -> History:
    groups: dict[str, dict[str, Tensor]] = {}
    with safetensors.safe_open(path, "pt") as stored:
        for key in stored.keys():  # noqa: SIM118
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = stored.get_tensor(key).clone()
        history = History(**json.loads(stored.metadata()["history"]))
    objective.load_state_dict(groups.pop("model"))
    state = {int(index): values for index, values in groups.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    for parameter, moments in optimiser.state.items():
        # The fused optimiser needs its moments laid out in memory as their parameter is.
        for name in moments.keys() & {"exp_avg", "exp_avg_sq"}:
            moments[name] = torch.empty_like(parameter).copy_(moments[name])
    return history
