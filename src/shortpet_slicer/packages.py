"""The Python packages that Slicer lacks: installed on first use, after asking."""

import importlib
import importlib.metadata
import importlib.util
import shutil
import sys
import tempfile
from pathlib import Path

import slicer

import shortpet
from shortpet.core.errors import InputError

INTERPRETER_SETTING = "ShortPET/WorkerPython"
# Slicer itself has these loaded, so no new package may replace them.
_BUNDLED = (
    "numpy",
    "scipy",
    "SimpleITK",
    "pydicom",
    "highdicom",
    "pillow",
    "typing_extensions",
    "packaging",
)


def requirements(group: str) -> list[str]:
    return (
        (Path(shortpet.__file__).parent / "requirements" / f"{group}.txt")
        .read_text(encoding="utf-8")
        .split()
    )


def _in_application() -> bool:
    return getattr(slicer, "app", None) is not None


def chosen_interpreter() -> str:
    """The user's own Python for the worker, if they set one: on macOS, Slicer's cannot run a
    current torch.
    """
    return (
        str(slicer.app.userSettings().value(INTERPRETER_SETTING) or "") if _in_application() else ""
    )


def interpreter() -> str:
    """In desktop Slicer `sys.executable` is the application, and PythonSlicer is on the path."""
    return chosen_interpreter() or shutil.which("PythonSlicer") or sys.executable


def _held_versions() -> str:
    installed = {
        (d.name or "").lower().replace("-", "_"): d.version
        for d in importlib.metadata.distributions()
    }
    return "".join(
        f"{name}=={installed[name.lower()]}\n" for name in _BUNDLED if name.lower() in installed
    )


def ensure_packages(torch: bool = False) -> None:
    if not _in_application():
        return
    from slicer import packaging

    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text(_held_versions(), encoding="utf-8")
        try:
            packaging.pip_ensure(
                requirements("base"), constraints=constraints, requester="ShortPET"
            )
        except RuntimeError as error:
            raise InputError(
                f"This needs Python packages that were not installed ({error})."
            ) from error
    importlib.invalidate_caches()
    if torch and not chosen_interpreter() and importlib.util.find_spec("torch") is None:
        _install_torch()


def _install_torch() -> None:
    if slicer.app.testingEnabled():
        return
    try:
        from PyTorchUtils import PyTorchUtilsLogic
    except ImportError:
        raise InputError(
            "The networks need PyTorch. Install the PyTorch extension from the Extensions Manager "
            "and restart, or choose a Python that has torch under Model and device."
        ) from None
    version = requirements("torch")[0].removeprefix("torch")
    if (
        PyTorchUtilsLogic().installTorch(askConfirmation=True, torchVersionRequirement=version)
        is None
    ):
        raise InputError("The networks need PyTorch, which was not installed.")
