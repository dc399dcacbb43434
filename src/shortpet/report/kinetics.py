"""Report sections that let a physicist judge a Patlak fit."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from shortpet.core.segments import Segments
from shortpet.imaging.body import display_maximum
from shortpet.imaging.orientation import AxialView
from shortpet.imaging.resample import segments_on
from shortpet.kinetics.analysis import KineticAnalysis
from shortpet.kinetics.image_input import ImageInput
from shortpet.kinetics.region_fits import RegionPatlak
from shortpet.report.page import Picture, Section
from shortpet.report.views import BLUE, GREY, ORANGE, panels, show_plane

_MOST_PLOTS = 12


def _maps(result: KineticAnalysis) -> Figure:
    patlak = result.patlak
    view, ki_top = AxialView.of(patlak.ki.geometry), display_maximum(patlak.ki)
    ki = np.nan_to_num(view.apply(patlak.ki.voxels))
    j = int(np.minimum(ki, ki_top)[::4, :, ::2].sum(axis=(0, 2)).argmax())
    planes = {
        "Ki, maximum projection, 1/min": (ki.max(axis=1), 2 * ki_top),
        "Ki, 1/min": (ki[:, j], ki_top),
        "Standard error, 1/min": (view.apply(patlak.ki_se.voxels)[:, j], ki_top / 4),
        "Intercept, mL/mL": (view.apply(patlak.intercept.voxels)[:, j], 1.2),
    }
    figure, axes = panels(len(planes), 5.2)
    for each, (title, (plane, top)) in zip(axes, planes.items(), strict=True):
        drawn = show_plane(each, plane, (view.spacing[0], view.spacing[2]), title, top)
        figure.colorbar(
            drawn, ax=each, shrink=0.8, location="bottom", pad=0.01, ticks=[0, top / 2, top]
        )
    return figure


def _input(result: KineticAnalysis) -> Figure:
    curve, sampled, timing = result.patlak.input_function, result.from_image, result.patlak.timing
    figure, axes = panels(2, 3.2)
    for each, until_min in zip(axes, (5, curve.end_s / 60), strict=True):
        each.plot(curve.time_s / 60, curve.values, color=BLUE, label="As used")
        if sampled:
            each.plot(
                sampled.samples.middle_s / 60,
                sampled.samples.values,
                ".",
                color=ORANGE,
                label="In the blood pool",
            )
        each.set(xlim=(0, until_min), xlabel="Minutes after injection", ylabel=curve.unit.value)
    axes[1].axvspan(
        timing.start_s.min() / 60, timing.end_s.max() / 60, color=GREY, alpha=0.15, label="Fitted"
    )
    axes[1].set_ylim(0, 1.3 * max(float(curve.at(min(240.0, curve.end_s))), curve.values[-1]))
    axes[1].legend(frameon=False)
    return figure


def _pool(sampled: ImageInput) -> Figure | None:
    image = sampled.image
    view = AxialView.of(image.geometry)
    mask = view.apply(
        segments_on(Segments(sampled.pool.grid, [sampled.pool.segment]), image.geometry).union()
    )
    if not mask.any():
        return None
    values, inside = view.apply(image.voxels), np.argwhere(mask)
    centre = inside[np.linalg.norm(inside - inside.mean(axis=0), axis=1).argmin()]
    figure, axes = panels(3, 3.2)
    for axis, title in enumerate(("Axial", "Coronal", "Sagittal")):
        spacing = np.delete(view.spacing, axis)
        show_plane(
            axes[axis],
            values.take(centre[axis], axis),
            tuple(spacing),
            title,
            1.6 * np.nanmean(values[mask]),
        )
        axes[axis].contour(mask.take(centre[axis], axis), [0.5], colors=ORANGE, linewidths=1)
    axes[0].invert_yaxis()
    return figure


def _patlak_plots(plots: Sequence[RegionPatlak]) -> Figure:
    rows = -(-len(plots) // 4)
    figure, axes = panels(len(plots), 2.8 * rows, rows=rows)
    for each, plot in zip(axes, plots, strict=True):
        for chosen, colour in ((~plot.fitted, GREY), (plot.fitted, BLUE)):
            each.plot(plot.x[chosen], plot.y[chosen], ".", color=colour)
        title = plot.curve.name[:28]
        if plot.line:
            ends = np.array([0, np.nanmax(plot.x)])
            each.plot(ends, plot.line[0] * ends + plot.line[1], color=ORANGE, linewidth=1)
            title += f"\nKi {plot.line[0]:.5f} ± {plot.line[2]:.5f}"
        each.set_title(title, fontsize=10, parse_math=False)
        each.set(xlabel="Patlak time, min", ylabel="Tissue / input")
    return figure


def _frames(result: KineticAnalysis) -> Figure:
    frames = result.frames
    figure, axes = panels(2 if frames.motion else 1, 3.0)
    for frame, use in zip(frames.frames, frames.uses, strict=True):
        height = frame.geometry.to_ras([(k, 0, 0) for k in range(frame.geometry.shape[0])])[:, 2]
        start, end = frame.timing.start_s[0] / 60, frame.timing.end_s[0] / 60
        axes[0].fill_betweenx(
            height,
            start,
            end,
            color=BLUE if use == "fitted" else GREY,
            linewidth=0,
        )
    axes[0].set(xlabel="Minutes after injection", ylabel="Towards the head, mm")
    if frames.motion:
        axes[1].bar(
            [index + 1 for index in frames.motion],
            [m.displacement_mm for m in frames.motion.values()],
            color=BLUE,
        )
        axes[1].set(
            xlabel="Frame", ylabel="Mean motion, mm" + (" (corrected)" if frames.corrected else "")
        )
        axes[1].set_ylim(0, max(axes[1].get_ylim()[1], 4))
    return figure


def kinetic_sections(result: KineticAnalysis) -> list[Section]:
    scan, sampled = result.patlak.ki.scan, result.from_image
    inputs = [Picture.of(_input(result), "The bolus, and the tail.")]
    if sampled and (figure := _pool(sampled)):
        inputs.append(Picture.of(figure, "Where the blood was read."))
    plots = [plot for plot in result.plots if plot.curve.values.size][:_MOST_PLOTS]
    straight = (
        f"The plots keep within 2% of a line from {result.suggested_t_star:.0f} min."
        if result.suggested_t_star
        else "No t* makes every plot straight to within 2%."
    )
    lines = (
        [
            Picture.of(
                _patlak_plots(plots),
                "Blue frames were fitted. A bend means tracer loss, motion or a wrong input.",
            )
        ]
        if plots
        else []
    )
    timing = Picture.of(
        _frames(result),
        "When each slice was seen (fitted frames in blue), and motion against the first "
        "fitted frame.",
    )
    return [
        Section(
            "Patlak maps",
            scan.notes,
            [Picture.of(_maps(result), "A projection, and one coronal plane of each map.")],
            made_by=scan.made_by,
        ),
        Section("Input function", pictures=inputs),
        Section(
            "Patlak plots",
            [straight],
            lines,
            [result.tables["kinetics"]] if "kinetics" in result.tables else [],
        ),
        Section("Frames", pictures=[timing], tables=[result.tables["frames"]]),
    ]
