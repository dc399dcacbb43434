"""pix2pixHD's coarse-to-fine generator, at the paper's size or compact."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

_DECISIVENESS = 4.0


def halved(images: Tensor) -> Tensor:
    return avg_pool2d(images, 3, stride=2, padding=1, count_include_pad=False)


class _Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = super().forward(features)  # type: ignore[no-untyped-call]
        return change + features


class Generator(nn.Module):
    """The defaults are pix2pixHD's own. With `groups=2`, PET and CT first pass separate filters.

    `residual` makes the variant for absolute uptake. It returns a correction to the input, has
    neither instance norm nor tanh, which hide or squash SUV, and keeps detail through skips.
    With `blend`, the channels of the slice as it is and smoothed, it also chooses their mixture
    in each voxel, so that leaving a clean scan alone and smoothing a noisy one are both easy.
    `wide_stem` doubles the first filters, of which groups leave the PET only half.
    """

    def __init__(
        self,
        channels: int,
        width: int = 32,
        groups: int = 1,
        fine_blocks: int = 3,
        coarse_reductions: int = 4,
        coarse_blocks: int = 9,
        max_width: int = 1024,
        residual: bool = False,
        blend: Sequence[int] = (),
        wide_stem: bool = False,
    ) -> None:
        super().__init__()
        self.residual, self.blend = residual, list(blend)
        self.stride = 2 ** (coarse_reductions + 1)
        outer = 3 if residual else 7
        widths = [min(2 * width << level, max_width) for level in range(coarse_reductions + 1)]
        self.coarse_stem = self._layer(channels, widths[0], outer, groups=groups)
        self.coarse_down = nn.ModuleList(self._layer(a, b, stride=2) for a, b in pairwise(widths))
        self.coarse_blocks = self._blocks(widths[-1], coarse_blocks)
        self.coarse_up = nn.ModuleList(self._up(a, b) for a, b in pairwise(widths[::-1]))
        stem_width, inner = (2 * width, 1) if wide_stem else (width, outer)
        self.fine_stem = self._layer(channels, stem_width, outer, groups=groups)
        self.fine_down = self._layer(width, widths[0], stride=2)
        self.fine_blocks = self._blocks(widths[0], fine_blocks)
        self.fine_up = self._up(widths[0], width)
        last = self._convolution(width, 1 + len(blend), inner)
        if residual:
            self.fine_stem.extend(self._layer(stem_width, width, inner))
            self.head = nn.Sequential(*self._layer(width, width), last)
            for parameter in last.parameters():
                nn.init.zeros_(parameter)
        else:
            self.head = nn.Sequential(last, nn.Tanh())
            # Nearly every target lies just above -1, which a start at 0 takes long to reach.
            nn.init.constant_(cast(Tensor, last.bias), -2.0)

    def _convolution(
        self, before: int, after: int, kernel: int = 3, stride: int = 1, groups: int = 1
    ) -> nn.Conv2d:
        layer = nn.Conv2d(before, after, kernel, stride, kernel // 2, groups=groups)
        if self.residual:
            nn.init.kaiming_normal_(layer.weight, a=0.5)
        elif stride == 1:
            layer.padding_mode = "reflect"
        return layer

    def _norm(self, width: int) -> nn.Module:
        return nn.Identity() if self.residual else nn.InstanceNorm2d(width)

    def _layer(
        self, before: int, after: int, kernel: int = 3, stride: int = 1, groups: int = 1
    ) -> nn.Sequential:
        convolution = self._convolution(before, after, kernel, stride, groups)
        return nn.Sequential(convolution, self._norm(after), nn.ReLU(inplace=True))

    def _up(self, before: int, after: int) -> nn.Sequential:
        if self.residual:
            return nn.Sequential(nn.ConvTranspose2d(before, after, 2, 2))
        convolution = nn.ConvTranspose2d(before, after, 3, 2, padding=1, output_padding=1)
        return nn.Sequential(convolution, self._norm(after), nn.ReLU(inplace=True))

    def _blocks(self, width: int, count: int) -> nn.Sequential:
        blocks = nn.Sequential()
        for _ in range(count):
            closing = self._convolution(width, width)
            if self.residual:
                with torch.no_grad():
                    closing.weight *= 0.2
            blocks.append(_Residual(*self._layer(width, width), closing, self._norm(width)))
        return blocks

    def forward(self, images: Tensor) -> Tensor:
        coarse, skipped = self.coarse_stem(halved(images)), []
        for down in self.coarse_down:
            skipped.append(coarse)
            coarse = down(coarse)
        coarse = self.coarse_blocks(coarse)
        for up in self.coarse_up:
            coarse = self._joined(up(coarse), skipped.pop())
        detail = self.fine_stem(images)
        fine = self.fine_up(self.fine_blocks(self.fine_down(detail) + coarse))
        output: Tensor = self.head(self._joined(fine, detail))
        if not self.blend:
            return output
        # As planes, since torch is slow across a few interleaved channels.
        output, versions = output.float().contiguous(), images[:, self.blend].contiguous()
        mixed = ((_DECISIVENESS * output[:, 1:]).softmax(dim=1) * versions.sinh()).sum(
            dim=1, keepdim=True
        )
        return mixed.asinh() - versions[:, :1] + output[:, :1]

    def _joined(self, features: Tensor, skipped: Tensor) -> Tensor:
        return features.add_(skipped) if self.residual else features
