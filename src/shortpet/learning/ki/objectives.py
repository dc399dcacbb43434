"""What the Ki network is trained to do."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, mse_loss, smooth_l1_loss

from shortpet.learning.loop import Objective, mixed_precision

COVERAGE = 0.95
"""The share of voxels whose error the second output is trained to bound."""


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
        return mse_loss(output[:, 0], batch[:, -2])


class RelativeError(SquaredError):
    """Error against local uptake, in voxels and in small regions, and a bound on it."""

    def __init__(self, network: nn.Module, middle: int) -> None:
        """`middle` is the channel of the uptake rate that the first output corrects."""
        super().__init__(network)
        self.middle = middle

    def loss(self, output: Tensor, batch: Tensor) -> Tensor:
        predicted = (batch[:, self.middle] + output[:, 0]).clamp(-8, 8).sinh()
        error = (predicted - batch[:, -2].sinh()) * batch[:, -1]
        regional = avg_pool2d(error, 6)
        # Quantile regression, in logarithms so that cold and hot tissue count alike.
        excess = (error.detach().abs() + 1e-3).log() - (output[:, 1] - 2)
        bound = torch.maximum(COVERAGE * excess, (COVERAGE - 1) * excess).mean()
        voxels = smooth_l1_loss(error, torch.zeros_like(error), beta=0.15)
        regions = smooth_l1_loss(regional, torch.zeros_like(regional), beta=0.04)
        return voxels + 0.5 * regions + 0.02 * bound
