"""Qt widgets for a panel's description, kept in step with its parameter node."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ctk
import qt
import slicer

from shortpet.core.errors import InputError
from shortpet.core.table import Table, shown
from shortpet_slicer.fields import SEGMENTATION, Button, Field, Group, Readout
from shortpet_slicer.space import Node

# For each kind of field: the Qt property that holds its value, and the signal of a change.
_BINDINGS = {
    "node": ("currentNodeID", "currentNodeIDChanged(QString)"),
    "file": ("currentPath", "currentPathChanged(QString)"),
    "folder": ("currentPath", "currentPathChanged(QString)"),
    "number": ("text", "textChanged(QString)"),
    "text": ("text", "textChanged(QString)"),
    "choice": ("currentText", "currentTextChanged(QString)"),
    "flag": ("checked", "toggled(bool)"),
}


def plain_label(style: str = "") -> Any:
    """Names of nodes and segments are users' text, and must not be read as markup."""
    label = qt.QLabel()
    label.textFormat, label.wordWrap, label.styleSheet, label.visible = (
        qt.Qt.PlainText,
        True,
        style,
        False,
    )
    return label


def set_text(label: Any, text: str) -> None:
    label.text, label.visible = text, bool(text)


def _editor(field: Field, scene: Any) -> Any:
    if field.kind == "node":
        widget = slicer.qMRMLNodeComboBox()
        widget.nodeTypes, widget.showChildNodeTypes = list(field.choices), False
        widget.noneEnabled, widget.noneDisplay = True, field.hint or "None"
        widget.addEnabled, widget.removeEnabled = field.choices[0] == SEGMENTATION, False
        widget.setMRMLScene(scene)
    elif field.kind in ("file", "folder"):
        widget = ctk.ctkPathLineEdit()
        widget.filters = (
            ctk.ctkPathLineEdit.Files if field.kind == "file" else ctk.ctkPathLineEdit.Dirs
        )
    elif field.kind == "choice":
        widget = qt.QComboBox()
        widget.addItems(list(field.choices))
    elif field.kind == "flag":
        widget = qt.QCheckBox()
    else:
        widget = qt.QLineEdit()
        widget.placeholderText = field.hint
    return widget


class Form:
    def __init__(
        self, layout: Any, groups: Sequence[Group], scene: Any, press: Callable[[str], None]
    ) -> None:
        self.fields: dict[str, Field] = {}
        self.widgets: dict[str, Any] = {}
        self.button_rows: list[tuple[Sequence[Button], Any]] = []
        """Each with the label that says why its first button is disabled."""
        self.under: dict[str, Any] = {}
        """For each button, an empty layout below its row."""
        self.parameters: Node = None
        self._scene, self._press, self._showing = scene, press, False
        for group in groups:
            box = ctk.ctkCollapsibleButton()
            box.text = group.title
            layout.addWidget(box)
            rows = qt.QFormLayout(box)
            for row in group.rows:
                if isinstance(row, Field):
                    self._add_field(rows, row)
                elif isinstance(row, Readout):
                    rows.addRow(
                        self._named(
                            row.name, plain_label() if row.kind == "text" else _table_widget()
                        )
                    )
                else:
                    self._add_buttons(rows, row)
            box.collapsed = group.collapsed

    def _named(self, name: str, widget: Any, tooltip: str = "") -> Any:
        widget.objectName, widget.toolTip, self.widgets[name] = name, tooltip, widget
        return widget

    def _add_field(self, rows: Any, field: Field) -> None:
        self.fields[field.name] = field
        rows.addRow(
            field.label, self._named(field.name, _editor(field, self._scene), field.tooltip)
        )
        self.widgets[field.name].connect(_BINDINGS[field.kind][1], lambda *_: self._edited(field))

    def _add_buttons(self, rows: Any, buttons: Sequence[Button]) -> None:
        line, reason = qt.QHBoxLayout(), plain_label("font-style: italic")
        for button in buttons:
            line.addWidget(self._named(button.name, qt.QPushButton(button.label), button.tooltip))
            self.widgets[button.name].connect("clicked()", self._presser(button.name))
        rows.addRow(line)
        below = qt.QVBoxLayout()
        below.addWidget(reason)
        rows.addRow(below)
        self.under |= dict.fromkeys((button.name for button in buttons), below)
        self.button_rows.append((buttons, reason))

    def _presser(self, name: str) -> Callable[[], None]:
        return lambda: self._press(name)

    def _edited(self, field: Field) -> None:
        if self.parameters and not self._showing:
            value = getattr(self.widgets[field.name], _BINDINGS[field.kind][0])
            self[field.name] = self._scene.GetNodeByID(value) if field.kind == "node" else value

    def show_parameters(self) -> None:
        self._showing = True
        try:
            for name, field in self.fields.items():
                value, attribute = self._text(field), _BINDINGS[field.kind][0]
                wanted = bool(value) if field.kind == "flag" else value
                if getattr(self.widgets[name], attribute) != wanted:
                    setattr(self.widgets[name], attribute, wanted)
        finally:
            self._showing = False

    def _text(self, field: Field) -> str:
        if field.kind == "node":
            node = self.parameters.GetNodeReference(field.name)
            return str(node.GetID()) if node else ""
        return str(
            self.parameters.GetParameter(field.name) or (field.choices[0] if field.choices else "")
        )

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self.fields or self.fields[name].kind == "node":
            self.parameters.SetNodeReferenceID(name, value.GetID() if value else None)
        else:
            self.parameters.SetParameter(
                name, "" if value is None or value is False else str(value)
            )

    def __getitem__(self, name: str) -> Any:
        """None while it is empty. A name that is no field's is a node that the panel keeps."""
        if name not in self.fields or self.fields[name].kind == "node":
            return self.parameters.GetNodeReference(name)
        field = self.fields[name]
        if not (text := self._text(field).strip()):
            return None
        if field.kind != "number":
            return True if field.kind == "flag" else text
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{field.label}: {text!r} is not a number.")
        return number

    def options(self, *names: str) -> dict[str, Any]:
        """Those that are filled; the job has the defaults of the others."""
        return {name: self[name] for name in names if self[name] is not None}


def _table_widget() -> Any:
    widget = qt.QTableWidget()
    widget.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    widget.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    widget.setSelectionMode(qt.QAbstractItemView.SingleSelection)
    widget.minimumHeight, widget.visible = 170, False
    return widget


def show_table(widget: Any, table: Table | None) -> None:
    widget.visible = table is not None
    if table is None:
        widget.rowCount = 0
        return
    columns = [
        column for column in table.columns if any(cell is not None for cell in table[column.name])
    ]
    widget.rowCount, widget.columnCount = len(table.rows), len(columns)
    widget.setHorizontalHeaderLabels(
        [f"{column.title}\n{column.unit}".strip() for column in columns]
    )
    for across, column in enumerate(columns):
        for down, cell in enumerate(table[column.name]):
            item = qt.QTableWidgetItem(shown(cell))
            item.setToolTip(column.description)
            widget.setItem(down, across, item)
    widget.resizeColumnsToContents()
