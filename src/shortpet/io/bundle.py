"""Model bundles: a manifest, one safetensors file a fold, and a model card.

Nothing is unpickled.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.files import SHIPPED_MODELS
from shortpet.io.reading import read_json, reading, write_json

FORMAT_VERSION = 1
Task = Literal["enhance", "ki"]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Domain(_Strict):
    """What the model was trained for. Anything else is refused."""

    tracer: Literal["FDG"] = "FDG"
    voxel_mm: tuple[float, float]
    minutes: tuple[float, float] | None = None


class PopulationInput(_Strict):
    """The typical whole-blood curve in SUV that a Ki model's features are built on."""

    amplitudes: list[float]
    rates_per_min: list[float]
    injection_s: float


class Manifest(_Strict):
    format_version: Literal[1] = 1
    name: str
    task: Task
    output: str
    architecture: dict[str, Any]
    inputs: dict[str, int]
    """The images that the network takes, in order, each with this many slices to either side."""
    scaling: dict[str, float]
    domain: Domain
    population_input: PopulationInput | None = None
    training: dict[str, Any]
    folds: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of each weight file."""


@dataclass(frozen=True)
class ModelBundle:
    manifest: Manifest
    folds: Sequence[Mapping[str, Array]]

    @property
    def label(self) -> str:
        """Names the exact weights in every result."""
        digest = hashlib.sha256("".join(self.manifest.folds.values()).encode()).hexdigest()
        return f"{self.manifest.name} ({digest[:8]})"


def read_bundle(folder: Path, task: Task) -> ModelBundle:
    with reading(folder, "a model bundle"):
        content = read_json(folder / "manifest.json")
        if content.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError("The model is from a newer ShortPET. Update ShortPET to use it.")
        try:
            manifest = Manifest.model_validate(content)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise InputError(f"Its manifest is damaged ({place}: {problem['msg']}).") from error
        if manifest.task != task or not manifest.folds:
            raise InputError(
                f"It holds no {task} model. Give a bundle from `shortpet train {task}`."
            )
        folds = []
        for name, digest in manifest.folds.items():
            stored = (folder / Path(name).name).read_bytes()
            if hashlib.sha256(stored).hexdigest() != digest:
                raise InputError(f"{name} is damaged: its checksum differs. Copy the bundle again.")
            folds.append(safetensors.numpy.load(stored))
        return ModelBundle(manifest, folds)


Model = str | PathLike[str] | ModelBundle | None


def open_model(model: Model, task: Task, shipped: str) -> ModelBundle:
    """A bundle, its folder, or by default the shipped one of that name."""
    return (
        model
        if isinstance(model, ModelBundle)
        else read_bundle(Path(model or SHIPPED_MODELS / shipped), task)
    )


def write_bundle(folder: Path, bundle: ModelBundle, card: str) -> None:
    digests = {}
    for index, weights in enumerate(bundle.folds):
        name, stored = f"fold{index}.safetensors", safetensors.numpy.save(dict(weights))
        (folder / name).write_bytes(stored)
        digests[name] = hashlib.sha256(stored).hexdigest()
    manifest = bundle.manifest.model_copy(update={"folds": digests})
    write_json(folder / "manifest.json", manifest.model_dump(exclude_none=True))
    (folder / "MODEL_CARD.md").write_text(card, encoding="utf-8")
