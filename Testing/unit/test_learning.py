from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

import shortpet as sp
from shortpet.core.errors import Cancelled
from shortpet.imaging.smoothing import best_smoothed
from shortpet.io.bundle import open_model
from shortpet.learning.enhance.generator import Generator
from shortpet.learning.ki.network import HighResNet
from shortpet.learning.ki.objectives import RelativeError
from shortpet.learning.networks import build_network, without_ct
from shortpet.learning.optimiser import Soap
from shortpet.learning.recipes import preset
from shortpet.learning.training import Run, assign_folds, manifest_for, train
from shortpet.simulate.cases import sample_case
from shortpet.simulate.noise import liver_like, noise_level
from shortpet.simulate.patient import draw_patient
from shortpet.simulate.projector import Projector
from shortpet.simulate.scanner import Scanner
from shortpet.simulate.tissues import HEART, Tissue


@pytest.fixture(scope="module")
def case():
    return sample_case(5, (330, 680))


@pytest.fixture(scope="module")
def scans(case):
    from shortpet.simulate.low_count import rescan

    return rescan(case.static(noise=0), case.ct, 0.55, np.random.default_rng(0))


def test_the_paper_s_networks_have_their_size():
    with torch.device("meta"):
        assert sum(p.numel() for p in Generator(6).parameters()) == pytest.approx(183e6, rel=0.01)
    assert sum(isinstance(layer, torch.nn.Conv2d) for layer in HighResNet(1).modules()) == 20


def test_group_convolution_keeps_pet_and_ct_apart():
    stem, images = Generator(6, 4, groups=2, coarse_blocks=1).fine_stem[0], torch.rand(1, 6, 16, 16)
    other_ct = torch.cat([images[:, :3], images[:, 3:] + 1], dim=1)
    same = (stem(images) == stem(other_ct)).flatten(2).all(dim=2)[0]
    assert same.tolist() == [True, True, False, False]


