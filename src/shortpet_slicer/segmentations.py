"""Between segmentation nodes and the library's segments."""

from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk

from shortpet.core.errors import InputError
from shortpet.core.geometry import Geometry
from shortpet.core.segments import TAGS, Segment, Segments, colour_of
from shortpet.imaging.resample import segments_on
from shortpet_slicer.space import (
    Node,
    add_node,
    fill,
    moved,
    to_matrix,
    to_world,
    view_of,
    voxels_of,
)

_LABELMAP = "Binary labelmap"


def segment_ids(node: Node) -> list[str]:
    segmentation = node.GetSegmentation()
    return [
        segmentation.GetNthSegmentID(index) for index in range(segmentation.GetNumberOfSegments())
    ]


def _tag(segment: Any, name: str) -> str | None:
    value = vtk.reference("")
    return (str(value) or None) if segment.GetTag(name, value) else None


def _layer(image: Any, node: Node, grid: Geometry) -> dict[str, Segment]:
    """A label map's segments on `grid`, by label value."""
    if image is None or image.IsEmpty() or not image.GetPointData().GetScalars():
        return {}
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    labels, own = view_of(image, matrix)
    return {
        s.name: s
        for s in segments_on(Segments.from_labels(labels, moved(own, to_world(node))), grid)
    }


def segments_of(node: Node, grid: Geometry) -> Segments:
    """Of a segmentation or label map node, in its order, on `grid` in world space."""
    if node.IsA("vtkMRMLScalarVolumeNode"):
        labels, own = voxels_of(node)
        return segments_on(Segments.from_labels(labels, moved(own, to_world(node))), grid)
    segmentation, layers, items = node.GetSegmentation(), dict[Any, dict[str, Segment]](), []
    if segmentation.GetNumberOfSegments() and not segmentation.CreateRepresentation(_LABELMAP):
        raise InputError(
            f"{node.GetName()} cannot be turned into a label map. Convert it in Segmentations."
        )
    for segment in map(segmentation.GetSegment, segment_ids(node)):
        if (image := segment.GetRepresentation(_LABELMAP)) not in layers:
            layers[image] = _layer(image, node, grid)
        found = layers[image].get(str(segment.GetLabelValue())) or Segment.empty("")
        category, visibility = (_tag(segment, tag) for tag in TAGS.values())
        items.append(
            replace(found, name=segment.GetName(), category=category, visibility=visibility)
        )
    return Segments(grid, items)


def add_segments(node: Node, segments: Segments) -> list[str]:
    """Append them, and return their IDs."""
    segmentation, ids = node.GetSegmentation(), []
    grid = moved(segments.geometry, np.linalg.inv(to_world(node)))
    converter, matrix = slicer.vtkSegmentationConverter, to_matrix(grid.ijk_to_ras)
    parameter = converter.GetReferenceImageGeometryParameterName()
    if not segmentation.GetConversionParameter(parameter):
        extent = [limit for size in grid.shape[::-1] for limit in (0, size - 1)]
        segmentation.SetConversionParameter(
            parameter, converter.SerializeImageGeometry(matrix, extent)
        )
    if segmentation.GetSourceRepresentationName() != _LABELMAP:
        raise InputError(
            f"{node.GetName()} is not stored as label maps. Choose or create another segmentation."
        )
    was_modifying = node.StartModify()
    for item in segments:
        image, segment = slicer.vtkOrientedImageData(), slicer.vtkSegment()
        image.SetImageToWorldMatrix(matrix)
        if item.voxel_count:
            fill(image, item.mask.astype(np.uint8), tuple(part.start for part in item.box))
        segment.SetName(item.name)
        segment.SetColor(*colour_of(segmentation.GetNumberOfSegments()))
        segment.AddRepresentation(_LABELMAP, image)
        for field, tag in TAGS.items():
            if value := getattr(item, field):
                segment.SetTag(tag, value)
        segmentation.AddSegment(segment)
        ids.append(segmentation.GetSegmentIdBySegment(segment))
    node.EndModify(was_modifying)
    return ids


def add_segmentation(scene: Any, name: str, segments: Segments | None = None) -> Node:
    node = add_node(scene, "Segmentation", name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(0.1)
    if segments is not None:
        add_segments(node, segments)
    return node
