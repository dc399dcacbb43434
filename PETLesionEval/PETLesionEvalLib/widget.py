"""The evaluation panel."""

from typing import Any

import qt
import slicer

from PETLesionEvalLib.logic import STALE, PETLesionEvalLogic
from PETLesionEvalLib.parameters import AS_STORED, GROUPS, RULES
from shortpet.core.table import Table, shown
from shortpet_slicer import display
from shortpet_slicer.form import set_text, show_table
from shortpet_slicer.logic import inputs_of
from shortpet_slicer.pet_panel import PetPanel
from shortpet_slicer.segmentations import segment_ids
from shortpet_slicer.space import Node
from shortpet_slicer.tables import table_of

_SETTLE_MS = 300
_SHOWN = (
    "segment",
    "volume_ml",
    "max",
    "mean",
    "peak",
    "tlg",
    "tbr",
    "cnr",
    "category",
    "visibility",
    "made_by",
    "note",
)


class PETLesionEvalWidget(PetPanel):
    groups = GROUPS
    logicClass = PETLesionEvalLogic
    _watched: tuple[Node, ...] = ()

    def setup(self) -> None:
        # A brush stroke sends many events; the table is checked once they stop.
        self._settled = qt.QTimer()
        self._settled.setSingleShot(True)
        self._settled.interval = _SETTLE_MS
        self._settled.connect("timeout()", self._checkTable)
        super().setup()
        self.form.widgets["measures"].connect(
            "cellClicked(int,int)", lambda *_: self.attempt(self._jump)
        )

    def load(self, paths: list[str]) -> None:
        super().load(paths)
        self.form["segments"] = None

    def onSample(self) -> None:
        nodes, form = self.logic.loadSampleData(), self.form
        form["pet"], form["test"], form["segments"], form["test_segments"] = (
            nodes["pet"],
            nodes["followup"],
            nodes["lesions"],
            nodes["lesions"],
        )
        display.show(nodes["pet"])
        self.onMeasure()

    def _table(self) -> Node:
        """The table of the selected image and segments, if there is one."""
        node = self.form["table"]
        inputs = node and [inputs_of(node, role) for role in ("pet", "segments")]
        return node if inputs == [[self.form["pet"]], [self.form["segments"]]] else None

    def _watch(self, pet: Node, segments: Node) -> None:
        if self._watched == (pet, segments):
            return
        self._watched, events = (pet, segments), slicer.vtkSegmentation
        self.removeObservers(self._inputChanged)
        if pet and segments:
            for event in (
                events.SourceRepresentationModified,
                events.SegmentAdded,
                events.SegmentRemoved,
                events.SegmentModified,
                events.SegmentsOrderModified,
            ):
                self.addObserver(segments, event, self._inputChanged)
            self.addObserver(
                pet, slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent, self._inputChanged
            )
            for node in (pet, segments):
                self.addObserver(
                    node, slicer.vtkMRMLTransformableNode.TransformModifiedEvent, self._inputChanged
                )
            self._inputChanged()

    def _inputChanged(self, *_: Any) -> None:
        self._settled.start()

    def _checkTable(self) -> None:
        if self.form.parameters and (table := self._table()) and self.logic.isStale(table):
            self.refresh()

    def _isStale(self) -> bool:
        return bool((table := self._table()) and table.GetName().endswith(STALE))

    def showResults(self) -> None:
        super().showResults()
        widgets, node = self.form.widgets, self._table()
        self._watch(self.form["pet"], self.form["segments"])
        show_table(widgets["measures"], table_of(node).only(_SHOWN) if node else None)
        widgets["measures"].enabled = not self._isStale()
        widgets["stale"].styleSheet = "color: #c77700; font-weight: bold"
        set_text(
            widgets["stale"],
            "Out of date: the segments or the image changed. Press Measure."
            if self._isStale()
            else "",
        )
        totals = node and not self._isStale() and node.GetNodeReference("totals")
        set_text(widgets["totals"], _in_a_line(table_of(totals)) if totals else "")
        outcome = self.form["outcome"]
        details = outcome and (outcome.GetNodeReference("comparability") or outcome)
        show_table(widgets["outcome"], table_of(details) if details else None)

    def _type(self) -> str | None:
        return None if self.form["type"] == AS_STORED else str(self.form["type"])

    def _changed(self, segmentation: Node) -> None:
        self.form["segments"] = segmentation
        self.onMeasure()

    def whyNotMeasure(self) -> str | None:
        return self.needsPet() or (None if self.form["segments"] else "Make or select segments.")

    def onMeasure(self) -> None:
        form = self.form
        form["table"] = form["result"] = self.logic.measure(
            form["pet"],
            form["segments"],
            self._type(),
            form["background"],
            form["organs"],
            self._table(),
        )

    def whyNotClickLesion(self) -> str | None:
        fixed = RULES[self.form["rule"]] is None
        return self.needsPet() or (
            "Give the fixed threshold."
            if fixed and not self.form.parameters.GetParameter("threshold")
            else None
        )

    def onClickLesion(self) -> str:
        form, percent = self.form, RULES[self.form["rule"]]
        rule = {"percent": percent} if percent else {"threshold": form["threshold"]}
        return self.pick(
            lambda at: self._changed(
                self.logic.segmentAt(form["pet"], at, form["segments"], type=self._type(), **rule)
            ),
            "Click a lesion.",
        )

    whyNotCandidates = whyNotFindLiver = whyNotClickLiver = PetPanel.needsPet

    def onCandidates(self) -> str:
        self._changed(
            self.logic.segment(self.form["pet"], self.form["segments"], self.form["reference"])
        )
        return "Click a row to see its candidate, then accept or remove it."

    def onFindLiver(self, point: list[float] | None = None) -> None:
        form = self.form
        self._changed(
            self.logic.placeReference(form["pet"], form["segments"], point, form["reference"])
        )
        self.logic.jumpToSegment(form["pet"], form["segments"], segment_ids(form["segments"])[-1])

    def onClickLiver(self) -> str:
        return self.pick(self.onFindLiver, f"Click in the {self.form['reference']}.")

    def _selected(self) -> str | None:
        row, table = self.form.widgets["measures"].currentRow(), self._table()
        ids = segment_ids(self.form["segments"]) if table and not self._isStale() else []
        return ids[row] if 0 <= row < len(ids) == table.GetNumberOfRows() else None

    def _jump(self) -> None:
        if selected := self._selected():
            self.logic.jumpToSegment(self.form["pet"], self.form["segments"], selected)

    def whyNotRemove(self) -> str | None:
        return None if self._selected() else "Select a row of the table."

    whyNotAnnotate = whyNotRemove

    def _candidates(self) -> list[str]:
        return self.logic.candidateIds(self.form["segments"]) if self.form["segments"] else []

    def whyNotAccept(self) -> str | None:
        return None if self._selected() in self._candidates() else "Select a candidate's row."

    def onAccept(self) -> None:
        self.logic.acceptCandidate(self.form["segments"], self._selected())
        self.onMeasure()

    def onRemove(self) -> None:
        self.form["segments"].RemoveSegment(self._selected())
        self.onMeasure()

    def whyNotRemoveCandidates(self) -> str | None:
        return None if self._candidates() else "There are no candidates."

    def onRemoveCandidates(self) -> None:
        for candidate in self._candidates():
            self.form["segments"].RemoveSegment(candidate)
        self.onMeasure()

    def onAnnotate(self) -> None:
        tags = {name: self.form[name] or "" for name in ("category", "visibility")}
        self.logic.annotate(self.form["segments"], self._selected(), **tags)
        self.onMeasure()

    def whyNotCompare(self) -> str | None:
        if not self.form["test"] or self.form["test"] is self.form["pet"]:
            return "Select a second image."
        return self.needsPet()

    def onCompare(self) -> str:
        form = self.form
        task = self.logic.startCompare(
            form["pet"],
            form["test"],
            form["segments"],
            form["test_segments"],
            form["organs"],
            type=self._type(),
            background=form["background"],
        )
        return self.run(task, self._finished)

    def whyNotPercist(self) -> str | None:
        both = self.form["segments"] and self.form["test_segments"]
        return self.whyNotCompare() or (
            None if both else "Both visits need segments; the follow-up's may be empty."
        )

    def onPercist(self) -> str:
        form = self.form
        options = form.options("lean_mass", "reference", "new_lesion", "visible_growth")
        return self.run(
            self.logic.startPercist(
                form["pet"], form["test"], form["segments"], form["test_segments"], **options
            ),
            self._finished,
        )

    def _finished(self, result: Node) -> None:
        self.form["outcome"] = self.form["result"] = result
        if self.form["pet"] and self.form["test"]:
            display.show_side_by_side([self.form["pet"], self.form["test"]])

    def whyNotExport(self) -> str | None:
        stale = self.form["result"] and self.form["result"].GetName().endswith(STALE)
        return "The table is out of date. Press Measure." if stale else super().whyNotExport()


def _in_a_line(table: Table) -> str:
    cells = (
        (column, table.rows[0][column.name]) for column in table.columns if column.name != "unit"
    )
    return "; ".join(
        f"{column.title}: {shown(cell)} {column.unit}".strip()
        for column, cell in cells
        if cell is not None
    )
