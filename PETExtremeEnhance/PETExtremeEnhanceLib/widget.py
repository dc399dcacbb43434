"""The enhancer's panel."""

from typing import Any

import qt
import vtk

from PETExtremeEnhanceLib.logic import PETExtremeEnhanceLogic
from PETExtremeEnhanceLib.parameters import GROUPS
from shortpet_slicer import display
from shortpet_slicer.logic import inputs_of
from shortpet_slicer.pet_panel import PetPanel, looks_like_ct
from shortpet_slicer.space import Node, nodes_of


class PETExtremeEnhanceWidget(PetPanel):
    groups = GROUPS
    logicClass = PETExtremeEnhanceLogic
    networkTask = "enhance"

    def preselect(self) -> None:
        super().preselect()
        # With several, the wrong patient's could be taken.
        cts = list(filter(looks_like_ct, nodes_of(self.logic.scene, "ScalarVolume")))
        if len(cts) == 1 and not (self.form["ct"] or self.form["result"]):
            self.form["ct"] = cts[0]

    def load(self, paths: list[str]) -> None:
        super().load(paths)
        self.form["ct"] = None

    def onSample(self) -> None:
        self.form["pet"], self.form["ct"] = self.logic.loadSampleData()
        display.show(self.form["pet"])

    def whyNotApply(self) -> str | None:
        same = self.form["pet"] and self.form["pet"] is self.form["ct"]
        return "The PET and the CT are the same volume." if same else self.needsPet()

    def onApply(self) -> str:
        task = self.logic.startEnhance(
            self.form["pet"], self.form["ct"], **self.form.options("model", "device")
        )
        return self.run(task, self._enhanced)

    def _enhanced(self, node: Node) -> None:
        self.form["result"] = node
        if not self.whyNotShow():
            self.onShow()

    def whyNotShow(self) -> str | None:
        result = self.form["result"]
        return None if result and inputs_of(result, "pet") else "Nothing has been enhanced yet."

    def onShow(self) -> None:
        self.removeObservers(self._shareWindow)
        self._pair = [
            node.GetDisplayNode() for node in self.logic.showComparison(self.form["result"])[:2]
        ]
        for shown in self._pair:
            self.addObserver(shown, vtk.vtkCommand.ModifiedEvent, self._shareWindow)

    def _shareWindow(self, changed: Node, _: Any) -> None:
        for shown in self._pair:
            shown.SetWindowLevel(changed.GetWindow(), changed.GetLevel())

    def whyNotSave(self) -> str | None:
        return None if self.form["result"] else "Nothing has been enhanced yet."

    def onSave(self) -> str | None:
        if path := qt.QFileDialog.getSaveFileName(
            self.parent, "Save", "enhanced.nii.gz", "Images (*.nii.gz *.nrrd *.dcm)"
        ):
            self.logic.saveImage(self.form["result"], path)
            return f"Wrote {path}."
        return None
