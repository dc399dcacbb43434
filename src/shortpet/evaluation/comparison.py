"""Everything that one comparison of two images yields."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from shortpet.core.arrays import Array
from shortpet.core.errors import InputError
from shortpet.core.segments import Segments
from shortpet.core.table import Table
from shortpet.core.volume import Volume
from shortpet.evaluation.detection import (
    detected_against_missed,
    detection,
    differences,
    no_detection,
)
from shortpet.evaluation.images import ImagePair, image_metrics, region_errors
from shortpet.evaluation.matching import Reading, compare_lesions
from shortpet.evaluation.references import Reference, find_reference, organ_spheres
from shortpet.imaging.resample import segments_on


@dataclass(frozen=True, eq=False)
class Comparison:
    pair: ImagePair
    marked: Segments
    """The reference's segments, on its grid."""
    liver: Reference | None
    tables: dict[str, Table]
    """By the name of their CSV file."""


def compare(
    reference: Volume,
    test: Volume,
    reading: Reading | None = None,
    body: Array | None = None,
    liver_centre: ArrayLike | None = None,
) -> Comparison:
    """Voxel metrics inside `body`, and lesion tables for whatever the `reading` holds."""
    reading, grid = reading or Reading(), reference.geometry
    if reading.test is not None and reading.reference is None:
        raise InputError("Test segments need --reference-segments to be matched against.")
    pair = ImagePair.of(reference, test, body)
    marked = segments_on(reading.reference or Segments(grid, []), grid)
    liver = None
    if reference.unit.is_activity and (marked.items or reading.test):
        liver = find_reference(reference, marked, centre=liver_centre)
    lesions = compare_lesions(pair, reading, liver)
    regions = list(marked)
    if reading.organs is not None:
        organs = segments_on(reading.organs, grid)
        regions += [*organ_spheres(organs), *organs]
    case = {"": lesions.rows}
    tables = {
        "image_metrics": image_metrics(pair),
        "lesions": lesions,
        "detection": no_detection("Detection needs segments of both images.")
        if reading.test is None
        else detection(case),
        "regions": region_errors(pair, Segments(grid, regions)),
        "differences": differences(case),
    }
    if reading.test is not None:
        tables["detected_against_missed"] = detected_against_missed(case)
    return Comparison(pair, marked, liver, tables)
