"""A parallel-beam projector with time of flight, for many slices at once."""

import math

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from shortpet.imaging.smoothing import gaussian_matrix

_MM_PER_PS = 0.15


class Projector:
    """Images are `[pixel, slice]`; sinograms are `[line of response, time bin, slice]`.

    A pixel's activity is shared between its two nearest lines at each angle. `embedding_bag`
    is a sparse matrix product that is fast on processors and graphics cards alike.
    """

    def __init__(
        self, shape: tuple[int, ...], pixel_mm: float, angles: Tensor, tof_ps: float | None
    ) -> None:
        device = angles.device
        row, column = torch.meshgrid(
            *(torch.arange(size, device=device) - (size - 1) / 2 for size in shape), indexing="ij"
        )
        row, column = row.reshape(-1, 1), column.reshape(-1, 1)
        radius = math.hypot(*shape) / 2 + 1
        across = column * angles.cos() + row * angles.sin() + radius
        along = row * angles.cos() - column * angles.sin() + radius
        lines = int(2 * radius) + 2
        bin_pixels = tof_ps * _MM_PER_PS / 2 / pixel_mm if tof_ps else 2 * radius
        self.time_bins = math.ceil(2 * radius / bin_pixels - 1e-6)
        self.lines = lines * len(angles)
        self._timing = torch.from_numpy(gaussian_matrix(self.time_bins, 1.9)).to(
            device, non_blocking=True
        )

        line = across.long() + lines * torch.arange(len(angles), device=device)
        nearer = line * self.time_bins + (along / bin_pixels).long()
        self._bins = torch.cat([nearer, nearer + self.time_bins], dim=1)
        self._weights = torch.cat([1 - across.frac(), across.frac()], dim=1)
        sorted_bins, order = self._bins.ravel().sort(stable=True)
        self._pixels = order // self._bins.shape[1]
        self._pixel_weights = self._weights.ravel()[order]
        every_bin = torch.arange(self.lines * self.time_bins, device=device)
        self._offsets = torch.searchsorted(sorted_bins, every_bin)

    def forward(self, image: Tensor) -> Tensor:
        sums = embedding_bag(
            self._pixels, image, self._offsets, mode="sum", per_sample_weights=self._pixel_weights
        )
        return self._blur_in_time(self._timing.T, sums.view(self.lines, self.time_bins, -1))

    def back(self, sinogram: Tensor) -> Tensor:
        """The adjoint of `forward`."""
        bins = self._blur_in_time(self._timing, sinogram).reshape(-1, sinogram.shape[-1])
        return embedding_bag(self._bins, bins, mode="sum", per_sample_weights=self._weights)

    def _blur_in_time(self, matrix: Tensor, sinogram: Tensor) -> Tensor:
        if self.time_bins == 1:
            return sinogram
        return torch.bmm(matrix.expand(self.lines, -1, -1), sinogram)
