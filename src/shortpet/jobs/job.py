"""What every job shares: a record of the run, and outputs that appear only when complete."""

import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import tyro

from shortpet.core.errors import InputError, collecting_warnings
from shortpet.core.files import names_sif, sidecar_path
from shortpet.core.options import ScanOptions
from shortpet.core.progress import Progress, silent
from shortpet.core.table import Table
from shortpet.io.tables import describe_columns, write_csv
from shortpet.version import __version__

OutputFile = Annotated[Path, tyro.conf.arg(aliases=["-o"], metavar="FILE")]
OutputFolder = Annotated[Path, tyro.conf.arg(aliases=["-o"], metavar="DIR")]

ImageFormat = Literal["nii.gz", "nii", "nrrd", "dcm"]
Point = tuple[float, float, float]
RECORD = "record.json"
RECORD_FORMAT = 1


@dataclass
class Outcome:
    files: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """What to tell the user."""
    tables: dict[str, Table] = field(default_factory=dict)
    """By file name. The first is the job's main result."""
    complete: bool = True


@dataclass
class Stage:
    """Where a job writes while it works."""

    folder: Path
    job: "Job"
    outcome: Outcome
    results: dict[str, Any] = field(default_factory=dict)
    """What the job wants in its record besides its settings."""

    def write_table(self, name: str, table: Table) -> None:
        write_csv(self.folder / f"{name}.csv", table)
        self.outcome.tables[name] = table
        self.results.setdefault("columns", {})[f"{name}.csv"] = describe_columns(table)

    def record(self) -> dict[str, Any]:
        return {
            "format_version": RECORD_FORMAT,
            "version": __version__,
            "command": self.job.command,
            "settings": self.job.settings(),
            "warnings": self.outcome.warnings,
            **self.results,
        }


@dataclass(frozen=True, kw_only=True)
class Job:
    command: ClassVar[str]
    writes_folder: ClassVar[bool] = True
    batch_name: ClassVar[str] = ""
    """Of the output within a case's folder, for a job that writes a file."""

    def work(self, stage: Stage, progress: Progress) -> None:
        """Write each output into `stage.folder`, under its final name."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = json.loads(json.dumps(asdict(self), default=str))
        return settings

    def inputs(self) -> Iterator[Path]:
        for name, value in vars(self).items():
            for item in value if isinstance(value, tuple) else [value]:
                if isinstance(item, Path) and name != "output":
                    yield item
                elif isinstance(item, ScanOptions) and names_sif(item.frame_times):
                    yield Path(str(item.frame_times))

    def run(self, progress: Progress = silent) -> Outcome:
        """Do the work. If it fails or is cancelled, nothing has been written."""
        output: Path | None = getattr(self, "output", None)
        if output is None:
            folder = Path(tempfile.gettempdir())
        else:
            self._check_output(output)
            folder = output if self.writes_folder else output.parent
        # On the output's own disk, so that finishing is a rename.
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.is_dir())
        with (
            tempfile.TemporaryDirectory(prefix=".shortpet-partial-", dir=nearest) as scratch,
            collecting_warnings() as warnings,
        ):
            stage = Stage(Path(scratch), self, Outcome(warnings=warnings))
            self.work(stage, progress)
            progress(1.0, "Finishing")
            if output is not None:
                stage.outcome.files = self._publish(stage, folder)
        return stage.outcome

    def _check_output(self, output: Path) -> None:
        if output.exists() and output.is_dir() != self.writes_folder:
            wanted = "a folder" if self.writes_folder else "a file"
            raise InputError(f"{output}: The output must be {wanted}, and this is not one.")
        if not self.writes_folder:
            self._protect_inputs([output])

    def _protect_inputs(self, targets: list[Path]) -> None:
        for source in self.inputs():
            for kept in (source, sidecar_path(source)) if source.is_file() else [source]:
                for target in targets:
                    both_exist = target.exists() and kept.exists()
                    if target.resolve() == kept.resolve() or (both_exist and target.samefile(kept)):
                        raise InputError(
                            f"{target}: Writing it would alter the input {source}. "
                            "Choose another output name."
                        )

    def _publish(self, stage: Stage, folder: Path) -> list[Path]:
        # A sidecar goes first, so that no image is ever seen without its unit.
        names = sorted(
            os.listdir(stage.folder), key=lambda name: (not name.endswith(".json"), name)
        )
        outdated = []
        if self.writes_folder:
            record = json.dumps({**stage.record(), "files": names}, indent=1)
            (stage.folder / RECORD).write_text(record + "\n", encoding="utf-8")
            outdated = [folder / name for name in self._earlier_files(folder) if name not in names]
            names.append(RECORD)
        targets = [folder / name for name in names]
        self._protect_inputs(targets + outdated)
        folder.mkdir(parents=True, exist_ok=True)
        for path in [folder / RECORD] * self.writes_folder + outdated:
            if path.is_file():
                path.unlink()
        for target in targets:
            _move(stage.folder / target.name, target)
        return targets

    def _earlier_files(self, folder: Path) -> list[str]:
        """What this command wrote here before, which must not pass for part of the new result."""
        try:
            earlier = json.loads((folder / RECORD).read_text(encoding="utf-8"))
            return [
                Path(name).name for name in earlier["files"] if earlier["command"] == self.command
            ]
        except (OSError, ValueError, KeyError, TypeError):
            return []


def _move(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir():
        for child in source.iterdir():
            _move(child, target / child.name)
    else:
        source.replace(target)
