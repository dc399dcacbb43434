"""Segments from label maps, Slicer's `.seg.nrrd` and RT structure sets."""

from os import PathLike
from pathlib import Path

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.files import sidecar_path
from shortpet.core.geometry import Geometry
from shortpet.core.segments import Segment, Segments
from shortpet.io.delimited import read_table
from shortpet.io.formats import format_of, read_array
from shortpet.io.reading import reading


def read_segments(path: str | PathLike[str], contour_grid: Geometry | None = None) -> Segments:
    """Masks stay on their own grid. Contours have none, and are filled on `contour_grid`."""
    path = Path(path)
    kind = format_of(path)
    if kind == "dicom":
        from shortpet.io.dicom.rtstruct import read_rtstruct

        return read_rtstruct(path, contour_grid)
    with reading(path, "a segmentation"):
        if kind == "nrrd":
            from shortpet.io.nrrd import read_nrrd

            layers, geometry, fields = read_nrrd(path)
            if "Segment0_ID" in fields or "Segment0_Name" in fields:
                return _slicer_segments(layers, geometry, fields)
        else:
            layers, geometry, slope = read_array(path)
            layers = layers if slope == 1 else layers * slope
        if len(layers) > 1:
            raise InputError(f"It has {len(layers)} frames. A label map is a single 3D image.")
        return Segments.from_labels(layers[0], geometry, _label_names(path))


def _label_names(path: Path) -> dict[int, str]:
    """From the BIDS table `X_dseg.tsv`, if the label map is `X_dseg` and has one."""
    listing = sidecar_path(path, ".tsv")
    if not (listing.stem.endswith("_dseg") and listing.is_file()):
        return {}
    table = read_table(listing, lambda cells: {"index", "name"} <= {c.lower() for c in cells}, "the columns `index` and `name`")
    index, name = map([cell.lower() for cell in table.header].index, ("index", "name"))
    with reading(listing, "a table of label names"):
        return {int(n): text for n, text in zip(table.numbers(index), table.texts(name), strict=True) if text}


def _slicer_segments(layers: Array, geometry: Geometry, fields: dict[str, str]) -> Segments:
    by_layer = [{s.name: s for s in Segments.from_labels(layer, geometry)} for layer in layers]
    segments: list[Segment] = []
    while any(f"Segment{len(segments)}_{key}" in fields for key in ("ID", "Name")):
        prefix = f"Segment{len(segments)}_"
        name = fields.get(prefix + "Name") or fields[prefix + "ID"]
        # Files from before shared label maps have one layer a segment and no label values.
        layer = by_layer[int(fields.get(prefix + "Layer", len(segments) % len(layers)))]
        found = layer.get(fields.get(prefix + "LabelValue", "1"))
        segments.append(Segment(name, found.box, found.mask) if found else Segment.empty(name))
    return Segments(geometry, segments)
