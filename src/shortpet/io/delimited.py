"""Numeric tables as spreadsheets and people save them."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.io.reading import read_text, reading

MISSING = {"", "n/a", "na", "nan", "#n/a", ".", "-", "null"}
_GROUPED = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


@dataclass(frozen=True)
class TextTable:
    header: Sequence[str]
    rows: Sequence[tuple[int, Sequence[str]]]
    """Line numbers and cells."""
    delimiter: str

    def texts(self, column: int) -> list[str]:
        return [cells[column] if column < len(cells) else "" for _, cells in self.rows]

    def with_units_in_header(self) -> "TextTable":
        """Spreadsheets often have the units in a row of their own."""
        if not self.rows or any(re.search(r"^[^a-zA-Z]*\d", cell) for cell in self.rows[0][1]):
            return self
        units = [cell.strip("[]() ") for cell in self.rows[0][1]]
        header = [
            f"{name} [{unit}]" if unit and not re.search(r"[\[(]", name) else name
            for name, unit in zip_longest(self.header, units, fillvalue="")
        ]
        return TextTable(header, self.rows[1:], self.delimiter)

    def numbers(self, column: int) -> Array:
        """NaN where a cell is blank or marked as missing."""
        decimal = self._decimal_mark(column)
        values = []
        for (line, _), text in zip(self.rows, self.texts(column), strict=True):
            try:
                values.append(np.nan if text.lower() in MISSING else _number(text, decimal))
            except ValueError:
                raise InputError(
                    f"Line {line}: {text!r} under {self.header[column]!r} is not a number. "
                    "Correct it, or leave the cell empty."
                ) from None
        return np.array(values)

    def _decimal_mark(self, column: int) -> str:
        own = self.texts(column)
        everything = [cell for _, cells in self.rows for cell in cells]
        if self.delimiter != ";" and not any("," in cell for cell in everything):
            return "."
        for cells in (own, everything):
            if len(marks := {mark for cell in cells if (mark := _evident_decimal_mark(cell))}) == 1:
                return marks.pop()
        for (line, _), text in zip(self.rows, own, strict=True):
            if "," in text or (self.delimiter == ";" and _GROUPED["."].fullmatch(text)):
                raise InputError(
                    f"Line {line}: the mark in {text!r} may be a decimal mark or may group "
                    "thousands. Save the numbers with one decimal mark and no grouping."
                )
        return "."


def _evident_decimal_mark(text: str) -> str | None:
    """None where the text has no mark, or reads both ways like 1,234."""
    readings = set()
    for mark in ".,":
        try:
            _number(text, mark)
            readings.add(mark)
        except ValueError:
            continue
    return readings.pop() if len(readings) == 1 else None


def plain_number(text: str) -> str:
    """A lone number with a decimal point and no grouping; as it is if that cannot be told."""
    mark = _evident_decimal_mark(text)
    return repr(_number(text, mark)) if mark else text


def _number(text: str, decimal: str) -> float:
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", text).replace("−", "-")
    group = "," if decimal == "." else "."
    if _GROUPED[group].fullmatch(text):
        text = text.replace(group, "")
    if group in text or "_" in text or not np.isfinite(value := float(text.replace(decimal, "."))):
        raise ValueError(text)
    return value


def read_table(path: Path, is_header: Callable[[Sequence[str]], bool], expected: str) -> TextTable:
    """The rows under the first line that `is_header`, whatever the delimiter."""
    with reading(path, "a table"):
        lines = read_text(path).splitlines(keepends=True)
        for start, line in enumerate(lines[:100]):
            for delimiter in "\t;,":
                header = [cell.strip() for cell in _cells([line], delimiter)[0]]
                if sum(map(bool, header)) > 1 and is_header(header):
                    return TextTable(header, _rows(lines, start + 1, delimiter, header), delimiter)
        raise InputError(f"No header line was found. It needs {expected}.")


def _cells(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _is_comment(cells: Sequence[str]) -> bool:
    """A case may be called #12, and a spreadsheet writes #DIV/0!."""
    return cells[0].startswith("#") and (cells[0][1:2] in ("", " ", "#") or not any(cells[1:]))


def _rows(
    lines: Sequence[str], start: int, delimiter: str, header: Sequence[str]
) -> list[tuple[int, Sequence[str]]]:
    rows: list[tuple[int, Sequence[str]]] = []
    for line, raw in enumerate(_cells(lines[start:], delimiter), start + 1):
        cells = [cell.strip() for cell in raw]
        if not any(cells) or cells == header or _is_comment(cells):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"Line {line} has more cells than the header. With decimal commas, "
                "separate the cells by semicolons or tabs."
            )
        rows.append((line, cells))
    return rows
