"""A pool of training examples that is refreshed while it is drawn from."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Protocol

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from shortpet.core.arrays import Array
from shortpet.learning.slices import channel_layout, mirrored

_POOL_VALUES = {"cpu": 6e8}
_GPU_POOL_VALUES = 1.5e9


class Source(Protocol):
    """Makes blocks `[block, image, slice, row, column]`: the inputs, then the `answers`."""

    @property
    def answers(self) -> Sequence[str]:
        """The images that only the loss sees."""

    def draw(self, rng: np.random.Generator) -> Any:
        """The part that needs no graphics card, and may run in another process."""

    def finish(self, drawn: Any, rng: np.random.Generator, device: torch.device) -> Array: ...


def cut_blocks(
    rng: np.random.Generator, images: Sequence[Array], body: Array, side: int, blocks: int
) -> Array:
    """Square columns through a slab, each holding some of the body; mirrored where it is small."""
    stacked = np.stack(np.broadcast_arrays(*images), dtype=np.float32, casting="same_kind")
    seen = np.argwhere(body.any(axis=0)) if body.any() else np.array([body.shape[1:]]) // 2
    cut = []
    for centre in rng.choice(seen, blocks):
        block = stacked
        for axis, middle, size in zip((2, 3), centre, body.shape[1:], strict=True):
            first = (
                np.clip(middle - side // 2, 0, size - side) if size > side else (size - side) // 2
            )
            block = block.take(mirrored(first + np.arange(side), size), axis)
        cut.append(block)
    return np.stack(cut)


class _Draws(Dataset[Any]):
    def __init__(self, source: Source, seed: Sequence[int]) -> None:
        self.source, self.seed = source, seed

    def __getitem__(self, index: int) -> Any:
        return self.source.draw(np.random.default_rng([*self.seed, 1, index]))


def _unchanged(drawn: Any) -> Any:
    return drawn


def _use_one_thread(worker: int) -> None:
    threadpool_limits(1)


def batches(
    source: Source,
    inputs: Mapping[str, int],
    size: int,
    reuse: float,
    seed: Sequence[int],
    device: torch.device,
    workers: int,
) -> Iterator[Tensor]:
    """Endless `[example, channel, row, column]`; the last channels are the source's answers.

    Making an example costs more than learning from it, so each is drawn about `reuse` times.
    """
    rng = np.random.default_rng([*seed, 0])
    draws = DataLoader(
        _Draws(source, seed),
        batch_size=None,
        sampler=count(),
        num_workers=workers,
        collate_fn=_unchanged,
        worker_init_fn=_use_one_thread,
    )
    image, distance = map(np.array, channel_layout({**inputs, **dict.fromkeys(source.answers, 0)}))
    pool, made, served = torch.empty(0), 0, 0
    for drawn in draws:
        for block in torch.from_numpy(source.finish(drawn, rng, device)).to(
            device, non_blocking=True
        ):
            if not made:
                capacity = _POOL_VALUES.get(device.type, _GPU_POOL_VALUES) / block.numel()
                pool = block.new_empty((max(int(capacity), 4), *block.shape), dtype=torch.float16)
            # Replacing at random, not the oldest, spreads each block's uses over a long time.
            pool[made if made < len(pool) else int(rng.integers(len(pool)))] = block
            made += 1
        slices = pool.shape[2]
        while served + size <= made * slices * min(reuse, 1 + made / 16):
            served += size
            chosen = rng.integers(min(made, len(pool)), size=(size, 1))
            upwards = rng.choice([-1, 1], size=(size, 1))
            depth = mirrored(rng.integers(slices, size=(size, 1)) + upwards * distance, slices)
            flat = (chosen * pool.shape[1] + image) * slices + depth
            batch = pool.flatten(0, 2)[torch.from_numpy(flat).to(device, non_blocking=True)]
            flips = [axis for axis in (2, 3) if rng.random() < 0.5]
            yield batch.flip(flips).to(torch.float32, memory_format=torch.channels_last)
