"""Result tables as CSV."""

import csv
from pathlib import Path

from shortpet.core.table import Cell, Table


def csv_text(cell: Cell) -> str:
    if cell is None:
        return ""
    if isinstance(cell, str):
        # A spreadsheet would run a segment's name as a formula.
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
    return f"{cell:.8g}" if isinstance(cell, float) else str(cell)


def write_csv(path: Path, table: Table) -> None:
    names = [column.name for column in table.columns]
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(names)
        writer.writerows([csv_text(row.get(name)) for name in names] for row in table.rows)


def describe_columns(table: Table) -> dict[str, dict[str, str]]:
    return {c.name: {"unit": c.unit, "description": c.description} for c in table.columns}
