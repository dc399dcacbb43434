"""What the generator is trained to do."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, max_pool2d

from shortpet.learning.enhance.generator import halved
from shortpet.learning.loop import Objective, mixed_precision

_FEATURE_MATCHING_WEIGHT = 10.0
_DISCRIMINATORS = 3
_LESION_WEIGHT = 3.0
_FALSE_SPOT_WEIGHT = 40.0
_OVERSHOOT_WEIGHT = 12.0
_SUV_MAX_WEIGHT = 110.0
"""One voxel of a lesion carries it, where all of them carry the other weights."""


def _error(restored: Tensor, true: Tensor, lesions: Tensor) -> Tensor:
    nearby_maximum = max_pool2d(true, 3, 1, 1)
    true_maximum = max_pool2d(nearby_maximum, 3, 1, 1)
    false_spots = (restored - (1.5 * nearby_maximum).clamp(min=2.5)).relu() ** 2
    voxels = (restored - true) ** 2 + _FALSE_SPOT_WEIGHT * false_spots
    # Squared error alone blurs a small lesion's peak, and leaves noise on a large one's plateau.
    summits = ((true >= true_maximum) & (lesions > 0.1)) * lesions.clamp(min=0.6)
    suv_max = summits * (max_pool2d(restored, 5, 1, 2) - true).abs()
    overshoot = (lesions > 0) * (restored - true_maximum).relu() ** 2
    return (
        (1 + _LESION_WEIGHT * lesions) * voxels
        + _SUV_MAX_WEIGHT * suv_max
        + _OVERSHOOT_WEIGHT * overshoot
    )


class WeightedError(Objective):
    """Squared error in SUV itself, whose minimum is unbiased, and the error of each SUVmax.

    Uptake that would be read as a spot where there is none costs extra.
    """

    def __init__(self, network: nn.Module, middle: int) -> None:
        """`middle` is the channel of the slice to restore."""
        super().__init__()
        self.network, self.middle = network, middle

    def descend(self, batch: Tensor) -> Tensor:
        inputs, (lesions, target, weight) = batch[:, :-3], batch[:, -3:].unbind(dim=1)
        with mixed_precision(batch):
            correction = self.network(inputs)[:, 0]
        restored = (inputs[:, self.middle] + correction.float()).clamp(-8, 8)
        loss = (weight * _error(restored.sinh(), target.sinh(), lesions)).mean()
        loss.backward()  # type: ignore[no-untyped-call]
        return loss


class _PatchDiscriminator(nn.ModuleList):
    def __init__(self, channels: int, width: int) -> None:
        widths = [channels, width, 2 * width, 4 * width, 8 * width]
        super().__init__(
            nn.Sequential(
                nn.Conv2d(before, after, 4, stride=2 if index < 3 else 1, padding=2),
                nn.InstanceNorm2d(after) if index else nn.Identity(),
                nn.LeakyReLU(0.2),
            )
            for index, (before, after) in enumerate(pairwise(widths))
        )
        self.append(nn.Conv2d(widths[-1], 1, 4, padding=2))

    def forward(self, images: Tensor) -> list[Tensor]:
        """Each layer's features; the last are the verdicts."""
        features = []
        for layer in self:
            images = layer(images)
            features.append(images.float())
        return features


class Adversarial(Objective):
    """pix2pixHD's losses: least-squares GAN at three scales, and feature matching."""

    def __init__(self, network: nn.Module, channels: int, width: int) -> None:
        super().__init__()
        self.network = network
        self.discriminators = nn.ModuleList(
            _PatchDiscriminator(channels + 1, width) for _ in range(_DISCRIMINATORS)
        )

    def descend(self, batch: Tensor) -> Tensor:
        inputs, target = batch[:, :-3], batch[:, -2:-1]
        generator_loss = discriminator_loss = batch.new_zeros(())
        with mixed_precision(batch):
            made = self.network(inputs).float()
            pairs = torch.cat([torch.cat([inputs, image], dim=1) for image in (made, target)])
            for discriminator in self.discriminators:
                *hidden, (fake, real) = (layer.chunk(2) for layer in discriminator(pairs))
                matching = torch.stack([l1_loss(ours, theirs.detach()) for ours, theirs in hidden])
                generator_loss = generator_loss + ((fake - 1) ** 2).mean()
                generator_loss += _FEATURE_MATCHING_WEIGHT * matching.sum() / _DISCRIMINATORS
                discriminator_loss = discriminator_loss + (fake**2 + (real - 1) ** 2).mean() / 2
                pairs = halved(pairs)
        torch.autograd.backward(
            generator_loss, inputs=[*self.network.parameters()], retain_graph=True
        )
        torch.autograd.backward(discriminator_loss, inputs=[*self.discriminators.parameters()])
        # The adversarial losses do not fall as the images improve; this does.
        return l1_loss(made, target)
