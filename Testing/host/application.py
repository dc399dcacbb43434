"""`slicer.app`, `slicer.mrmlScene`, the module base classes and the dialogs."""

import contextlib
import importlib.metadata
import importlib.util
import os
import sys
import tempfile
import types
import unittest

import slicer
import slicer.util
from packaging.requirements import Requirement

from host import pythonqt, widgets
from host.scene import add_views, make_scene


class User:
    """Answers file dialogs, and sees what was shown."""

    def __init__(self):
        self.answers, self.errors, self.opened, self.installs, self.settings = [], [], [], [], {}
        self.closed = []
        """Windows are kept, since the scene still calls their selectors."""


user = User()


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        super().__init__()
        self.moduleName = type(self).__name__.removesuffix("Widget")
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        """Slicer adds its developer buttons here."""


class ScriptedLoadableModuleTest(unittest.TestCase):
    """Slicer's adds only dialogs and screenshots."""


def _pip_check(requirements):
    installed = {(d.name or "").lower(): d.version for d in importlib.metadata.distributions()}
    parsed = map(Requirement, requirements)
    return all(
        r.name.lower() in installed and installed[r.name.lower()] in r.specifier for r in parsed
    )


def _pip_ensure(requirements, constraints=None, requester=None):
    user.installs.append((requirements, constraints.read_text(), requester))


def _module(name, **members):
    sys.modules[name] = module = types.ModuleType(name)
    vars(module).update(members)
    if "." in name:
        setattr(slicer, name.split(".")[1], module)
    return module


def install():
    """Once, before a module is imported. It steps aside in desktop Slicer."""
    if "qt" in sys.modules or importlib.util.find_spec("qt"):
        return
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    user.application = (
        pythonqt.QtWidgets.QApplication.instance() or pythonqt.QtWidgets.QApplication([])
    )
    sys.modules["qt"] = qt = pythonqt.qt_module()
    dialogs = ("getExistingDirectory", "getOpenFileName", "getOpenFileNames", "getSaveFileName")
    qt.QFileDialog = types.SimpleNamespace(**dict.fromkeys(dialogs, lambda *_: user.answers.pop(0)))
    qt.QDesktopServices = types.SimpleNamespace(
        openUrl=lambda url: user.opened.append(url.toLocalFile())
    )
    _module(
        "ctk",
        **{
            name: pythonqt.exposed(getattr(widgets, name))
            for name in ("ctkCollapsibleButton", "ctkPathLineEdit")
        },
    )
    classes = (ScriptedLoadableModule, ScriptedLoadableModuleWidget, ScriptedLoadableModuleTest)
    _module("slicer.ScriptedLoadableModule", **{each.__name__: each for each in classes})
    _module("slicer.packaging", pip_check=_pip_check, pip_ensure=_pip_ensure)
    slicer.qMRMLNodeComboBox = pythonqt.exposed(widgets.qMRMLNodeComboBox)
    slicer.mrmlScene, logic = make_scene()
    add_views(slicer.mrmlScene, logic)
    settings = types.SimpleNamespace(value=user.settings.get, setValue=user.settings.__setitem__)
    slicer.app = types.SimpleNamespace(
        applicationLogic=lambda: logic,
        userSettings=lambda: settings,
        testingEnabled=lambda: True,
        temporaryPath=tempfile.gettempdir(),
    )
    slicer.util.errorDisplay = user.errors.append
    slicer.util.WaitCursor = contextlib.nullcontext
    slicer.util.startupEnvironment = os.environ.copy
