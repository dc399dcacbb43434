"""Means and standard deviations over the rows of a table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shortpet.core.table import Cell, Column, Row, Table


def grouped(table: Table, keys: Sequence[str], name: str) -> dict[tuple[Cell, ...], list[float]]:
    """A column's numbers for each combination of the key columns."""
    groups: dict[tuple[Cell, ...], list[float]] = {}
    for row in table.rows:
        if isinstance(value := row.get(name), int | float):
            groups.setdefault(tuple(row.get(key) for key in keys), []).append(value)
    return groups


def summarised(table: Table, keys: Sequence[str], names: Sequence[str], title: str) -> Table:
    known = {column.name: column for column in table.columns}
    columns = [*(known[key] for key in keys), Column("n", "n", "", "Rows summarised")]
    rows: dict[tuple[Cell, ...], Row] = {}
    for name in names:
        columns += [
            replace(known[name], name=f"{name}_mean"),
            replace(known[name], name=f"{name}_sd", title="SD"),
        ]
        for group, values in grouped(table, keys, name).items():
            row = rows.setdefault(group, {**dict(zip(keys, group, strict=True)), "n": len(values)})
            row[f"{name}_mean"] = float(np.mean(values))
            row[f"{name}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return Table(title, columns, list(rows.values()))