def test_a_model_without_its_ct_group_is_one_that_saw_air():
    grouped = open_model(None, "enhance", "enhance-petct")
    channels = 2 * grouped.manifest.inputs["ct"] + 1
    images = torch.rand(1, channels, 16, 16)
    networks = (
        Generator(2 * channels, **grouped.manifest.architecture),
        Generator(channels, **{**grouped.manifest.architecture, "groups": 1}),
    )
    for network, weights in zip(
        networks, (grouped.folds[0], without_ct(grouped.folds[0])), strict=True
    ):
        network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    torch.testing.assert_close(
        networks[1](images), networks[0](torch.cat([images, 0 * images], dim=1)), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("tof_ps", [None, 300])
def test_back_projection_is_the_adjoint(tof_ps):
    projector = Projector((12, 17), 4.0, torch.linspace(0.1, 3, 7), tof_ps)
    image = torch.rand(12 * 17, 3)
    sinogram = torch.rand_like(projector.forward(image))
    assert (projector.forward(image) * sinogram).sum().item() == pytest.approx(
        (image * projector.back(sinogram)).sum().item(), rel=1e-4
    )


@pytest.mark.parametrize("scanner", [Scanner(), Scanner(tof_ps=None, subsets=12, angles=96)])
def test_the_scanner_is_unbiased_at_the_noise_asked_for(case, scanner):
    suv, ct = case.static(noise=0).voxels[14:34], case.ct.voxels[14:34]
    noisy, clean = scanner.scan(suv, ct, case.ct.geometry.spacing, 0.5, np.random.default_rng(0))
    region = liver_like(suv)
    assert noise_level(noisy, clean, region) == pytest.approx(0.5, rel=0.15)
    assert noisy[region].mean() == pytest.approx(suv[region].mean(), rel=0.06)


@pytest.mark.parametrize("with_ct", [False, True])
def test_the_shipped_enhancers_beat_the_best_gaussian(case, scans, with_ct):
    short, clean = scans
    enhanced, body = sp.enhance(short, case.ct if with_ct else None), sp.body_mask(clean)
    gaussian = best_smoothed(short.voxels, clean.voxels, body, short.geometry.spacing)
    ours, theirs = (
        np.mean((image - clean.voxels)[body] ** 2) for image in (enhanced.voxels, gaussian)
    )
    assert 10 * np.log10(theirs / ours) > 1
    assert enhanced.voxels[body].mean() == pytest.approx(clean.voxels[body].mean(), rel=0.03)


def test_a_very_hot_focus_in_a_clean_scan_is_kept(case):
    static = case.static(noise=0.05)
    static.voxels[30:33, 30:33, 30:33] = 100
    assert sp.enhance(static).voxels[30:33, 30:33, 30:33].mean() == pytest.approx(100, rel=0.05)


def test_a_very_hot_focus_in_a_short_scan_keeps_its_mean(scans):
    voxels, focus = scans[0].voxels.copy(), np.s_[30:32, 30:33, 30:33]
    voxels[focus] += 40
    enhanced = sp.enhance(replace(scans[0], voxels=voxels)).voxels
    assert enhanced[focus].mean() == pytest.approx(voxels[focus].mean(), rel=0.05)


def test_the_storage_order_does_not_matter(scans):
    short = scans[0]
    matrix = short.geometry.ijk_to_ras[:, [2, 0, 1, 3]]
    turned = sp.Volume(
        short.voxels.transpose(1, 2, 0),
        sp.Geometry(np.roll(short.geometry.shape, -1), matrix),
        short.unit,
    )
    np.testing.assert_allclose(
        sp.enhance(turned).voxels.transpose(2, 0, 1), sp.enhance(short).voxels, atol=2e-3
    )


@pytest.mark.parametrize(
    ("scan", "message"),
    [
        ({"tracer": "PSMA-11"}, "PSMA"),
        ({"attenuation_corrected": False}, "attenuation"),
        ({"made_by": "x"}, "already"),
    ],
)
def test_both_networks_refuse_what_they_do_not_know(case, scan, message):
    for network in (sp.enhance, sp.predict_ki):
        with pytest.raises(sp.InputError, match=message):
            network(replace(case.static(), scan=sp.Scan(**scan)))


def test_an_early_scan_is_refused_with_what_would_work(case):
    static = case.static()
    with pytest.raises(sp.InputError, match="30-90 min"):
        sp.predict_ki(
            replace(static, timing=replace(static.timing, start_s=static.timing.start_s - 3300))
        )


def test_predicted_ki_is_right_and_its_interval_covers(case):
    predicted, truth = sp.predict_ki(case.dynamic()[1].select([9, 10, 11])), case.true_ki().voxels
    tumour, body = case.lesions().items[0], ndimage.binary_erosion(case.patient.labels > 0)
    assert tumour.values(predicted.ki.voxels).mean() == pytest.approx(
        tumour.values(truth).mean(), rel=0.2
    )
    # One patient's errors go together, so coverage strays far from its mean of 95%.
    assert (
        0.8
        < np.mean((np.abs(predicted.ki.voxels - truth) <= predicted.uncertainty.voxels)[body])
        < 0.999
    )


def test_a_lesion_s_bias_costs_more_than_noise_of_the_same_size():
    recipe = preset("ki", "compact")
    network = build_network(manifest_for(recipe, []), torch.device("cpu"))
    objective = RelativeError(network, recipe.inputs)
    # With blank inputs the prediction is 0, so the target is the error.
    batch = torch.zeros(1, network[0].in_channels + 3, 16, 16)
    output = torch.zeros(1, recipe.architecture["outputs"], 16, 16)

    def loss(region, error):
        batch[0, -3, :4, :4], batch[0, -2, :4, :4] = region, error
        return objective.loss(output, batch).item()

    noise = 0.1 * torch.tensor([1.0, -1, 1, -1])
    assert loss(len(Tissue), 0.1) > 0.1
    assert loss(len(Tissue), noise) == pytest.approx(0, abs=1e-6)
    # A measured example has no regions.
    assert loss(Tissue.AIR, 0.1) == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_parts_of_a_heart_add_up_to_the_even_heart(seed):
    parts = draw_patient(np.random.default_rng(seed), (5, 5, 5), 0, (390, 570), resolution_mm=0)
    even, heart = parts.with_even_heart(), np.isin(parts.labels, list(HEART))
    assert even.true_ki()[heart].mean() == pytest.approx(parts.true_ki()[heart].mean(), rel=0.3)
    assert parts.true_ki()[parts.labels == Tissue.LEFT_VENTRICLE] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_every_patient_is_held_out_once(seed):
    patients = [f"p{n}" for n in range(19)]
    folds = assign_folds(patients, 9, seed)
    assert sorted(name for fold in folds for name in fold) == sorted(patients)
    assert {len(fold) for fold in folds} == {2, 3}


def test_soap_solves_a_collinear_regression_that_adam_cannot():
    torch.manual_seed(0)
    inputs = torch.randn(200, 1) + 0.01 * torch.randn(200, 6)
    true = torch.randn(6, 3)

    def distance(kind):
        weights = torch.zeros(6, 3, requires_grad=True)
        optimiser = kind([weights], betas=(0.9, 0.99), weight_decay=0)
        for step in range(300):
            optimiser.param_groups[0]["lr"] = 0.05 * (1 - step / 300)
            optimiser.zero_grad()
            (inputs @ (weights - true)).square().mean().backward()
            optimiser.step()
        return (weights - true).norm() / true.norm()

    assert distance(Soap) < 0.01 < 0.3 < distance(torch.optim.Adam)


def test_training_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("shortpet.learning.loop._CHECKPOINT_EVERY_S", 0)
    recipe = preset("ki", "compact").with_patch(24)
    recipe, seen = replace(recipe, schedule=replace(recipe.schedule, steps=6, batch=2)), []

    def stop_once(fraction, message):
        seen.append(round(6 * fraction))
        if len(seen) == 3:
            raise Cancelled

    with pytest.raises(Cancelled):
        train(recipe, {}, Run("cpu"), tmp_path, progress=stop_once)
    train(recipe, {}, Run("cpu"), tmp_path, progress=stop_once)
    assert seen == [1, 2, 3, 4, 5, 6]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a graphics card")
def test_the_graphics_card_agrees_with_the_processor(scans):
    on_card, on_processor = (
        sp.enhance(scans[0], device=device).voxels for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_card, on_processor, atol=0.02, rtol=0.01)
