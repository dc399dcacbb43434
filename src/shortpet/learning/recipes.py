"""The presets: what is trained, on what, and for how long."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from shortpet.core.errors import InputError
from shortpet.io.bundle import Task
from shortpet.learning.enhance.scaling import SMOOTHED_MM
from shortpet.learning.ki.features import INPUTS
from shortpet.learning.ki.passes import INPUT_SETS


@dataclass(frozen=True, kw_only=True)
class Schedule:
    batch: int
    rate: float
    steps: float = math.inf
    epochs: float = math.inf
    minutes: float = math.inf
    """Training ends at the first of these three, and the rate decays towards that."""
    final_rate: float = 0.0
    decay: Literal["cosine", "second-half"] = "cosine"
    optimiser: Literal["adam", "soap"] = "adam"
    momentum: float = 0.9
    weight_decay: float = 0.0
    max_gradient: float = 1e9
    fixed_statistics: bool = False
    """Batch norm keeps its statistics, which a short fine-tuning would only make noisier."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    task: Task
    architecture: dict[str, Any]
    inputs: dict[str, int]
    scaling: dict[str, float] = field(default_factory=dict)
    schedule: Schedule
    patch: int
    folds: int = 1
    simulated_share: float = 0.0
    """The share of examples from simulated patients rather than from the cohort."""
    augment: bool = False
    """Vary lesions, scanner, count level and CT alignment."""
    reuse: float = 1.0
    minutes: tuple[float, float] = (30.0, 90.0)

    def with_patch(self, side: int) -> "Recipe":
        multiple = 32 if self.task == "enhance" and not self.augment else 8
        if side % multiple or side < 2 * multiple:
            raise InputError(f"--patch must be a multiple of {multiple}, from {2 * multiple} up.")
        return replace(self, patch=side)

    def with_width(self, width: int) -> "Recipe":
        if self.task == "enhance":
            return replace(self, architecture={**self.architecture, "width": width})
        widths = self.architecture["widths"]
        scaled = [width * each // widths[0] for each in widths]
        return replace(self, architecture={**self.architecture, "widths": scaled})


_PET_CUES = (*SMOOTHED_MM, "noise", "coarse_noise", "contrast", "pixel_size", "slice_size")
_PET_INPUTS = {"pet": 3, **dict.fromkeys(_PET_CUES, 0)}
_COMPACT_SCHEDULE = Schedule(
    batch=24,
    rate=1e-3,
    steps=50_000,
    decay="second-half",
    optimiser="soap",
    momentum=0.95,
    # Without norm layers, weights that drift upwards switch whole filters off.
    weight_decay=0.15,
    max_gradient=1.0,
)
_COMPACT_ENHANCER = Recipe(
    name="compact",
    task="enhance",
    architecture={
        "width": 16,
        "groups": 2,
        "fine_blocks": 2,
        "coarse_reductions": 2,
        "coarse_blocks": 2,
        "max_width": 64,
        "residual": True,
        "blend": [3, 7, 8, 9],
        "wide_stem": True,
    },
    # The two groups must be of one size: 15 channels each.
    inputs={**_PET_INPUTS, "ct": 7},
    scaling={"suv_asinh": 1.0, "hot_suv": 8.0},
    schedule=_COMPACT_SCHEDULE,
    patch=64,
    simulated_share=0.55,
    augment=True,
    reuse=6,
)
_M1 = Recipe(
    name="m1",
    task="enhance",
    architecture={"width": 32, "groups": 1},
    inputs={"pet": 1},
    scaling={"suv_max": 50.0, "hu_max": 3000.0},
    schedule=Schedule(batch=4, rate=2e-3, epochs=100, decay="second-half", momentum=0.5),
    patch=224,
    folds=5,
    reuse=4,
)
_COMPACT_KI = Recipe(
    name="compact",
    task="ki",
    architecture={"widths": [16, 16, 32], "outputs": 7, "batch_norm": False},
    inputs=INPUTS,
    schedule=replace(_COMPACT_SCHEDULE, batch=18, max_gradient=0.5),
    patch=64,
    simulated_share=0.5,
    augment=True,
    # A slab holds one draw of each tissue's kinetics, so many slabs teach more than many slices.
    reuse=0.75,
)

_PAPER_KI = [
    Recipe(
        name=name,
        task="ki",
        architecture={"widths": [16, 32, 64]},
        inputs=dict.fromkeys(images, 0),
        schedule=Schedule(batch=20, rate=3e-3, final_rate=1e-4, epochs=10, weight_decay=1e-5),
        patch=168,
        folds=9,
        reuse=4,
    )
    for name, images in INPUT_SETS.items()
]

_PRESETS = (
    *_PAPER_KI,
    replace(_PAPER_KI[5], name="paper"),
    _COMPACT_ENHANCER,
    replace(
        _COMPACT_ENHANCER,
        name="compact-pet",
        architecture={**_COMPACT_ENHANCER.architecture, "groups": 1},
        inputs=_PET_INPUTS,
    ),
    _M1,
    replace(_M1, name="m2", inputs={"pet": 1, "ct": 1}),
    replace(_M1, name="m3", inputs={"pet": 1, "ct": 1}, architecture={"width": 32, "groups": 2}),
    _COMPACT_KI,
)


def preset(task: Task, name: str) -> Recipe:
    offered = {recipe.name: recipe for recipe in _PRESETS if recipe.task == task}
    if name.lower() not in offered:
        raise InputError(f"There is no {task} preset {name!r}. Choose from {', '.join(offered)}.")
    return offered[name.lower()]
