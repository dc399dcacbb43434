import importlib
import os
import sys
from pathlib import Path

import pytest
import slicer

from host import application, pythonqt
from host.driver import Driver

ROOT = Path(__file__).parents[2]
sys.path += [str(folder) for folder in ROOT.glob("PET*")]
application.install()


@pytest.fixture
def scene():
    yield slicer.mrmlScene
    slicer.mrmlScene.Clear()
    assert not pythonqt.failures
    assert not application.user.errors


@pytest.fixture
def open_panel(scene, monkeypatch):
    drivers = []
    # VTK only prints what an observer raises.
    monkeypatch.setattr(
        sys, "excepthook", lambda kind, error, trace: pythonqt.failures.append(error)
    )

    def open_(name):
        drivers.append(Driver(getattr(importlib.import_module(name), f"{name}Widget")))
        return drivers[-1]

    yield open_
    for driver in drivers:
        driver.panel.cleanup()
        application.user.closed.append(driver)


@pytest.fixture
def reopen(scene, tmp_path):
    def save_close_and_open():
        path = str(tmp_path / "scene.mrb")
        assert scene.WriteToMRB(path)
        scene.Clear()
        assert scene.ReadFromMRB(path, True)

    return save_close_and_open


@pytest.fixture
def screenshot():
    """Set SHORTPET_SCREENSHOTS to a folder to renew the pictures in the docs."""
    folder = os.environ.get("SHORTPET_SCREENSHOTS")
    return lambda driver, name: folder and driver.screenshot(Path(folder) / f"{name}.png")
