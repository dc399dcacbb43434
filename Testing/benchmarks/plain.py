"""What needs no other package: the networks in a plain loop over whole slices, and scikit-image."""

import numpy as np
import torch
from skimage.metrics import structural_similarity

import shortpet as sp
from shortpet.io.bundle import open_model
from shortpet.learning.enhance.generator import Generator
from shortpet.learning.ki.network import HighResNet
from shortpet.learning.networks import load_folds
from shortpet.learning.slices import channel_layout


def _loop(network, channels, side, path, timed_slices, folds=1):
    """Timed on a few slices, and scaled to all slices and folds."""
    images, slices = (
        torch.rand(timed_slices, 1, channels, side, side),
        sp.read_pet(path).geometry.shape[0],
    )
    network.eval()

    @torch.no_grad()
    def work():
        return [network(image) for image in images]

    return work, timed_slices / slices / folds


def _shipped(task, name):
    bundle = open_model(None, task, name)
    network = load_folds(bundle, torch.device("cpu"))[0].to(memory_format=torch.contiguous_format)
    return network, len(channel_layout(bundle.manifest.inputs)[0])


def paper_enhancer():
    return _loop(Generator(6, groups=2), 6, 224, "short.nii.gz", 4, folds=5)


def same_enhancer():
    return _loop(*_shipped("enhance", "enhance-petct"), 224, "short.nii.gz", 60)


def paper_ki():
    return _loop(HighResNet(3), 3, 168, "late.nii.gz", 20)


def same_ki():
    return _loop(*_shipped("ki", "ki"), 168, "late.nii.gz", 60)


def ssim():
    pair = [np.asarray(sp.read_volume(f"{name}.nii.gz").voxels) for name in ("pet", "short")]
    return lambda: structural_similarity(*pair, data_range=20)
