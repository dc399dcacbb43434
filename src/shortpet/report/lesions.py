"""Report sections on segments."""

from collections.abc import Sequence
from dataclasses import replace

from shortpet.core.segments import Segments
from shortpet.core.table import Table
from shortpet.core.volume import Volume
from shortpet.evaluation.percist import ReadVisit
from shortpet.imaging.resample import segments_on
from shortpet.report.page import Picture, Section
from shortpet.report.views import outline, projections


def measure_section(volume: Volume, segments: Segments, tables: Sequence[Table]) -> Section:
    picture = Picture.of(
        projections({"Maximum projection": volume}, segments), "The segments on the measured image."
    )
    return Section("Measures", volume.scan.notes, [picture], tables, volume.scan.made_by)


def percist_section(visits: Sequence[ReadVisit], verdict: str, tables: Sequence[Table]) -> Section:
    images = {"Baseline": visits[0].sul, "Follow-up": visits[1].sul}
    figure = projections(images, top=3 * visits[0].summary.reference_mean)
    for axes, visit in zip(figure.axes, visits, strict=False):
        marked = replace(visit.lesions, items=[*visit.lesions, visit.reference.segment])
        outline(axes, segments_on(marked, visit.sul.geometry))
    picture = Picture.of(
        figure,
        "Lesions and reference region at each visit, in one window. Check that the reference "
        "lies in healthy tissue.",
    )
    return Section(
        "Response",
        [verdict],
        [picture],
        tables,
        visits[1].summary.made_by or visits[0].summary.made_by,
    )
