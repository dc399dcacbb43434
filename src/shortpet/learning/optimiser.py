"""SOAP (Vyas et al. 2024): Adam along the principal axes of each layer's gradients.

The compact networks' inputs are nearly collinear, which plain Adam takes long to untangle.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_NEW_AXES_EVERY = 50
_FIRST_AXES_AT = (1, 2, 5, 12)
"""Steps along arbitrary axes would spread the largest gradient's variance over all of them."""
_SIDES = ("rows", "columns")


class Soap(torch.optim.Optimizer):
    def __init__(
        self, parameters: Iterable[Tensor], betas: tuple[float, float], weight_decay: float
    ) -> None:
        super().__init__(parameters, {"lr": 0.0, "betas": betas, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for parameter in group["params"]:
            gradient = parameter.grad.reshape(len(parameter), -1)
            state = self.state[parameter]
            if not state:
                state.update(_fresh_state(gradient))
            change = _direction(state, gradient, *group["betas"]).view(parameter.shape)
            parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(change, alpha=group["lr"])


def _fresh_state(gradient: Tensor) -> dict[str, Tensor]:
    state = {name: torch.zeros_like(gradient) for name in ("mean", "square")}
    for side, size in zip(_SIDES, gradient.shape, strict=True):
        state[side] = torch.eye(size, device=gradient.device)
        state[f"{side}_covariance"] = gradient.new_zeros((size, size))
    return {**state, "step": torch.zeros(())}


def _direction(state: dict[str, Any], gradient: Tensor, momentum: float, memory: float) -> Tensor:
    step = int(state["step"].add_(1))
    for side, matrix in zip(_SIDES, (gradient, gradient.T), strict=True):
        state[f"{side}_covariance"].addmm_(matrix, matrix.T, beta=memory, alpha=1 - memory)
    if step % _NEW_AXES_EVERY == 0 or step in _FIRST_AXES_AT:
        _renew_axes(state)
    turned = state["rows"].T @ gradient @ state["columns"]
    state["mean"].lerp_(turned, 1 - momentum)
    state["square"].lerp_(turned**2, 1 - memory)
    size = (state["square"] / (1 - memory**step)).sqrt_().add_(1e-8)
    direction: Tensor = state["rows"] @ (state["mean"] / size) @ state["columns"].T
    return direction / (1 - momentum**step)


def _renew_axes(state: dict[str, Any]) -> None:
    turns = []
    for side in _SIDES:
        covariance, old = state[f"{side}_covariance"], state[side]
        # The ridge keeps the solver converging where a filter has had no gradient.
        scaled = (covariance / (covariance.trace() + 1e-30)).nan_to_num_()
        scaled.diagonal().add_(1e-7)
        state[side] = torch.linalg.eigh(scaled).eigenvectors
        turns.append(state[side].T @ old)
    rows, columns = turns
    state["mean"] = rows @ state["mean"] @ columns.T
    state["square"] = rows**2 @ state["square"] @ columns.T**2
