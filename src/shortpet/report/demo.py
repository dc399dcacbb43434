"""The parts of the demo's report that need the simulation's truth."""

from shortpet.core.segments import Segments
from shortpet.core.table import MADE_BY, SEGMENT, Column, Row, Table, stacked
from shortpet.core.volume import Volume
from shortpet.evaluation.images import ImagePair, image_metrics
from shortpet.report.page import Picture, Section
from shortpet.report.views import projections


def against_truth(truth: Volume, patlak: Volume, predicted: Volume, regions: Segments) -> Table:
    columns = [
        Column("true", "True Ki", "1/min", "Noise-free Patlak over 20-70 min with the true input"),
        Column("patlak", "Patlak", "1/min", "From the passes, with the input read in the aorta"),
        Column("patlak_error", "Error", "%", "Against the truth"),
        Column("predicted", "Predicted", "1/min", "From the last three passes"),
        Column("predicted_error", "Error", "%", "Against the truth"),
    ]
    rows: list[Row] = []
    for region in regions:
        true, fitted, guessed = (
            float(region.values(image.voxels).mean()) for image in (truth, patlak, predicted)
        )
        cells = (
            true,
            fitted,
            round(100 * (fitted / true - 1), 1),
            guessed,
            round(100 * (guessed / true - 1), 1),
        )
        rows.append(
            {
                "segment": region.name,
                "made_by": predicted.scan.made_by,
                **{c.name: x for c, x in zip(columns, cells, strict=True)},
            }
        )
    return Table("Regional Ki against the truth", [SEGMENT, *columns, MADE_BY], rows)


def enhancement_section(full: Volume, short: Volume, enhanced: Volume) -> Section:
    tests = {"30 seconds": short, "Enhanced": enhanced}
    metrics = {
        name: image_metrics(ImagePair.of(full, image)).only(("mae", "me", "psnr", "ssim"))
        for name, image in tests.items()
    }
    table = stacked(metrics, Column("image", "Image", "", "Compared with the full scan", text=True))
    picture = Picture.of(
        projections({**tests, "Full scan": full}, top=8), "Maximum projections in one window."
    )
    return Section(
        "PETExtremeEnhance: A 30-second scan",
        pictures=[picture],
        tables=[table],
        made_by=enhanced.scan.made_by,
    )
