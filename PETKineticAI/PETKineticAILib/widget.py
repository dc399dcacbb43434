"""The kinetic panel."""

import numpy as np

from PETKineticAILib.logic import PETKineticAILogic
from PETKineticAILib.parameters import BLOOD_FILE_OPTIONS, FIT_OPTIONS, GROUPS
from shortpet_slicer import display
from shortpet_slicer.form import show_table
from shortpet_slicer.logic import as_list, inputs_of
from shortpet_slicer.pet_panel import PetPanel
from shortpet_slicer.provenance import is_sequence
from shortpet_slicer.space import Node, nodes_of
from shortpet_slicer.tables import table_of
from shortpet_slicer.volumes import shown_node


class PETKineticAIWidget(PetPanel):
    groups = GROUPS
    logicClass = PETKineticAILogic
    networkTask = "ki"

    def studyNodes(self) -> list[Node]:
        return list(dict.fromkeys(as_list([self.form["early"], self.form["pet"]])))

    def preselect(self) -> None:
        sequences = [
            n
            for n in nodes_of(self.logic.scene, "Sequence")
            if n.GetDataNodeClassName() == "vtkMRMLScalarVolumeNode"
        ]
        self.form["pet"] = self.form["pet"] or next(reversed(sequences), None)
        super().preselect()

    def showResults(self) -> None:
        super().showResults()
        kinetics = self.form["result"] and self.form["result"].GetNodeReference("kinetics")
        show_table(self.form.widgets["kinetics"], table_of(kinetics) if kinetics else None)

    def _select(self, nodes: list[Node]) -> None:
        """What belonged to the last study must not carry over."""
        for name in (
            "blood_mask",
            "input_function",
            "segments",
            "ct",
            "result",
            "drop_frames",
            "glucose_mmol_l",
        ):
            self.form[name] = None
        self.form["pet"], self.form["early"] = nodes[-1], nodes[0] if len(nodes) > 1 else None

    def load(self, paths: list[str]) -> None:
        self._select(self.logic.loadStudy(paths, **self.scanOptions()))

    def onSample(self) -> None:
        self._select(self.logic.loadSampleData())
        display.show(shown_node(self.form["pet"]))

    def whyNotFit(self) -> str | None:
        return self.needsPet() or (
            None
            if is_sequence(self.form["pet"])
            else "This needs a dynamic study, not a static image."
        )

    whyNotShowInput = whyNotClickPool = whyNotFit

    def _bloodFileOptions(self) -> dict[str, object]:
        return self.form.options(*(field.name for field in BLOOD_FILE_OPTIONS))

    def _showPool(self, point: list[float] | None = None) -> str:
        form = self.form
        form["blood_mask"], chart = self.logic.findInputFunction(
            self.studyNodes(), form["blood_mask"], point, bool(form["population_input"])
        )
        display.show_chart(chart)
        bounds = [0.0] * 6
        form["blood_mask"].GetRASBounds(bounds)
        display.jump(self.logic.scene, np.reshape(bounds, (3, 2)).mean(axis=1))
        return f"{chart.GetTitle()}."

    def onShowInput(self) -> str | None:
        if not self.form["input_function"]:
            return self._showPool()
        display.show_chart(
            self.logic.plotBloodFile(self.form["input_function"], **self._bloodFileOptions())
        )
        return None

    def onClickPool(self) -> str:
        return self.pick(self._showPool, "Click in the aorta or a ventricle.")

    def onFit(self) -> str:
        form = self.form
        options = (
            form.options("t_star", "population_input", *(field.name for field in FIT_OPTIONS))
            | self._bloodFileOptions()
        )
        options["drop_frames"] = (form["drop_frames"] or "").replace(",", " ").split()
        pool = None if form["input_function"] else form["blood_mask"]
        task = self.logic.startFitPatlak(
            self.studyNodes(),
            form["input_function"],
            pool,
            form["segments"],
            report=True,
            **options,
        )
        return self.run(task, self._fitted)

    def _fitted(self, ki: Node) -> None:
        self.form["result"] = ki
        display.show(ki)

    def whyNotPatlakPlot(self) -> str | None:
        return None if self.form["result"] else "Fit Ki first."

    whyNotCurve = whyNotPatlakPlot

    def _plot(self, which: int) -> str:
        def clicked(point: list[float]) -> str:
            charts = self.logic.plotRegion(self.form["result"], point, self.form["segments"])
            display.show_chart(charts[which])
            return str(charts[1].GetTitle())

        return self.pick(clicked, "Click a voxel or a region.")

    def onCurve(self) -> str:
        return self._plot(0)

    def onPatlakPlot(self) -> str:
        return self._plot(1)

    def whyNotPredict(self) -> str | None:
        return self.needsPet()

    def onPredict(self) -> str:
        form = self.form
        task = self.logic.startPredictKi(
            form["pet"],
            form["ct"],
            form["blood_mask"],
            int(form["frames"]),
            **form.options("model", "device"),
        )
        return self.run(task, self._predicted)

    def _predicted(self, predicted: Node) -> None:
        self.form["predicted"], reference = predicted, self.form["result"]
        if reference and set(inputs_of(predicted, "study")) <= set(inputs_of(reference, "study")):
            display.show_side_by_side([reference, predicted])
        else:
            display.show(predicted)
