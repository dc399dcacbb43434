"""What the Ki network is trained to do."""

from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, mse_loss, smooth_l1_loss

from shortpet.learning.ki.features import BOUND_OFFSET, MIXED, error_scale, mixed
from shortpet.learning.loop import Objective, mixed_precision
from shortpet.learning.slices import channel_layout

COVERAGE = 0.95
"""The share of voxels whose error the last output is trained to bound."""


class SquaredError(Objective):
    """The paper's loss."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def descend(self, batch: Tensor) -> Tensor:
        with mixed_precision(batch):
            output = self.network(batch[:, :-2])
        loss = self.loss(output.float(), batch)
        torch.autograd.backward(loss)
        return loss

    def loss(self, output: Tensor, batch: Tensor) -> Tensor:
        return mse_loss(output[:, 0], batch[:, -2]) / cast(Tensor, self.network.scales)[-1] ** 2


class RelativeError(SquaredError):
    """Error against local uptake, in voxels and in small regions, and a bound on it."""

    def __init__(self, network: nn.Module, inputs: Mapping[str, int]) -> None:
        super().__init__(network)
        middles = (n for n, distance in enumerate(channel_layout(inputs)[1]) if not distance)
        self.channels = dict(zip(inputs, middles, strict=True))

    def loss(self, output: Tensor, batch: Tensor) -> Tensor:
        planes = {
            name: batch[:, self.channels[name]].sinh() for name in (*MIXED, "smooth_uptake_rate")
        }
        target, importance = batch[:, -2], batch[:, -1]
        predicted = mixed(output.unbind(dim=1), [planes[name] for name in MIXED])
        error = (predicted - target.sinh()) / error_scale(planes["smooth_uptake_rate"])
        # Quantile regression, in logarithms so that cold and hot tissue count alike.
        excess = (error.detach().abs() + 1e-3).log() - (output[:, -1] - BOUND_OFFSET)
        bound = torch.maximum(COVERAGE * excess, (COVERAGE - 1) * excess)
        regional = avg_pool2d(error * importance, 8)
        voxels = smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=0.12)
        regions = smooth_l1_loss(regional, torch.zeros_like(regional), beta=0.05)
        return (importance * (voxels + 0.015 * bound)).mean() + regions
