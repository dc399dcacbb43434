"""What every module's widget does: follow the scene, explain itself, and run long work."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Any

import qt
import slicer
import slicer.util
import vtk
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from shortpet.core.errors import EXPECTED_FAILURES, collecting_warnings, explain
from shortpet_slicer.fields import Group
from shortpet_slicer.form import Form, plain_label, set_text
from shortpet_slicer.picking import Picker
from shortpet_slicer.task import Task

_POLL_MS = 100


class Panel(ScriptedLoadableModuleWidget, slicer.util.VTKObservationMixin):
    groups: Sequence[Group]
    logicClass: type

    def __init__(self, parent: Any = None, logic: Any = None) -> None:
        # Slicer's constructor initialises the mixin, and calls `setup` if there is no parent.
        self.logic = logic or self.logicClass()
        self.task: Task | None = None
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        super().setup()
        scene = self.logic.scene
        self.form, self.picker = Form(self.layout, self.groups, scene, self._pressed), Picker(scene)
        self.progressBar, self.cancelButton = qt.QProgressBar(), qt.QPushButton("Cancel")
        self.cancelButton.objectName, self.cancelButton.toolTip = (
            "Cancel",
            "Stop the running work. Nothing is added to the scene.",
        )
        self.cancelButton.connect("clicked()", self.cancel)
        self.statusLabel, self.warningLabel = plain_label(), plain_label("color: #c77700")
        self._feedback = qt.QWidget()
        line, lines = qt.QHBoxLayout(), qt.QVBoxLayout(self._feedback)
        lines.setContentsMargins(0, 0, 0, 0)
        for widget in (self.progressBar, self.cancelButton):
            line.addWidget(widget)
        lines.addLayout(line)
        for widget in (self.statusLabel, self.warningLabel):
            lines.addWidget(widget)
        self.layout.addWidget(self._feedback)
        self.layout.addStretch(1)
        self._timer = qt.QTimer()
        self._timer.interval = _POLL_MS
        self._timer.connect("timeout()", self._poll)
        self.addObserver(scene, scene.StartCloseEvent, self._sceneClosing)
        # Closing and importing are batches. The selectors catch up first, and must not write back.
        self.addObserver(scene, scene.StartBatchProcessEvent, self._detach, priority=1.0)
        self.addObserver(scene, scene.EndBatchProcessEvent, self._attach, priority=-1.0)
        self._attach()

    def cleanup(self) -> None:
        self._sceneClosing()
        self.removeObservers()
        self.form.parameters = None

    def enter(self) -> None:
        self.preselect()
        self.refresh()

    def exit(self) -> None:
        self.picker.stop()

    def preselect(self) -> None:
        """Fill empty selectors with the likeliest nodes."""

    def showResults(self) -> None:
        """Fill the readouts."""

    def _sceneClosing(self, *_: Any) -> None:
        self.cancel()
        self.picker.stop()
        self.say("")

    def _detach(self, *_: Any) -> None:
        self.removeObservers(self.refresh)
        self.form.parameters = None

    def _attach(self, *_: Any) -> None:
        self.form.parameters = self.logic.getParameterNode()
        self.addObserver(self.form.parameters, vtk.vtkCommand.ModifiedEvent, self.refresh)
        self.refresh()

    def refresh(self, *_: Any) -> None:
        if self.form.parameters is None:
            return
        self.form.show_parameters()
        self.progressBar.visible = self.cancelButton.visible = self.task is not None
        for buttons, label in self.form.button_rows:
            reasons = [getattr(self, f"whyNot{button.name}", str)() or "" for button in buttons]
            set_text(label, reasons[0] if all(reasons) else "")
            for button, reason in zip(buttons, reasons, strict=True):
                widget = self.form.widgets[button.name]
                widget.enabled = not (reason or self.task)
                widget.toolTip = "Other work is running." if self.task else reason or button.tooltip
        self.showResults()

    def inPanelTerms(self, message: str) -> str:
        """The library names command-line options; here they are fields."""

        def label(found: re.Match[str]) -> str:
            field = self.form.fields.get(found[1].replace("-", "_"))
            return f'"{field.label}"' if field else found[0]

        return re.sub(r"--([a-z][a-z-]+)", label, message)

    def say(self, text: str, warnings: Sequence[str] = ()) -> None:
        set_text(self.statusLabel, self.inPanelTerms(text))
        set_text(self.warningLabel, self.inPanelTerms("\n".join(warnings)))

    def attempt(self, action: Callable[[], str | None]) -> None:
        """Run it, and show what it returns, what it warns of, or why it failed."""
        try:
            with collecting_warnings() as warnings, slicer.util.WaitCursor():
                text = action()
            self.say(text or "", warnings)
        except Exception as error:
            if not isinstance(error, EXPECTED_FAILURES):
                logging.exception("ShortPET failed")
            self.say("")
            slicer.util.errorDisplay(self.inPanelTerms(explain(error)))
        self.refresh()

    def _pressed(self, name: str) -> None:
        # A long panel scrolls, so the answer goes where the user is looking.
        self.form.under[name].addWidget(self._feedback)
        self.attempt(getattr(self, f"on{name}"))

    def pick(self, then: Callable[[list[float]], str | None], request: str) -> str:
        self.picker.pick(lambda point: self.attempt(lambda: then(point)))
        return request

    def run(self, task: Task, done: Callable[[Any], None]) -> str:
        self.task, self._done = task, done
        self.progressBar.value = 0
        self._timer.start()
        return "Starting"

    def _poll(self) -> None:
        if (task := self.task) is None or self.form.parameters is None:
            return
        if not task.poll():
            self.progressBar.value = round(100 * task.status["fraction"])
            set_text(self.statusLabel, task.status["message"])
            return
        self._timer.stop()
        self.task = None

        def finish() -> str:
            self._done(task.result())
            return "\n".join(task.status["lines"]) or "Finished."

        self.attempt(finish)

    def cancel(self) -> None:
        task, self.task = self.task, None
        if task:
            self._timer.stop()
            task.cancel()
            self.say("Cancelled.")
            self.refresh()
