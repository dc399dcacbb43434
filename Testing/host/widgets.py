"""The three qMRML and CTK widgets that the panels use, with only the members that their headers
give Python.
"""

from PySide6 import QtCore, QtWidgets
from PySide6.QtCore import Property, Signal


def _stored(kind, name, default, changed=None):
    def write(self, value):
        self.__dict__[f"_{name}"] = value
        if changed:
            changed(self)

    return Property(kind, lambda self: self.__dict__.get(f"_{name}", default), write)


def _holding(outer, inner):
    layout = QtWidgets.QHBoxLayout(outer)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(inner)
    return inner


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    def _fold(self):
        self.setMaximumHeight(22 if self.collapsed else 16777215)
        self.setFlat(self.collapsed)
        self.setTitle(("▸ " if self.collapsed else "▾ ") + self.text)

    text = _stored(str, "text", "", _fold)
    collapsed = _stored(bool, "collapsed", False, _fold)


class ctkPathLineEdit(QtWidgets.QWidget):
    Dirs, Files = QtCore.QDir.Dirs.value, QtCore.QDir.Files.value
    currentPathChanged = Signal(str)
    filters = _stored(int, "filters", 0)
    currentPath = Property(
        str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path)
    )

    def __init__(self):
        super().__init__()
        self._edit = _holding(self, QtWidgets.QLineEdit())
        self._edit.textChanged.connect(self.currentPathChanged)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    currentNodeIDChanged = Signal(str)
    nodeTypes = _stored("QStringList", "nodeTypes", [])
    showChildNodeTypes = _stored(bool, "showChildNodeTypes", True)
    noneEnabled = _stored(bool, "noneEnabled", False)
    addEnabled = _stored(bool, "addEnabled", True)
    removeEnabled = _stored(bool, "removeEnabled", True)
    noneDisplay = _stored(str, "noneDisplay", "None")
    currentNodeID = Property(
        str,
        lambda self: self._box.currentData() or "",
        lambda self, id_: self._box.setCurrentIndex(max(self._box.findData(id_), 0)),
    )

    def __init__(self):
        super().__init__()
        self._box = _holding(self, QtWidgets.QComboBox())
        self._box.currentIndexChanged.connect(
            lambda _: self.currentNodeIDChanged.emit(self.currentNodeID)
        )

    def setMRMLScene(self, scene):
        self._scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(event, self._list)
        self._list()

    def _list(self, *_):
        if self._scene.IsBatchProcessing():
            return
        before = self.currentNodeID
        with QtCore.QSignalBlocker(self._box):
            self._box.clear()
            if self.noneEnabled:
                self._box.addItem(self.noneDisplay, "")
            for node in self._scene.GetNodes():
                kinds = self.nodeTypes
                fits = (
                    any(map(node.IsA, kinds))
                    if self.showChildNodeTypes
                    else node.GetClassName() in kinds
                )
                if fits and not node.GetHideFromEditors():
                    self._box.addItem(node.GetName(), node.GetID())
            self.currentNodeID = before
        if self.currentNodeID != before:
            self.currentNodeIDChanged.emit(self.currentNodeID)
