"""Pairs of short and full scans to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from shortpet.core.arrays import Array, bounding_box, grown
from shortpet.imaging.smoothing import smooth
from shortpet.learning.cache import CachedCase
from shortpet.learning.ct import AIR_HU
from shortpet.learning.enhance.scaling import pet_inputs, scale_ct, scale_pet
from shortpet.learning.examples import cut_blocks
from shortpet.learning.recipes import Recipe
from shortpet.learning.slices import mirrored
from shortpet.simulate.fields import log_uniform
from shortpet.simulate.lesions import draw_diameter, draw_lesion, plant, random_sites
from shortpet.simulate.noise import add_image_noise, liver_like
from shortpet.simulate.patient import draw_slab
from shortpet.simulate.scanner import Scanner
from shortpet.simulate.templates import Template

_SLICES = 32
_BODY_SUV = 0.2
_CLINICAL_NOISE = 0.13
"""A scan this clean is left as it is."""
_RELATIVE_ABOVE_SUV = 10.0
_PAPER_NOISE = (0.5, 0.65)


@dataclass(eq=False)
class Slab:
    suv: Array
    ct: Array
    spacing: Array
    lesions: Array
    short: Array | None = None
    """A measured short scan of the same slices, if the cohort has one."""
    real: bool = False


@dataclass(frozen=True)
class EnhanceExamples:
    recipe: Recipe
    cases: Sequence[CachedCase]
    templates: Sequence[Template]
    answers = ("lesions", "target", "weight")

    def draw(self, rng: np.random.Generator) -> Slab:
        simulated = not self.cases or rng.random() < self.recipe.simulated_share
        slab = self._simulated(rng) if simulated else self._measured(rng)
        if self.recipe.augment and slab.short is None:
            _add_lesions(rng, slab)
        return slab

    def _simulated(self, rng: np.random.Generator) -> Slab:
        while True:
            patient = draw_slab(rng, _SLICES, 128, self.templates, int(rng.integers(3)))
            start_s = 60 * rng.uniform(40, 100)
            suv = patient.activity(start_s, start_s + 60) * np.float32(np.exp(rng.normal(0, 0.15)))
            if np.mean(suv > _BODY_SUV) > 0.04:
                # Air costs as much to reconstruct as tissue.
                box = grown(bounding_box(suv > _BODY_SUV), (_SLICES, 6, 6), suv.shape)
                suv, ct = suv[box], patient.ct(rng)[box]
                return Slab(suv, ct, patient.geometry.spacing, np.zeros_like(suv))

    def _measured(self, rng: np.random.Generator) -> Slab:
        case = self.cases[int(rng.integers(len(self.cases)))]
        images, spacing = case.slab(rng, _SLICES), np.array(case.spacing)
        images.setdefault("ct", np.where(images["pet"] > _BODY_SUV, 0, AIR_HU).astype(np.float32))
        side = self.recipe.patch
        if not self.recipe.augment:
            images = {
                name: _padded(x, side, AIR_HU if name == "ct" else 0) for name, x in images.items()
            }
        elif "short" not in images:
            zoom = np.clip(spacing[1] / rng.uniform(2, 5.5), 1, 2) if rng.random() < 0.5 else 1.0
            gain = np.float32(np.exp(rng.normal(0.2, 0.45)))
            images = {name: _zoomed(x, zoom, side) for name, x in images.items()}
            images["pet"] = np.maximum(images["pet"] * gain, 0)
            spacing /= (1, zoom, zoom)
        suv = images["pet"]
        return Slab(suv, images["ct"], spacing, np.zeros_like(suv), images.get("short"), real=True)

    def finish(self, drawn: Slab, rng: np.random.Generator, device: torch.device) -> Array:
        short, full, noise = self._pair(drawn, rng, device)
        ct = drawn.ct
        if self.recipe.augment and rng.random() < 0.6:
            direction = rng.normal(size=3)
            shift = direction / np.linalg.norm(direction) * 24 * rng.random() / drawn.spacing
            for axis, size in enumerate(ct.shape):
                ct = ct.take(mirrored(np.arange(size) + round(shift[axis]), size), axis)
        if self.recipe.augment and rng.random() < 0.25:
            # A CT may not reach every part of the PET.
            ct = np.full_like(ct, AIR_HU)
        # The weight depends on the short scan, not on the target: that keeps the result unbiased.
        heat = smooth(short, drawn.spacing, 8) / _RELATIVE_ABOVE_SUV
        weight = 1 / (1 + heat**2) / (noise + 0.2)
        scaling = self.recipe.scaling
        images = {
            **pet_inputs(short, drawn.spacing, self.recipe.inputs, scaling),
            "ct": scale_ct(ct, scaling),
        }
        stack = [
            *(images[name] for name in self.recipe.inputs),
            drawn.lesions,
            scale_pet(full, scaling),
            weight,
        ]
        body = full > _BODY_SUV
        blocks = int(np.clip(round(2 * body.any(axis=0).sum() / self.recipe.patch**2), 1, 4))
        return cut_blocks(rng, stack, body, self.recipe.patch, blocks)

    def _pair(
        self, slab: Slab, rng: np.random.Generator, device: torch.device
    ) -> tuple[Array, Array, float]:
        """The short scan, what it should become, and its noise level."""
        if slab.short is not None:
            return slab.short, slab.suv, _PAPER_NOISE[0]
        scanner, kind = Scanner(), 1.0
        noise = rng.uniform(*_PAPER_NOISE)
        if self.recipe.augment:
            scanner, kind = Scanner.draw(rng), rng.random()
            noise = rng.uniform(0.35, 0.8) if rng.random() < 0.65 else log_uniform(rng, 0.07, 1.0)
        if kind < (0.2 if slab.real else 0.04) or not liver_like(slab.suv).any():
            return slab.suv, slab.suv, 0.0
        if kind < 0.3:
            full, grain = slab.suv, rng.uniform(0.5, 2.4)
            short = add_image_noise(rng, full, noise, grain, rng.uniform(0.9, 1.6), rng.random())
        else:
            short, full = scanner.scan(
                slab.suv, slab.ct, slab.spacing, noise, rng, device=str(device)
            )
        kept = min((_CLINICAL_NOISE / noise) ** 2.5, 1) if self.recipe.augment else 0
        return short, full + np.float32(kept) * (short - full), noise


def _padded(image: Array, side: int, air: float) -> Array:
    missing = np.maximum(side - np.array(image.shape[1:]), 0)
    return np.pad(image, [(0, 0), *((n // 2, n - n // 2) for n in missing)], constant_values=air)


def _zoomed(image: Array, zoom: float, side: int) -> Array:
    """On finer pixels, and mirrored out to at least a patch."""
    if zoom > 1:
        image = np.array([ndimage.zoom(plane, zoom, order=3, mode="mirror") for plane in image])
    for axis, size in enumerate(image.shape[1:], 1):
        image = image.take(mirrored(np.arange(max(size, side)), size), axis)
    return image


def _add_lesions(rng: np.random.Generator, slab: Slab) -> None:
    body = slab.suv > _BODY_SUV
    litres = body.sum() * slab.spacing.prod() / 1e6
    resolution = rng.uniform(2, 7)
    for site in random_sites(rng, body, rng.poisson(rng.uniform(0, 4) * litres)):
        lesion = draw_lesion(rng, body.shape, slab.spacing, site, draw_diameter(rng))
        kind = rng.random()
        if kind < 0.07:
            peak = log_uniform(rng, 15, 130)
        else:
            peak = slab.suv[tuple(site)] + (
                rng.uniform(2.5, 11) if kind < 0.72 else log_uniform(rng, 0.7, 20)
            )
        if rng.random() < 0.25:
            slab.ct[lesion.box] += lesion.share * (rng.uniform(20, 60) - slab.ct[lesion.box])
        planted = plant(slab.suv, slab.spacing, lesion, peak, resolution)
        if lesion.diameter_mm < 30:
            region = slab.lesions[planted.box]
            # Small lesions have few voxels to speak for them. Faint ones must not be guessed at.
            importance = (
                np.clip(40 / planted.share.sum(), 0.4, 1.5) * np.clip(peak / 5, 0.3, 1) ** 2
            )
            np.maximum(region, importance * np.minimum(2 * planted.share, 1), out=region)
