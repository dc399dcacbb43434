"""What a node's numbers mean: from our own attribute, or from its files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry
from shortpet.core.options import ScanOptions
from shortpet.io import bids
from shortpet.io.formats import format_of, read_array
from shortpet.io.images import read_stored
from shortpet.io.stored import StoredPet
from shortpet_slicer.space import Node, voxels_of

SIDECAR = "ShortPET.Sidecar"
"""A node attribute, since voxel units do not survive saving.

It holds a PET-BIDS sidecar and its grid.
"""


def is_sequence(node: Node) -> bool:
    return bool(node.IsA("vtkMRMLSequenceNode"))


def frame_nodes(node: Node) -> list[Node]:
    if not is_sequence(node):
        return [node]
    frames = [node.GetNthDataNode(index) for index in range(node.GetNumberOfDataNodes())]
    if not frames or not frames[0].IsA("vtkMRMLScalarVolumeNode"):
        raise InputError(f"{node.GetName()} is not a sequence of volumes.")
    return frames


def remember(node: Node, sidecar: bids.Sidecar, grid: Geometry) -> None:
    node.SetAttribute(
        SIDECAR, json.dumps({**sidecar, "Grid": [grid.shape, grid.ijk_to_ras.tolist()]})
    )


def own_sidecar(node: Node) -> dict[str, Any]:
    sidecar: dict[str, Any] = json.loads(node.GetAttribute(SIDECAR) or "{}")
    return sidecar


def stored_of(node: Node) -> StoredPet:
    """The node's frames, before its parent transforms, with all that is known of them."""
    frames, grids = zip(*map(voxels_of, frame_nodes(node)), strict=True)
    grid, name = grids[0], node.GetName()
    if not all(grid.matches(other) for other in grids):
        raise InputError(
            f"The frames of {name} have different grids. Load the study with ShortPET."
        )
    if sidecar := own_sidecar(node):
        return bids.stored_pet(
            name, frames, grid, _for_grid(sidecar, Geometry(*sidecar["Grid"]), grid)
        )
    units = frame_nodes(node)[0].GetVoxelValueUnits()
    label = units.GetCodeValue() if units else None
    if (files := _dicom_files(node)) and "SUV" not in (label or ""):
        return _from_dicom(name, files, frames, grid)
    path = _file_of(node)
    sidecar = dict(bids.read_sidecar(path)) if path and format_of(path) != "dicom" else {}
    if path and "SliceTimesStart" in sidecar:
        sidecar = _for_grid(sidecar, read_array(path)[1], grid)
    return bids.stored_pet(
        name, frames, grid, {**sidecar, "Units": sidecar.get("Units") or _unit_label(label)}
    )


def _unit_label(code: str | None) -> str | None:
    if not code or "SUV" not in code:
        return None
    from shortpet.io.dicom.pet import unit_of_code

    return unit_of_code(code)[0].value


def _for_grid(sidecar: dict[str, Any], described: Geometry, grid: Geometry) -> dict[str, Any]:
    """Slicer reverses the slices of a left-handed volume when it loads one; their times must
    follow.
    """
    if "SliceTimesStart" not in sidecar:
        return sidecar
    slices, along = (
        grid.shape[0],
        grid.steps[:, 0] @ described.steps[:, 0] / (grid.spacing[0] * described.spacing[0]),
    )
    if abs(along) < 0.9:
        raise InputError(
            "The image was turned since it was loaded, so its slice times are lost. Load it again."
        )
    if slices == described.shape[0]:
        order = np.arange(slices)[:: 1 if along > 0 else -1]
    else:
        found = described.to_index(grid.to_ras([(k, 0, 0) for k in range(slices)]))[:, 0]
        order = np.clip(found.round().astype(int), 0, described.shape[0] - 1)
    return {
        **sidecar,
        **{
            key: np.atleast_2d(sidecar[key])[:, order]
            for key in ("SliceTimesStart", "SliceDuration")
        },
    }


def _file_of(node: Node) -> Path | None:
    storage = node.GetStorageNode()
    return Path(storage.GetFileName()) if storage and storage.GetFileName() else None


def _dicom_files(node: Node) -> list[Path]:
    if listed := node.GetAttribute("MultiVolume.FrameFileList"):
        return [Path(name) for name in listed.split(",")]
    database = getattr(slicer, "dicomDatabase", None)
    uids = " ".join(
        each.GetAttribute("DICOM.instanceUIDs") or "" for each in frame_nodes(node)
    ).split()
    return [Path(name) for uid in uids if database and (name := database.fileForInstance(uid))]


def _from_dicom(
    name: str, files: Sequence[Path], frames: Sequence[Array], grid: Geometry
) -> StoredPet:
    """Read again, since Slicer's loader keeps neither timing nor unit."""
    stored = read_stored(files, ScanOptions(), "one series")[0]
    ours, theirs = (np.sort(each.corners(), axis=0) for each in (stored.geometry, grid))
    same_place = np.abs(ours - theirs).max() < 0.5 * grid.spacing.min() and len(frames) == len(
        stored.frames
    )
    totals = [
        sum(np.sum(frame[:], dtype=float) for frame in each) for each in (stored.frames, frames)
    ]
    if not same_place or abs(totals[1] - totals[0]) > 0.02 * abs(totals[0]):
        raise InputError(
            f"{name} differs from its DICOM files: it was moved, cropped or filtered. Load them "
            "with ShortPET."
        )
    return replace(stored, source=name)
