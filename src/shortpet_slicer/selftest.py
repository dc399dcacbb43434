"""The base of the modules' self-tests."""

import importlib.util

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from shortpet_slicer import packages


class ShortPETTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def requireWorker(self, torch: bool = False) -> None:
        """Slicer installs nothing under --testing, so on a bare Slicer the worker's tests are
        skipped.
        """
        from slicer import packaging

        packages.ensure_packages(torch)
        no_torch = torch and not (
            packages.chosen_interpreter() or importlib.util.find_spec("torch")
        )
        if no_torch or not packaging.pip_check(packages.requirements("base")):
            self.skipTest(
                "ShortPET's packages are not installed. Use the module once, and test again."
            )
