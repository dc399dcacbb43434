"""The buttons that several panels have: loading, corrections, the model, training and export."""

import tempfile
from pathlib import Path
from typing import Any

import qt
import slicer

from shortpet.core.errors import InputError, collecting_warnings
from shortpet.core.files import SHIPPED_MODELS
from shortpet.core.scan import scan_inputs
from shortpet.core.volume import DynamicSeries
from shortpet_slicer import display, packages
from shortpet_slicer.fields import SCAN_FIELDS, TIMING_FIELDS
from shortpet_slicer.form import set_text
from shortpet_slicer.panel import Panel
from shortpet_slicer.provenance import SIDECAR, own_sidecar
from shortpet_slicer.space import Node, nodes_of
from shortpet_slicer.volumes import image_of, shown_node

_IMAGES = "Images (*.nii *.nii.gz *.nrrd *.nhdr *.dcm)"


def looks_like_ct(node: Node) -> bool:
    image = node.GetImageData()
    unit = own_sidecar(node).get("Units")
    return (
        unit == "HU"
        if unit
        else bool(
            image and -3100 < image.GetScalarRange()[0] < -900 and image.GetScalarRange()[1] < 31000
        )
    )


def describe(node: Node) -> str:
    """The values behind the node's SUV, or what is missing."""
    try:
        with collecting_warnings():
            image = image_of(node)
    except (InputError, ModuleNotFoundError) as error:
        return str(error)
    parts = [
        image.unit.value,
        *(
            f"{name} {value}"
            for name, value, _ in scan_inputs(image.scan, image.timing)
            if name != "half-life"
        ),
    ]
    if isinstance(image, DynamicSeries):
        timing = image.timing
        moving = (
            ", a time for each slice"
            if (timing.start_s[:, 0] != timing.start_s[:, -1]).any()
            else ""
        )
        parts.insert(
            1,
            f"{len(image)} frames at "
            f"{timing.start_s.min() / 60:.1f}-{timing.end_s.max() / 60:.1f} min{moving}",
        )
    made_by = image.scan.made_by and f"\nMade by a network: {image.scan.made_by}"
    return "; ".join(parts) + (made_by or "")


class PetPanel(Panel):
    """Its form has a `pet` field, a `scan` readout, and keeps its last result as `result`."""

    networkTask = ""
    _described: tuple[Any, ...] = ()

    def studyNodes(self) -> list[Node]:
        return [self.form["pet"]]

    def measuredVolumes(self) -> list[Node]:
        """Newest first, with no CT, network output or frame of a sequence."""
        scene = self.logic.scene
        browsers = nodes_of(scene, "SequenceBrowser")
        return [
            node
            for node in nodes_of(scene, "ScalarVolume")[::-1]
            if node.GetClassName() == "vtkMRMLScalarVolumeNode"
            and not (looks_like_ct(node) or own_sidecar(node).get("ShortPET", {}).get("made_by"))
            and not any(browser.IsProxyNode(node.GetID()) for browser in browsers)
        ]

    def preselect(self) -> None:
        self.form["pet"] = self.form["pet"] or next(iter(self.measuredVolumes()), None)

    def showResults(self) -> None:
        pet = self.form["pet"]
        if (state := (pet, pet and pet.GetAttribute(SIDECAR))) != self._described:
            self._described = state
            set_text(self.form.widgets["scan"], self.inPanelTerms(describe(pet)) if pet else "")
        if "interpreter" in self.form.widgets:
            set_text(
                self.form.widgets["interpreter"],
                f"Long work runs in {packages.chosen_interpreter() or 'Slicer’s own Python'}.",
            )

    def needsPet(self) -> str | None:
        return None if self.form["pet"] else "Load or select a PET."

    def scanOptions(self) -> dict[str, Any]:
        options = self.form.options(
            *(f.name for f in (*SCAN_FIELDS, *TIMING_FIELDS) if f.name in self.form.fields)
        )
        return {**options, "series": tuple(options.get("series", "").replace(",", " ").split())}

    def _spendScanOptions(self) -> None:
        """One patient's weight must not be applied to the next."""
        for name in self.scanOptions():
            self.form[name] = None

    def load(self, paths: list[str]) -> None:
        for path in paths:
            self.form["pet"] = self.logic.loadPet(path, **self.scanOptions())

    def _load(self, paths: list[str]) -> None:
        if all(paths) and paths:
            self.load(paths)
            self._spendScanOptions()
            display.show(shown_node(self.form["pet"]))

    def onLoadFolder(self) -> None:
        self._load([qt.QFileDialog.getExistingDirectory(self.parent, "DICOM folder")])

    def onLoadFile(self) -> None:
        self._load(list(qt.QFileDialog.getOpenFileNames(self.parent, "PET", "", _IMAGES)))

    def whyNotCorrect(self) -> str | None:
        return self.needsPet()

    def onCorrect(self) -> str:
        self.logic.correctScan(self.studyNodes(), **self.scanOptions())
        self._spendScanOptions()
        return "Corrected. Earlier results do not change: make them again."

    def onChoosePython(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.parent, "Python interpreter"):
            slicer.app.userSettings().setValue(packages.INTERPRETER_SETTING, path)

    def onOwnPython(self) -> None:
        slicer.app.userSettings().setValue(packages.INTERPRETER_SETTING, "")

    def whyNotTrain(self) -> str | None:
        return (
            None
            if self.form["cohort"] and self.form["bundle"]
            else "Choose a cohort file and a folder for the model."
        )

    def onTrain(self) -> str:
        form = self.form
        options = form.options("preset", "minutes", "device")
        if form["preset"].startswith("compact"):
            shipped = {
                "ki": "ki",
                "enhance": "enhance-pet" if form["preset"] == "compact-pet" else "enhance-petct",
            }
            options["start_from"] = form["model"] or SHIPPED_MODELS / shipped[self.networkTask]
        task = self.logic.startTraining(self.networkTask, form["cohort"], form["bundle"], **options)
        return self.run(task, lambda folder: form.__setitem__("model", folder))

    def whyNotReport(self) -> str | None:
        result = self.form["result"]
        return None if result and result.GetNodeReference("report") else "There is no report yet."

    def onReport(self) -> None:
        folder = Path(tempfile.mkdtemp(prefix="ShortPET-", dir=slicer.app.temporaryPath))
        self.logic.exportResults(self.form["result"], folder)
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(folder / "report.html")))

    def whyNotExport(self) -> str | None:
        return None if self.form["result"] else "There is no result yet."

    def onExport(self) -> str | None:
        if folder := qt.QFileDialog.getExistingDirectory(self.parent, "Export into"):
            return (
                f"Wrote {len(self.logic.exportResults(self.form['result'], folder))} files "
                f"into {folder}."
            )
        return None
