"""Enhancement, from nodes to nodes."""

from dataclasses import replace
from typing import Any

from shortpet.core.volume import Volume
from shortpet.imaging.resample import resample
from shortpet.imaging.suv import to_suv
from shortpet.io.images import read_volume
from shortpet_slicer import display
from shortpet_slicer.logic import ShortPETLogic, inputs_of, link_inputs
from shortpet_slicer.provenance import own_sidecar
from shortpet_slicer.space import Node, add_node, set_voxels
from shortpet_slicer.task import Task
from shortpet_slicer.volumes import add_image, ct_of, volume_of

_DIFFERENCE_SUV = 2.0


class PETExtremeEnhanceLogic(ShortPETLogic):
    def loadSampleData(
        self, voxelMm: float = 4.0, depthsMm: tuple[float, float] = (0, 1000)
    ) -> tuple[Node, Node]:
        """A simulated 30-second PET, and its CT."""
        from shortpet.simulate.cases import sample_case

        case = sample_case(voxelMm, depthsMm)
        return add_image(self.scene, case.static(noise=0.55), "Sample short PET"), add_image(
            self.scene, case.ct, "Sample CT"
        )

    def startEnhance(self, petNode: Node, ctNode: Node = None, **options: Any) -> Task:
        pet, name = volume_of(petNode), petNode.GetName()
        task = Task(needs_torch=True)
        output = task.folder / "enhanced.nii"
        inputs = {
            "pet": task.export(petNode, pet),
            "ct": ctNode and task.export(ctNode, ct_of(ctNode)),
        }

        def load() -> Node:
            node = add_image(
                self.scene, replace(read_volume(output), geometry=pet.geometry), f"{name} enhanced"
            )
            link_inputs(node, pet=petNode, ct=ctNode)
            return node

        return task.start("enhance", {**options, **inputs, "output": output}, load)

    def enhance(self, petNode: Node, ctNode: Node = None, **options: Any) -> Node:
        """The enhanced volume, in SUV. Options: `model`, `device`."""
        return self.startEnhance(petNode, ctNode, **options).wait()

    def showComparison(self, enhancedNode: Node) -> list[Node]:
        """Before, after and their difference, in linked views and one window. Returns the three."""
        before, enhanced = inputs_of(enhancedNode, "pet")[0], volume_of(enhancedNode)
        suv: Volume = to_suv(volume_of(before))
        if own_sidecar(before).get("Units") != suv.unit.value or not suv.geometry.matches(
            enhanced.geometry
        ):
            before = enhancedNode.GetNodeReference("before") or add_image(
                self.scene, suv, f"{before.GetName()} SUV"
            )
        if not (difference := enhancedNode.GetNodeReference("difference")):
            difference = add_node(
                self.scene, "ScalarVolume", f"{enhancedNode.GetName()} minus input"
            )
            set_voxels(
                difference,
                enhanced.voxels - resample(suv.voxels, suv.geometry, enhanced.geometry, 0),
                enhanced.geometry,
            )
            display.style_difference(difference, _DIFFERENCE_SUV)
        for role, node in (("before", before), ("difference", difference)):
            enhancedNode.SetNodeReferenceID(role, node.GetID())
        for node in (before, enhancedNode):
            display.style(node, enhanced)
        display.show_side_by_side([before, enhancedNode, difference])
        return [before, enhancedNode, difference]
