"""From a manifest to a network, and between networks and stored weights."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.io.bundle import Manifest, ModelBundle
from shortpet.learning.enhance.generator import Generator
from shortpet.learning.ki.network import HighResNet, NormalisedHighResNet
from shortpet.learning.ki.passes import takes_passes
from shortpet.learning.slices import channel_layout


def build_network(
    manifest: Manifest, device: torch.device, weights: Mapping[str, Array] | None = None
) -> nn.Module:
    ki_network = NormalisedHighResNet if takes_passes(manifest.inputs) else HighResNet
    kind = Generator if manifest.task == "enhance" else ki_network
    try:
        network: nn.Module = kind(len(channel_layout(manifest.inputs)[0]), **manifest.architecture)
        if weights is not None:
            network.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The weights of {manifest.name} do not fit its manifest. Copy the bundle again."
        ) from error
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def load_folds(bundle: ModelBundle, device: torch.device) -> list[nn.Module]:
    return [build_network(bundle.manifest, device, weights).eval() for weights in bundle.folds]


def stored_weights(network: nn.Module) -> dict[str, Array]:
    """Filters in half precision, which halves a bundle; everything small as it is."""
    weights = {
        name: value.cpu().contiguous().numpy() for name, value in network.state_dict().items()
    }
    return {name: w.astype(np.float16) if w.size > 4096 else w for name, w in weights.items()}


def without_ct(weights: Mapping[str, Array]) -> dict[str, Array]:
    """A grouped generator's weights for PET alone: it then computes what it did for a CT of air."""
    converted = dict(weights)
    for name in ("coarse_stem.0.weight", "fine_stem.0.weight"):
        converted[name] = weights[name].copy()
        converted[name][len(weights[name]) // 2 :] = 0
    return converted
