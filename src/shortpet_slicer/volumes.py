"""Between volume and sequence nodes and the library's images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import slicer

from shortpet.core.errors import InputError
from shortpet.core.options import ScanOptions
from shortpet.core.units import Unit
from shortpet.core.volume import DynamicSeries, Image, Volume
from shortpet.imaging.suv import decay_correction
from shortpet.io import bids
from shortpet.io.stored import StoredPet, calibrate
from shortpet_slicer import display
from shortpet_slicer.provenance import frame_nodes, is_sequence, remember, stored_of
from shortpet_slicer.space import Node, add_node, moved, nodes_of, set_voxels, to_world, voxels_of


def shown_node(node: Node) -> Node:
    """A sequence's proxy, which carries its transform and display; any other node itself."""
    if is_sequence(node):
        proxies = (
            browser.GetProxyNode(node) for browser in nodes_of(node.GetScene(), "SequenceBrowser")
        )
        return next(filter(None, proxies), None) or frame_nodes(node)[0]
    return node


def image_of(node: Node) -> Image:
    """In world space, with its unit, timing and dose."""
    image = calibrate([stored_of(node)], ScanOptions())[0]
    return replace(image, geometry=moved(image.geometry, to_world(shown_node(node))))


def volume_of(node: Node) -> Volume:
    if not isinstance(image := image_of(node), Volume):
        raise InputError(f"{node.GetName()} has several frames. This needs a single 3D image.")
    return image


def ct_of(node: Node) -> Volume:
    voxels, grid = voxels_of(node)
    return Volume(voxels, moved(grid, to_world(node)), Unit.HU)


def _as_kept(image: Image, source: StoredPet | None) -> tuple[Image, dict[str, Any]]:
    """Bq/mL that we referred to the injection are kept as at the scan's start, so that the
    injection time can still be corrected.
    """
    sidecar, scan = bids.describe(image), image.scan
    as_given = source is None or (
        isinstance(source.decay_reference, str) and source.decay_reference == "injection"
    )
    if (
        as_given
        or image.unit is not Unit.BQ_ML
        or scan.decay_problem
        or not (image.timing and scan.half_life_s)
    ):
        return image, sidecar
    start_s = float(image.timing.start_s.min())
    kept = image.scaled(float(1 / decay_correction(start_s, scan.half_life_s)), image.unit)
    return kept, {**sidecar, "ImageDecayCorrectionTime": start_s}


def _fill_volume(node: Node, volume: Volume, sidecar: bids.Sidecar) -> Node:
    remember(node, sidecar, volume.geometry)
    set_voxels(node, volume.voxels, volume.geometry)
    units = slicer.vtkCodedEntry()
    units.SetValueSchemeMeaning(volume.unit.value, "99ShortPET", volume.unit.value)
    node.SetVoxelValueUnits(units)
    return node


def store(node: Node, image: Image, source: StoredPet | None = None) -> None:
    """Replace the node's voxels and all that is known of them."""
    image, sidecar = _as_kept(image, source)
    if isinstance(image, Volume) and not is_sequence(node):
        _fill_volume(node, image, sidecar)
        return
    series = DynamicSeries.of(image)
    # The frames may be views of those that they replace.
    frames = [series.frame(index) for index in range(len(series))]
    decay = {key: value for key, value in sidecar.items() if key == "ImageDecayCorrectionTime"}
    was_modifying = node.StartModify()
    remember(node, sidecar, image.geometry)
    node.RemoveAllDataNodes()
    node.SetIndexName("time")
    node.SetIndexUnit("s")
    for middle_s in series.timing.middle_s.mean(axis=1):
        frame = frames.pop(0)
        added = node.SetDataNodeAtValue(slicer.vtkMRMLScalarVolumeNode(), f"{middle_s:.2f}")
        _fill_volume(added, frame, {**bids.describe(frame), **decay})
    node.EndModify(was_modifying)


def add_image(scene: Any, image: Image, name: str, source: StoredPet | None = None) -> Node:
    """A volume node; or a sequence node, with a browser that shows its last frame."""
    node = add_node(scene, "ScalarVolume" if isinstance(image, Volume) else "Sequence", name)
    store(node, image, source)
    if isinstance(image, Volume):
        display.style(node, image)
        return node
    proxy, browser = (
        add_node(scene, "ScalarVolume", f"{name} frame"),
        add_node(scene, "SequenceBrowser", f"{name} browser"),
    )
    proxy.CopyContent(frame_nodes(node)[-1])
    browser.AddProxyNode(proxy, node, False)
    browser.SetSelectedItemNumber(len(image) - 1)
    display.style(proxy, volume_of(frame_nodes(node)[-1]))
    return node


def correct(nodes: Sequence[Node], options: ScanOptions) -> None:
    """Apply a user's corrections to the nodes of one study. Stored SUVs are recomputed."""
    parts = [stored_of(node) for node in nodes]
    if options.unit:
        parts = [replace(part, unit=options.unit) for part in parts]
    for node, part, image in zip(nodes, parts, calibrate(parts, options), strict=True):
        store(node, image, part)
