"""Between VTK's grids and transforms and ours."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry

Node = Any
"""Slicer's classes carry no type information."""


def to_array(matrix: Any) -> Array:
    return np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def to_matrix(values: Array) -> Any:
    matrix = vtk.vtkMatrix4x4()
    matrix.DeepCopy(values.ravel().tolist())
    return matrix


def to_world(node: Node) -> Array:
    """The node's parent transforms as one matrix."""
    if (parent := node.GetParentTransformNode()) is None:
        return np.eye(4)
    if not parent.IsTransformToWorldLinear():
        raise InputError(
            f"{node.GetName()} is under a non-linear transform. Harden or remove it first."
        )
    matrix = vtk.vtkMatrix4x4()
    slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(parent, None, matrix)
    return to_array(matrix)


def moved(geometry: Geometry, matrix: Array) -> Geometry:
    return Geometry(geometry.shape, matrix @ geometry.ijk_to_ras)


def view_of(image: Any, ijk_to_ras: Any) -> tuple[Array, Geometry]:
    """A vtkImageData's voxels, not copied, and their grid. Its extent need not start at 0."""
    shape, matrix = image.GetDimensions()[::-1], to_array(ijk_to_ras)
    matrix[:, 3] = matrix @ [*image.GetExtent()[::2], 1]
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(shape), Geometry(shape, matrix)


def voxels_of(node: Node) -> tuple[Array, Geometry]:
    """Of a volume node, before its parent transforms."""
    image = node.GetImageData()
    if image is None or not image.GetNumberOfPoints() or image.GetNumberOfScalarComponents() != 1:
        raise InputError(f"{node.GetName()} holds no image of one number a voxel.")
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return view_of(image, matrix)


def fill(image: Any, voxels: Array, corner: tuple[int, ...] = (0, 0, 0)) -> Any:
    """Copy `voxels` into a vtkImageData whose extent starts at the `[k, j, i]` of `corner`."""
    image.SetExtent(
        [
            limit
            for low, size in zip(corner[::-1], voxels.shape[::-1], strict=True)
            for limit in (low, low + size - 1)
        ]
    )
    image.GetPointData().SetScalars(numpy_to_vtk(np.ascontiguousarray(voxels).ravel(), deep=True))
    return image


def set_voxels(node: Node, voxels: Array, geometry: Geometry) -> None:
    node.SetIJKToRASMatrix(to_matrix(geometry.ijk_to_ras))
    node.SetAndObserveImageData(fill(vtk.vtkImageData(), voxels))


def add_node(scene: Any, kind: str, name: str) -> Node:
    return scene.AddNewNodeByClass(f"vtkMRML{kind}Node", scene.GenerateUniqueName(name))


def nodes_of(scene: Any, kind: str) -> list[Node]:
    name = f"vtkMRML{kind}Node"
    return [
        scene.GetNthNodeByClass(index, name) for index in range(scene.GetNumberOfNodesByClass(name))
    ]
