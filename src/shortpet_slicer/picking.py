"""Asking for one click in a view."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from shortpet_slicer.space import Node


class Picker:
    def __init__(self, scene: Any) -> None:
        self._scene = scene
        self._marker: Node = None

    def pick(self, then: Callable[[list[float]], None]) -> None:
        """`then` gets the next clicked point, in world coordinates."""
        self.stop()
        marker = self._marker = self._scene.AddNewNodeByClass(
            "vtkMRMLMarkupsFiducialNode", "ShortPET click"
        )
        marker.SetSaveWithScene(False)
        marker.CreateDefaultDisplayNodes()

        def placed() -> None:
            if self._marker is marker and marker.GetNumberOfDefinedControlPoints():
                point = list(marker.GetNthControlPointPositionWorld(0))
                self.stop()
                then(point)

        # The view is still using the marker when it sends this, so it is removed afterwards.
        marker.AddObserver(
            slicer.vtkMRMLMarkupsNode.PointPositionDefinedEvent,
            lambda *_: qt.QTimer.singleShot(0, placed),
        )
        selection = self._scene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
        selection.SetReferenceActivePlaceNodeClassName(marker.GetClassName())
        selection.SetActivePlaceNodeID(marker.GetID())
        self._interaction().SwitchToSinglePlaceMode()

    def _interaction(self) -> Node:
        return self._scene.GetNodeByID("vtkMRMLInteractionNodeSingleton")

    def stop(self) -> None:
        marker, self._marker = self._marker, None
        if marker and marker.GetScene():
            self._interaction().SwitchToViewTransformMode()
            self._scene.RemoveNode(marker)
