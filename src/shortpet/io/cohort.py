"""Cohort files: one row a case, one column for each input or option."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shortpet.core.errors import InputError
from shortpet.core.table import Column, Table
from shortpet.io.delimited import MISSING, read_table
from shortpet.io.reading import about
from shortpet.io.tables import write_csv

MAX_CASES = 100_000
SEVERAL = "|"
"""Separates several paths in one cell."""


@dataclass(frozen=True)
class Case:
    name: str
    cells: dict[str, str]
    """The cells that are not blank, by column, with `_` for spaces and hyphens in its name."""
    folder: Path

    def paths(self, column: str) -> tuple[Path, ...]:
        """Relative to the cohort file, with either kind of slash."""
        typed = (text.strip().strip('"') for text in self.cells.get(column, "").split(SEVERAL))
        return tuple(
            self.folder / Path(text.replace("\\", "/")).expanduser() for text in typed if text
        )

    def path(self, column: str) -> Path | None:
        paths = self.paths(column)
        if len(paths) > 1:
            raise InputError(f"The column {column!r} takes one path, and has {len(paths)}.")
        return paths[0] if paths else None

    def required_path(self, column: str) -> Path:
        if (path := self.path(column)) is None:
            raise InputError(f"The column {column!r} is missing or empty. Give a path there.")
        return path


def _column(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip(" -").lower())


def _is_header(cells: Sequence[str]) -> bool:
    return "case" in map(_column, cells)


def read_cohort(path: Path) -> list[Case]:
    table = read_table(path, _is_header, "a `case` column, and one for each input such as `pet`")
    columns = [_column(heading) for heading in table.header]
    cases = []
    with about(path):
        if not 0 < len(table.rows) <= MAX_CASES:
            raise InputError(f"It lists {len(table.rows):,} cases. It needs 1 to {MAX_CASES:,}.")
        for line, row in table.rows:
            cells = {
                column: cell
                for column, cell in zip(columns, row, strict=False)
                if column and cell and (column == "case" or cell.lower() not in MISSING - {"."})
            }
            if "case" not in cells:
                raise InputError(f"Line {line} has no case name. Give it one.")
            cases.append(Case(cells.pop("case"), cells, path.parent))
        for kind, names in (("column", columns), ("case", [case.name for case in cases])):
            name, count = Counter(name.casefold() for name in names if name).most_common(1)[0]
            if count > 1:
                raise InputError(
                    f"The {kind} {name!r} is there {count} times. Rename or remove one."
                )
    return cases


def write_cohort(path: Path, rows: Sequence[Mapping[str, str]]) -> None:
    names = dict.fromkeys(name for row in rows for name in row)
    write_csv(
        path, Table("Cohort", [Column(name, name, "", "", text=True) for name in names], rows)
    )
