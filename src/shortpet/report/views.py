"""Pictures of images, seen from the front with the patient's right on the left."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from shortpet.core.arrays import Array, bounding_box, grown
from shortpet.core.segments import Segments
from shortpet.core.volume import Volume
from shortpet.imaging.body import display_maximum
from shortpet.imaging.orientation import AxialView
from shortpet.imaging.resample import segments_on
from shortpet.imaging.smoothing import finite

BLUE, ORANGE, GREY = "#1f6fb2", "#e0701a", "#8a93a0"
_MOST_LABELS = 30


def panels(
    count: int, height: float, width: float = 11.0, rows: int = 1
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = list(figure.subplots(rows, -(-count // rows), squeeze=False).ravel())
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    for unused in axes[count:]:
        unused.set_axis_off()
    return figure, axes[:count]


def show_plane(
    axes: Axes,
    plane: Array,
    spacing: tuple[float, float],
    title: str,
    top: float,
    signed: bool = False,
) -> AxesImage:
    """Rows run upwards. Positions on the axes are voxel indices."""
    axes.set_axis_off()
    axes.set_title(title, fontsize=10, parse_math=False)
    colours, low = ("RdBu_r", -top) if signed else ("gray_r", 0)
    return axes.imshow(
        plane, colours, vmin=low, vmax=top, origin="lower", aspect=spacing[0] / spacing[1]
    )


def projections(
    images: Mapping[str, Volume], segments: Segments | None = None, top: float | None = None
) -> Figure:
    """Maximum projections in one window, with the segments outlined on the first."""
    first = next(iter(images.values()))
    top = top or display_maximum(first)
    figure, axes = panels(len(images), 5.2, min(1.2 + 2.7 * len(images), 11))
    for each, (title, volume) in zip(axes, images.items(), strict=True):
        view = AxialView.of(volume.geometry)
        plane = view.apply(finite(volume.voxels)).max(axis=1)
        drawn = show_plane(each, plane, (view.spacing[0], view.spacing[2]), title, top)
        if (seen := plane > 0.1 * top).any():
            columns = grown(bounding_box(seen), (0, 4), seen.shape)[1]
            each.set_xlim(columns.start - 0.5, columns.stop - 0.5)
    if segments:
        outline(axes[0], segments_on(segments, first.geometry))
    figure.colorbar(drawn, ax=axes, shrink=0.6, label=first.unit.value)
    return figure


def outline(axes: Axes, segments: Segments) -> None:
    view = AxialView.of(segments.geometry)
    shape = np.take(segments.geometry.shape, view.order)
    for segment in (segment for segment in segments if segment.voxel_count):
        box = [segment.box[axis] for axis in view.order]
        corner = [
            shape[n] - part.stop if n in view.flips else part.start for n, part in enumerate(box)
        ]
        shadow = np.pad(view.apply(segment.mask).any(axis=1), 1)
        rows, columns = (
            np.arange(size) + start - 1
            for size, start in zip(shadow.shape, corner[::2], strict=True)
        )
        axes.contour(columns, rows, shadow, [0.5], colors=ORANGE, linewidths=0.9)
        if len(segments) <= _MOST_LABELS:
            axes.text(
                columns[-1],
                rows.mean(),
                segment.name[:22],
                color=BLUE,
                fontsize=7,
                va="center",
                parse_math=False,
            ).set_in_layout(False)
