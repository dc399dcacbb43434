"""Bundles of earlier releases give the numbers that those releases gave, and can be fine-tuned."""

import json
from pathlib import Path

import numpy as np
import pytest

import shortpet as sp
from shortpet.core.segments import Segment

SAMPLES = Path(__file__).parents[1] / "samples"
GRID = sp.Geometry.axial((16, 40, 40), (4, 4, 4))
K, J, I = np.indices(GRID.shape)  # noqa: E741
BODY, SPOT = np.hypot(J - 20, I - 20) < 17, (K - 8) ** 2 + (J - 14) ** 2 + (I - 20) ** 2 < 9
VESSEL = np.hypot(J - 28, I - 20) < 4
SUV = np.float32((BODY + 6 * SPOT + VESSEL) * (1 + 0.3 * np.sin(K * K + 7 * J * J + 13 * I * I)))
PET = sp.Volume(SUV, GRID, sp.Unit.SUV_BW, timing=sp.Timing.single_bed([3300], [300], 16))


def figures(image):
    return [image[SPOT].mean(), image[BODY].mean(), image[BODY & ~SPOT].std()]


def test_an_enhancer():
    ct = sp.Volume(np.float32(1040 * BODY - 1000), GRID, sp.Unit.HU)
    enhanced = sp.enhance(PET, ct, SAMPLES / "bundles-0.1.0/enhance-petct")
    assert figures(enhanced.voxels) == pytest.approx([6.6739, 1.0546, 0.22852], rel=1e-3)


@pytest.mark.parametrize(
    ("version", "expected"),
    [("0.1.0", [0.022346, 0.0024285, 0.0007208]), ("0.2.0", [0.026247, 0.0024497, 0.00036658])],
)
def test_a_ki_model(version, expected):
    blood = sp.Segments(GRID, [Segment.from_mask("Blood", VESSEL)])
    predicted = sp.predict_ki(PET, blood_mask=blood, model=SAMPLES / f"bundles-{version}/ki")
    assert figures(predicted.ki.voxels) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("task", "name", "options"),
    [
        ("ki", "bundles-0.1.0/ki", ""),
        ("ki", "bundles-0.2.0/ki", ""),
        ("enhance", "bundles-0.1.0/enhance-petct", ""),
        ("enhance", "bundles-0.1.0/enhance-petct", "--preset compact-pet"),
    ],
)
def test_fine_tuning_keeps_the_bundle_s_own_inputs(shortpet, task, name, options):
    shortpet(
        f"train {task} {options} --steps 1 --batch-size 2 --patch 16 -o tuned --from",
        SAMPLES / name,
    )
    before, after = (
        json.loads((folder / "manifest.json").read_text())["inputs"]
        for folder in (SAMPLES / name, Path("tuned"))
    )
    assert after == {image: n for image, n in before.items() if not (options and image == "ct")}
