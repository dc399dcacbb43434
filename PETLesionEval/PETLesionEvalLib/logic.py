"""Segmenting, measuring, comparing and PERCIST, from nodes to nodes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shortpet.core.errors import InputError, collecting_warnings
from shortpet.core.segments import TAGS, Segment, Segments
from shortpet.core.table import Cell, Table
from shortpet.core.volume import Volume
from shortpet.evaluation import measures, segmenting
from shortpet.evaluation.categories import is_candidate
from shortpet.evaluation.references import Organ, require_reference
from shortpet.imaging.body import require_body
from shortpet.imaging.suv import for_measuring
from shortpet_slicer import display
from shortpet_slicer.logic import ShortPETLogic, inputs_of, link_inputs
from shortpet_slicer.segmentations import add_segmentation, add_segments, segment_ids, segments_of
from shortpet_slicer.space import Node, add_node
from shortpet_slicer.tables import fill_table, table_of
from shortpet_slicer.task import Task
from shortpet_slicer.volumes import add_image, volume_of

_TYPE, _BACKGROUND = "ShortPET.SuvType", "ShortPET.Background"
STALE = " (out of date)"


def _names(node: Node) -> list[str]:
    return (
        [node.GetSegmentation().GetSegment(id_).GetName() for id_ in segment_ids(node)]
        if node
        else []
    )


def _next_name(node: Node, stem: str) -> str:
    return next(
        name for n in range(1, len(_names(node)) + 2) if (name := f"{stem} {n}") not in _names(node)
    )


def _same(first: Cell, second: Cell) -> bool:
    """To the digits that a saved table keeps."""
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=2e-5)
    return first == second


class PETLesionEvalLogic(ShortPETLogic):
    """Points are world coordinates.

    Where no segmentation is given, a new one is made and returned.
    """

    def loadSampleData(self, voxelMm: float = 4.0) -> dict[str, Node]:
        """A simulated "pet" with its "lesions", and a "followup" in which they have faded."""
        from shortpet.simulate.cases import sample_case

        case = sample_case(voxelMm)
        return {
            "pet": add_image(self.scene, case.static(), "Sample baseline"),
            "followup": add_image(self.scene, case.treated().static(), "Sample follow-up"),
            "lesions": add_segmentation(self.scene, "Sample lesions", case.lesions()),
        }

    def _add(
        self, petNode: Node, segmentationNode: Node, pet: Volume, found: list[Segment]
    ) -> Node:
        node = segmentationNode or add_segmentation(self.scene, f"{petNode.GetName()} segments")
        add_segments(node, Segments(pet.geometry, found))
        return node

    def segmentAt(
        self,
        petNode: Node,
        point: ArrayLike,
        segmentationNode: Node = None,
        percent: float = 41,
        threshold: float | None = None,
        type: Any = None,
    ) -> Node:
        """Add the lesion at a point: above `percent` of its maximum, or a fixed `threshold`."""
        pet = for_measuring(volume_of(petNode), type)
        lesion = segmenting.segment_at(
            pet, point, percent, threshold, _next_name(segmentationNode, "Lesion")
        )
        return self._add(petNode, segmentationNode, pet, [lesion])

    def placeReference(
        self,
        petNode: Node,
        segmentationNode: Node = None,
        point: ArrayLike | None = None,
        organ: Organ = "liver",
    ) -> Node:
        """Add PERCIST's liver sphere or aortic cylinder, at a point or found; it replaces an
        earlier one.
        """
        pet = for_measuring(volume_of(petNode))
        region = require_reference(pet, None, organ, point).segment
        if region.name in _names(segmentationNode):
            segmentation = segmentationNode.GetSegmentation()
            segmentation.RemoveSegment(segmentation.GetSegmentIdBySegmentName(region.name))
        return self._add(petNode, segmentationNode, pet, [region])

    def segment(self, petNode: Node, segmentationNode: Node = None, organ: Organ = "liver") -> Node:
        """Add a candidate for each focus above the PERCIST threshold that no segment covers yet."""
        pet = for_measuring(volume_of(petNode))
        drawn = (
            segments_of(segmentationNode, pet.geometry)
            if segmentationNode
            else Segments(pet.geometry, [])
        )
        reference = require_reference(pet, drawn, organ)
        taken = [s for s in drawn if s.name != "Body"]
        found = [
            c
            for c in segmenting.candidates(pet, reference.threshold)
            if not any(c.overlap(s) for s in taken)
        ]
        return self._add(
            petNode,
            segmentationNode,
            pet,
            [*found, *([] if reference.segment in drawn.items else [reference.segment])],
        )

    def candidateIds(self, segmentationNode: Node) -> list[str]:
        """Of those that are neither accepted nor removed yet."""
        named = zip(segment_ids(segmentationNode), _names(segmentationNode), strict=True)
        return [id_ for id_, name in named if is_candidate(Segment.empty(name))]

    def acceptCandidate(self, segmentationNode: Node, segmentId: str) -> None:
        segmentationNode.GetSegmentation().GetSegment(segmentId).SetName(
            _next_name(segmentationNode, "Lesion")
        )

    def annotate(self, segmentationNode: Node, segmentId: str, **tags: str) -> None:
        """Set a segment's `category` or `visibility`."""
        for field, value in tags.items():
            segmentationNode.GetSegmentation().GetSegment(segmentId).SetTag(TAGS[field], value)

    def bodyMask(self, volumeNode: Node) -> Node:
        volume = volume_of(volumeNode)
        return self._add(
            volumeNode, None, volume, [Segment.from_mask("Body", require_body(volume))]
        )

    def _measured(self, tableNode: Node) -> tuple[Table, Table]:
        pet, segmentation, organs = (
            next(iter(inputs_of(tableNode, role)), None) for role in ("pet", "segments", "organs")
        )
        if not (pet and segmentation):
            raise InputError("The measured image or its segments are no longer in the scene.")
        volume, background = (
            for_measuring(volume_of(pet), tableNode.GetAttribute(_TYPE)),
            tableNode.GetAttribute(_BACKGROUND),
        )
        segments = segments_of(segmentation, volume.geometry)
        rows = measures.measure(
            volume, segments, background, organs and segments_of(organs, volume.geometry)
        )
        return rows, measures.tumour_burden(volume, segments, background)

    def measure(
        self,
        petNode: Node,
        segmentationNode: Node,
        type: Any = None,
        background: str | None = None,
        organsNode: Node = None,
        tableNode: Node = None,
    ) -> Node:
        """A table with a row for each segment, in their order. It refers to its "totals"."""
        node = tableNode or add_node(self.scene, "Table", f"{petNode.GetName()} measures")
        link_inputs(node, pet=petNode, segments=segmentationNode, organs=organsNode)
        node.SetAttribute(_TYPE, type)
        node.SetAttribute(_BACKGROUND, background)
        try:
            rows, totals = self._measured(node)
        except InputError:
            self.scene.RemoveNode(node)
            raise
        node.SetName(node.GetName().removesuffix(STALE))
        burden = node.GetNodeReference("totals") or add_node(
            self.scene, "Table", f"{petNode.GetName()} totals"
        )
        node.SetNodeReferenceID("totals", fill_table(burden, totals).GetID())
        node.SetNodeReferenceID("measures", node.GetID())
        return fill_table(node, rows)

    def isStale(self, tableNode: Node) -> bool:
        """Whether measuring again would give other numbers.

        If so, the table's name says it from now on.
        """
        if not tableNode.GetName().endswith(STALE):
            try:
                with collecting_warnings():
                    now, then = self._measured(tableNode)[0], table_of(tableNode)
                pairs = (
                    pair
                    for column in now.columns
                    for pair in zip(now[column.name], then[column.name], strict=True)
                )
                current = all(_same(*pair) for pair in pairs)
            except (ValueError, KeyError):
                current = False
            if not current:
                tableNode.SetName(tableNode.GetName() + STALE)
        return bool(tableNode.GetName().endswith(STALE))

    def jumpToSegment(
        self, petNode: Node, segmentationNode: Node, segmentId: str
    ) -> list[float] | None:
        """Centre the views on the segment's hottest voxel, and return that point."""
        pet = volume_of(petNode)
        segment = segments_of(segmentationNode, pet.geometry).items[
            segment_ids(segmentationNode).index(segmentId)
        ]
        if not segment.voxel_count:
            return None
        hottest = np.argwhere(segment.mask)[np.nan_to_num(segment.values(pet.voxels)).argmax()]
        point: list[float] = pet.geometry.to_ras(
            hottest + [part.start for part in segment.box]
        ).tolist()
        display.jump(self.scene, point)
        return point

    def startCompare(
        self,
        referenceNode: Node,
        testNode: Node,
        referenceSegments: Node = None,
        testSegments: Node = None,
        organsNode: Node = None,
        **options: Any,
    ) -> Task:
        task, reference, name = Task(), volume_of(referenceNode), testNode.GetName()
        marks = {
            "reference_segments": referenceSegments,
            "test_segments": testSegments,
            "organs": organsNode,
        }
        inputs = {
            role: task.export_segments(node, reference.geometry) for role, node in marks.items()
        }
        inputs |= {
            "reference": task.export(referenceNode, reference),
            "test": task.export(testNode, volume_of(testNode)),
        }
        return task.start("compare", {**inputs, **options}, lambda: self.attachTables(task, name))

    def compare(
        self,
        referenceNode: Node,
        testNode: Node,
        referenceSegments: Node = None,
        testSegments: Node = None,
        organsNode: Node = None,
        **options: Any,
    ) -> Node:
        """The table of image metrics.

        It refers to "lesions", "detection", "regions" and the "report".
        """
        return self.startCompare(
            referenceNode, testNode, referenceSegments, testSegments, organsNode, **options
        ).wait()

    def startPercist(
        self,
        baselineNode: Node,
        followupNode: Node,
        baselineSegments: Node,
        followupSegments: Node,
        **options: Any,
    ) -> Task:
        task, inputs, name = Task(), dict[str, Any](), followupNode.GetName()
        for visit, node, marks in (
            ("baseline", baselineNode, baselineSegments),
            ("followup", followupNode, followupSegments),
        ):
            pet = volume_of(node)
            if any(s.truncated and not s.voxel_count for s in segments_of(marks, pet.geometry)):
                raise InputError(
                    f"A segment of {marks.GetName()} lies outside {node.GetName()}. Give the "
                    "segments of that visit."
                )
            inputs |= {
                visit: task.export(node, pet),
                f"{visit}_segments": task.export_segments(marks, pet.geometry),
            }
        return task.start("percist", {**inputs, **options}, lambda: self.attachTables(task, name))

    def percist(
        self,
        baselineNode: Node,
        followupNode: Node,
        baselineSegments: Node,
        followupSegments: Node,
        **options: Any,
    ) -> Node:
        """The table of the response. It refers to "comparability" and the "report"."""
        return self.startPercist(
            baselineNode, followupNode, baselineSegments, followupSegments, **options
        ).wait()
