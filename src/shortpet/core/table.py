"""The one source of every CSV, HTML and Slicer table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

Cell = str | int | float | None
Row = dict[str, Cell]


@dataclass(frozen=True)
class Column:
    name: str
    """Stable: users script against it."""
    title: str
    unit: str
    description: str
    text: bool = False


NOTE = Column("note", "Note", "", "Why a value is blank, and anything else to know", text=True)


MADE_BY = Column(
    "made_by", "Made by", "", "The network that made the image; blank if measured", text=True
)
CASE = Column("case", "Case", "", "As named in the cohort file", text=True)
SEGMENT = Column(
    "segment", "Segment", "", "The segment's name, or its value in a label map", text=True
)


def shown(cell: Cell) -> str:
    """For reading; files keep more digits."""
    if isinstance(cell, float):
        return f"{cell:.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
    return "" if cell is None else str(cell)


def ratio(numerator: Cell, denominator: Cell, factor: float = 1.0) -> float | None:
    """None unless both are numbers and the denominator is positive."""
    if (
        isinstance(numerator, int | float)
        and isinstance(denominator, int | float)
        and denominator > 0
    ):
        return factor * numerator / denominator
    return None


@dataclass(frozen=True)
class Table:
    """An undefined value is None, never 0, and the row's `note` gives the reason."""

    title: str
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Cell]]

    def __post_init__(self) -> None:
        names = {column.name for column in self.columns}
        for row in self.rows:
            if unknown := row.keys() - names:
                raise KeyError(f"{self.title} has no column {sorted(unknown)}")
            if any(isinstance(cell, float) and not math.isfinite(cell) for cell in row.values()):
                raise ValueError(f"{self.title}: an undefined value must be None, in {row}")

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Table":
        """The inverse of `dataclasses.asdict`."""
        return cls(
            stored["title"], [Column(**column) for column in stored["columns"]], stored["rows"]
        )

    def where(self, name: str, *wanted: Cell) -> "Table":
        """The rows that have one of the wanted cells in that column."""
        return replace(self, rows=[row for row in self.rows if row.get(name) in wanted])

    def only(self, names: Sequence[str]) -> "Table":
        """Those of the named columns that it has."""
        rows = [{name: cell for name, cell in row.items() if name in names} for row in self.rows]
        return Table(self.title, [column for column in self.columns if column.name in names], rows)

    def __getitem__(self, name: str) -> list[Cell]:
        """One column's cells."""
        if all(column.name != name for column in self.columns):
            raise KeyError(name)
        return [row.get(name) for row in self.rows]


def stacked(tables: Mapping[str, Table], key: Column = CASE) -> Table:
    """One table from several, each row under its table's name.

    A table without rows gets a blank one.
    """
    columns: dict[str, Column] = {}
    for column in (column for table in tables.values() for column in table.columns):
        if columns.setdefault(column.name, column).unit != column.unit:
            columns[column.name] = replace(column, unit="as in unit")
    rows = [{key.name: name, **row} for name, table in tables.items() for row in table.rows or [{}]]
    return Table(
        next((table.title for table in tables.values()), ""), [key, *columns.values()], rows
    )
