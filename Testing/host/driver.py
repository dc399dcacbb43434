"""Using a panel as a person would."""

import time

import slicer
from PySide6 import QtCore, QtWidgets
from PySide6.QtTest import QTest

from host import pythonqt
from host.application import user


class Driver:
    def __init__(self, widget_class):
        self.window = QtWidgets.QWidget()
        QtWidgets.QVBoxLayout(self.window)
        self.panel = widget_class(pythonqt.wrap(self.window))
        self.panel.setup()
        self.panel.enter()
        self.window.resize(470, 300)
        self.window.show()

    def __getitem__(self, name):
        return self.window.findChild(QtWidgets.QWidget, name)

    def settle(self, milliseconds=5):
        QTest.qWait(milliseconds)
        if pythonqt.failures:
            raise pythonqt.failures.pop()

    def click(self, name, answer=None, wait=True, expect_error=False):
        """Returns the status line, or the error that was expected."""
        assert self[name].isEnabled(), self[name].toolTip()
        self[name].parent().setProperty("collapsed", False)
        self.settle()
        user.answers[:] = [] if answer is None else [answer]
        self.window.adjustSize()
        self.settle()
        assert self[name].height() > 0
        QTest.mouseClick(self[name], QtCore.Qt.LeftButton)
        return self.finish(expect_error) if wait else self.settle()

    def finish(self, expect_error=False):
        deadline = time.monotonic() + 240
        self.settle()
        while self.panel.task:
            assert time.monotonic() < deadline
            time.sleep(0.05)
            self.settle()
        errors = user.errors[:]
        user.errors.clear()
        assert bool(errors) == expect_error, errors
        return errors[0] if errors else self.panel.statusLabel.text

    def type(self, name, text):
        edit = self[name].findChild(QtWidgets.QLineEdit) or self[name]
        edit.clear()
        QTest.keyClicks(edit, str(text))

    def choose(self, name, text):
        box = self[name].findChild(QtWidgets.QComboBox) or self[name]
        assert box.findText(text) >= 0
        box.setCurrentIndex(box.findText(text))
        self.settle()

    def click_in_view(self, point):
        scene = slicer.mrmlScene
        interaction, selection = (
            scene.GetNodeByID(f"vtkMRML{kind}NodeSingleton")
            for kind in ("Interaction", "Selection")
        )
        assert interaction.GetCurrentInteractionMode() == interaction.Place
        scene.GetNodeByID(selection.GetActivePlaceNodeID()).AddControlPointWorld(list(point))
        return self.finish()

    def click_row(self, name, row):
        table = self[name]
        table.scrollToItem(table.item(row, 0))
        QTest.mouseClick(
            table.viewport(),
            QtCore.Qt.LeftButton,
            pos=table.visualItemRect(table.item(row, 0)).center(),
        )
        return self.finish()

    def column(self, name, title):
        table = self[name]
        titles = [
            table.horizontalHeaderItem(n).text().split("\n")[0] for n in range(table.columnCount())
        ]
        return [table.item(row, titles.index(title)).text() for row in range(table.rowCount())]

    def screenshot(self, path):
        self.window.resize(470, self.window.heightForWidth(470))
        self.settle(50)
        self.window.grab().save(str(path))
