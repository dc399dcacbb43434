"""Turku PET Centre's DFT files."""

import re
from pathlib import Path

from shortpet.core.errors import InputError
from shortpet.io.delimited import TextTable
from shortpet.io.reading import read_text, reading


def read_dft(path: Path) -> TextTable:
    """As a table whose headings carry the units. The header is names, study, unit and times."""
    with reading(path, "a Turku DFT file"):
        numbered = enumerate(map(str.strip, read_text(path).splitlines()), 1)
        lines = [(number, line) for number, line in numbered if line and not line.startswith("#")]
        names, _, units, times = (line for _, line in lines[:4])
        if not (clock := re.match(r"(times?)\s*\((\w+)\)", times, re.IGNORECASE)):
            raise InputError("Its fourth line must begin `Times (min)` or `Time (min)`.")
        header = [
            f"{name} [{clock[2]}]"
            for name in (("start", "end") if len(clock[1]) == 5 else ("time",))
        ]
        unit = units.split()[0]
        suffix = "" if unit in (".", "unknown") else f" [{unit}]"
        header += [
            name.strip() + suffix for name in names.split("\t" if "\t" in names else None)[1:]
        ]
        return TextTable(header, [(number, line.split()) for number, line in lines[4:]], "\t")
