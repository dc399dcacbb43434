"""One self-contained HTML page. Every text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from shortpet.core.table import Table, shown
from shortpet.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_ROWS = 300


@dataclass(frozen=True)
class Picture:
    png: bytes
    caption: str

    @classmethod
    def of(cls, figure: "Figure", caption: str) -> "Picture":
        stream = io.BytesIO()
        figure.savefig(stream, format="png", dpi=100, pil_kwargs={"compress_level": 3})
        return cls(stream.getvalue(), caption)


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    pictures: Sequence[Picture] = ()
    tables: Sequence[Table] = ()
    made_by: str | None = None
    """The network behind its images, if any."""


def write_report(
    folder: Path,
    title: str,
    sections: Sequence[Section],
    warnings: Sequence[str],
    name: str = "report.html",
) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("shortpet.report", "."), autoescape=True, trim_blocks=True
    )
    templates.filters |= {
        "shown": shown,
        "base64": lambda png: base64.b64encode(png).decode(),
        "filled": lambda table: [
            c for c in table.columns if any(cell is not None for cell in table[c.name])
        ],
    }
    page = templates.get_template("page.html").render(
        title=title, sections=sections, warnings=warnings, version=__version__, max_rows=_MAX_ROWS
    )
    (folder / name).write_text(page, encoding="utf-8")
