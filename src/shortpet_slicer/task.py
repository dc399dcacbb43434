"""One job in the worker process: its input files, its progress, and its cancellation."""

import contextlib
import json
import os
import signal
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import slicer.util

import shortpet
from shortpet.core.errors import Cancelled, InputError, warn
from shortpet.core.geometry import Geometry
from shortpet.core.progress import Progress, silent
from shortpet.core.table import Table
from shortpet.core.volume import Image
from shortpet.io.images import write_image
from shortpet.io.segments import write_segments
from shortpet.jobs.worker import CANCEL, JOB, LOG, STATUS
from shortpet_slicer import packages
from shortpet_slicer.segmentations import segments_of
from shortpet_slicer.space import Node

_GRACE_S = 1.0
# Slicer's launcher sets PYTHONPATH itself, so the package's place is passed as an argument.
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); from shortpet.jobs.worker import main; "
    "main(sys.argv[2])"
)


class Task:
    """Export the inputs, `start`, and then either `wait`, or `poll` until the `result` is ready."""

    def __init__(self, needs_torch: bool = False) -> None:
        packages.ensure_packages(needs_torch)
        self._scratch = tempfile.TemporaryDirectory(prefix="shortpet-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name)
        self.output = self.folder / "output"
        self.status: dict[str, Any] = {"fraction": 0.0, "message": "Starting"}
        self._names: dict[Path, str] = {}
        self._read_bytes = 0

    def _place(self, node: Node, suffix: str) -> Path:
        path = self.folder / f"input-{len(self._names)}{suffix}"
        self._names[path] = node.GetName()
        return path

    def export(self, node: Node, image: Image) -> Path:
        write_image(path := self._place(node, ".nii"), image)
        return path

    def export_segments(self, node: Node, grid: Geometry) -> Path | None:
        if node is None:
            return None
        write_segments(path := self._place(node, ".seg.nrrd"), segments_of(node, grid))
        return path

    def start(self, command: str, options: Mapping[str, Any], load: Callable[[], Any]) -> "Task":
        """`load` puts the job's outputs into the scene."""
        given = {
            name: value
            for name, value in {"output": self.output, **options}.items()
            if value is not None
        }
        request = json.dumps({"command": command, "options": given}, default=_plain)
        (self.folder / JOB).write_text(request, encoding="utf-8")
        (self.folder / STATUS).touch()
        arguments = [
            packages.interpreter(),
            "-c",
            _START,
            str(Path(shortpet.__file__).parent.parent),
            str(self.folder),
        ]
        self._load = load
        self._process = slicer.util.launchConsoleProcess(
            arguments, useStartupEnvironment=bool(packages.chosen_interpreter())
        )
        return self

    def poll(self) -> bool:
        """Bring `status` up to date. True once the worker has ended."""
        ended = self._process.poll() is not None
        with (self.folder / STATUS).open("rb") as stream:
            stream.seek(self._read_bytes)
            for line in (line for line in stream if line.endswith(b"\n")):
                self.status |= json.loads(line)
                self._read_bytes += len(line)
        return ended

    def tables(self) -> dict[str, Table]:
        return {name: Table.from_dict(table) for name, table in self.status["tables"].items()}

    def _in_scene_terms(self, text: str) -> str:
        for path, name in self._names.items():
            text = text.replace(str(path), name)
        return text

    def result(self) -> Any:
        try:
            if "error" in self.status:
                raise InputError(self._in_scene_terms(self.status["error"]))
            if "finished" not in self.status:
                log = self.folder / LOG
                said = (
                    log.read_text(errors="replace") if log.exists() else self._process.stdout.read()
                )
                raise RuntimeError(
                    "The worker stopped without a result (status "
                    f"{self._process.returncode}).\n{said[-2000:]}"
                )
            for warning in self.status["warnings"]:
                warn(self._in_scene_terms(warning))
            return self._load()
        finally:
            self._clean_up()

    def wait(self, progress: Progress = silent) -> Any:
        try:
            while not self.poll():
                progress(self.status["fraction"], self.status["message"])
                time.sleep(0.02)
        except (Cancelled, KeyboardInterrupt):
            self.cancel()
            raise
        return self.result()

    def cancel(self) -> None:
        """Ask first.

        Killing Slicer's launcher would leave its Python running, so that is ended by its own ID.
        """
        (self.folder / CANCEL).touch()
        deadline = time.monotonic() + _GRACE_S
        while not self.poll() and time.monotonic() < deadline:
            time.sleep(0.02)
        if not self.poll():
            with contextlib.suppress(OSError):
                os.kill(self.status.get("pid", self._process.pid), signal.SIGTERM)
            self._process.kill()
        self._clean_up()

    def _clean_up(self) -> None:
        self._process.wait()
        self._process.stdout.close()
        self._scratch.cleanup()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(Path(value).absolute())
