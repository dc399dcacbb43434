"""Running a 2D network through a volume, in batches and on the body only."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import nn

from shortpet.core.arrays import Array, Box, bounding_box, grown
from shortpet.core.progress import Progress

_MARGIN_VOXELS = 3
# On a processor, a batch whose features stay in the cache is faster than a larger one.
_BATCH_PIXELS = {"cpu": 30_000}
_GPU_BATCH_PIXELS = 1_000_000


def channel_layout(inputs: Mapping[str, int]) -> tuple[list[int], list[int]]:
    """For each channel of the network, its image and its distance from the middle slice."""
    pairs = [(m, d) for m, reach in enumerate(inputs.values()) for d in range(-reach, reach + 1)]
    return [image for image, _ in pairs], [distance for _, distance in pairs]


def mirrored(indices: Array, size: int) -> Array:
    """Indices past either end of an axis, reflected back onto it."""
    period = max(2 * size - 2, 1)
    return np.asarray(np.minimum(indices % period, -indices % period))


def _batches(body: Array, pixels: int) -> Iterator[tuple[Array, Box]]:
    """Runs of slices that show the body, each with the in-plane box around it."""
    remaining = np.flatnonzero(body.any(axis=(1, 2)))
    while remaining.size:
        rows, columns = bounding_box(body[remaining[0]])
        area = (rows.stop - rows.start + 8) * (columns.stop - columns.start + 8)
        slices, remaining = np.split(remaining, [np.clip(round(pixels / area), 1, 32)])
        box = bounding_box(np.asarray(body[slices].any(axis=0)))
        yield slices, grown(box, [_MARGIN_VOXELS] * 2, body.shape[1:])


def _widened(part: slice, multiple: int) -> tuple[Array, slice]:
    """Indices that cover `part` and number a `multiple`, and where `part` lies among them."""
    length = part.stop - part.start
    padded = -(-length // multiple) * multiple
    before = (padded - length) // 2
    return np.arange(padded) + part.start - before, slice(before, before + length)


def run_on_body(
    folds: Sequence[nn.Module],
    images: Mapping[str, Array],
    inputs: Mapping[str, int],
    body: Array,
    multiple: int,
    progress: Progress,
) -> tuple[Array, Array]:
    """The mean output of the folds as `[output, k, j, i]`, and where they were run.

    `images` are axial, or broadcast to that shape. Batch sides are rounded up to a `multiple`:
    strided networks need it, and each new size costs torch a search for its best kernel.
    """
    device = next(folds[0].parameters()).device
    ordered = [np.broadcast_to(images[name], body.shape) for name in inputs]
    layout = list(zip(*channel_layout(inputs), strict=True))
    outputs, covered = np.zeros((0, *body.shape), np.float32), np.zeros(body.shape, dtype=bool)
    for slices, box in _batches(body, _BATCH_PIXELS.get(device.type, _GPU_BATCH_PIXELS)):
        progress(slices[0] / len(body), "Running the network")
        (rows, row_part), (columns, column_part) = (_widened(part, multiple) for part in box)
        rows, columns = mirrored(rows, body.shape[1]), mirrored(columns, body.shape[2])
        window = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
        stacked = np.stack(
            [ordered[m][mirrored(slices + d, len(body)), *window] for m, d in layout], -1
        )
        padded = stacked.take(rows - rows.min(), axis=1).take(columns - columns.min(), axis=2)
        batch = torch.from_numpy(padded).to(device, torch.float32).permute(0, 3, 1, 2)
        with torch.inference_mode():
            mean = torch.stack([fold(batch) for fold in folds]).mean(dim=0)
        if not len(outputs):
            outputs = np.zeros((mean.shape[1], *body.shape), np.float32)
        outputs[:, slices, box[0], box[1]] = (
            mean[:, :, row_part, column_part].transpose(0, 1).cpu().numpy()
        )
        covered[slices, box[0], box[1]] = True
    return outputs, covered
