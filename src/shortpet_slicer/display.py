"""Colours, windows and views.

All of it goes through scene nodes, so it is harmless without views.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike

from shortpet.core.units import Unit
from shortpet.core.volume import Volume
from shortpet.imaging.body import display_maximum
from shortpet_slicer.space import Node, nodes_of

_GREY, _INVERTED = "vtkMRMLColorTableNodeGrey", "vtkMRMLColorTableNodeInvertedGrey"
_HEAT, _DIVERGING = (
    "vtkMRMLPETProceduralColorNodePET-Heat",
    "vtkMRMLColorTableNodeFileDivergingBlueRed.txt",
)
_VIEWS = ("Red", "Yellow", "Green")


def _window(node: Node, colours: str, low: float, high: float) -> None:
    node.CreateDefaultDisplayNodes()
    shown = node.GetDisplayNode()
    shown.SetAndObserveColorNodeID(colours if node.GetScene().GetNodeByID(colours) else _GREY)
    shown.SetAutoWindowLevel(False)
    shown.SetWindowLevelMinMax(low, high)


def style(node: Node, volume: Volume) -> None:
    if volume.unit is Unit.HU:
        _window(node, _GREY, -160, 240)
    else:
        _window(node, _INVERTED if volume.unit.is_activity else _HEAT, 0, display_maximum(volume))


def style_difference(node: Node, reach: float) -> None:
    _window(node, _DIVERGING, -reach, reach)


def _composite(scene: Any, view: str) -> Node:
    return scene.GetSingletonNode(view, "vtkMRMLSliceCompositeNode")


def _frame(view: Node, volume: Node) -> None:
    bounds = [0.0] * 6
    volume.GetRASBounds(bounds)
    low, high = np.reshape(bounds, (3, 2)).T
    width, height, depth = view.GetFieldOfView()
    needed = [
        np.abs([view.GetSliceToRAS().GetElement(row, axis) for row in range(3)]) @ (high - low)
        for axis in (0, 1)
    ]
    zoom = max(needed[0] / width, needed[1] / height)
    view.SetFieldOfView(width * zoom, height * zoom, depth)
    view.JumpSliceByCentering(*((low + high) / 2))


def _place(scene: Any, name: str, volume: Node, orientation: str, linked: bool) -> None:
    view, composite = scene.GetSingletonNode(name, "vtkMRMLSliceNode"), _composite(scene, name)
    if view and composite:
        composite.SetBackgroundVolumeID(volume.GetID())
        composite.SetForegroundVolumeID(None)
        composite.SetLinkedControl(linked)
        composite.SetHotLinkedControl(linked)
        view.SetOrientation(orientation)
        _frame(view, volume)


def _arrange(scene: Any, arrangement: int) -> None:
    if layout := scene.GetFirstNodeByClass("vtkMRMLLayoutNode"):
        layout.SetViewArrangement(arrangement)


def show(volume: Node) -> None:
    scene = volume.GetScene()
    _arrange(scene, slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    for name, orientation in zip(_VIEWS, ("Axial", "Sagittal", "Coronal"), strict=True):
        _place(scene, name, volume, orientation, linked=False)


def show_side_by_side(volumes: Sequence[Node]) -> None:
    """Two in coronal views; three in a coronal and an axial row. Each row moves as one."""
    scene, layouts = volumes[0].GetScene(), slicer.vtkMRMLLayoutNode
    _arrange(
        scene,
        layouts.SlicerLayoutSideBySideView
        if len(volumes) < 3
        else layouts.SlicerLayoutThreeOverThreeView,
    )
    for name, volume in zip(_VIEWS, volumes, strict=False):
        _place(scene, name, volume, "Coronal", linked=True)
        _place(scene, f"{name}+", volume, "Axial", linked=True)


def show_chart(chart: Node) -> None:
    _arrange(chart.GetScene(), slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpPlotView)
    for view in nodes_of(chart.GetScene(), "PlotView"):
        view.SetPlotChartNodeID(chart.GetID())


def jump(scene: Any, point: ArrayLike) -> None:
    for view in nodes_of(scene, "Slice"):
        view.JumpSliceByCentering(*np.asarray(point, dtype=float))
