"""Kinetic models for the curves of segments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shortpet.core.arrays import Array
from shortpet.core.input_function import InputFunction
from shortpet.core.table import NOTE, SEGMENT, Column, Row, Table
from shortpet.core.timing import Timing
from shortpet.kinetics import generalised
from shortpet.kinetics.frame_choice import MIN_FRAMES
from shortpet.kinetics.patlak import PatlakSolver, regressors
from shortpet.kinetics.regions import RegionCurve

_BOLUS_S = 60.0
_EARLIEST_T_STAR_S = 300.0
_FEWEST_FOR_TWO_TISSUE = 8
_LINEAR_WITHIN = 0.02


def _timing(curve: RegionCurve) -> Timing:
    return Timing.single_bed(curve.start_s, curve.duration_s, 1)


@dataclass(frozen=True, eq=False)
class RegionPatlak:
    """A region's Patlak plot: `y` against `x` for the frames in which there is blood activity."""

    curve: RegionCurve
    x: Array
    y: Array
    fitted: Array
    """Which frames the line went through."""
    line: tuple[float, ...] | None
    """Ki, intercept and Ki's standard error; None if there are too few frames."""

    @classmethod
    def of(
        cls, curve: RegionCurve, blood: InputFunction, window_s: tuple[float, float]
    ) -> "RegionPatlak":
        """Fit the frames whose middle lies in the window."""
        curve = curve.select(curve.end_s <= blood.end_s + 1e-6)
        integral, level = regressors(blood, _timing(curve))[0].T
        level = np.where(level > 1e-3 * blood.values.max(), level, np.nan)
        fitted = (
            (curve.middle_s >= window_s[0])
            & (curve.middle_s <= window_s[1])
            & (curve.duration_s > 0)
        )
        line = None
        if fitted.sum() >= MIN_FRAMES:
            late = curve.select(fitted)
            line = tuple(
                float(x[0]) for x in PatlakSolver(blood, _timing(late)).solve(late.values[:, None])
            )
        return cls(curve, integral / level, curve.values / level, fitted, line)


def suggest_t_star(curves: Sequence[RegionCurve], blood: InputFunction) -> float | None:
    """The first start, in minutes, from which every curve keeps within 2% of its Patlak line."""
    for first in range(len(curves[0].values) - MIN_FRAMES if curves else 0):
        if curves[0].start_s[first] < _EARLIEST_T_STAR_S:
            continue
        plots = [RegionPatlak.of(c, blood, (c.middle_s[first], np.inf)) for c in curves]
        errors = [
            np.abs((p.line[0] * p.x + p.line[1]) / p.y - 1)[p.fitted].max() for p in plots if p.line
        ]
        if errors and max(errors) <= _LINEAR_WITHIN:
            return float(curves[0].start_s[first] / 60)
    return None


def _model_rows(plot: RegionPatlak, blood: InputFunction) -> Iterator[Row]:
    from shortpet.kinetics.two_tissue import fit_two_tissue

    if not plot.line:
        yield {
            "model": "Patlak",
            "note": "It is empty, or is seen in fewer than three fitted frames.",
        }
        return
    yield {"model": "Patlak", **dict(zip(("ki", "intercept", "ki_se"), plot.line, strict=True))}
    late, curve = plot.curve.select(plot.fitted), plot.curve.select(plot.curve.duration_s > 0)
    if len(late.values) >= generalised.MIN_FRAMES:
        fit = generalised.GeneralisedSolver(blood, _timing(late)).solve(0, late.values[:, None])[
            :, 0
        ]
        yield {
            "model": "generalised Patlak",
            **dict(zip(("ki", "loss", "intercept"), fit.tolist(), strict=True)),
        }
    if (
        curve.start_s[0] > _BOLUS_S
        or len(curve.values) < _FEWEST_FOR_TWO_TISSUE
        or not curve.values.max() > 0
    ):
        yield {
            "model": "two-tissue",
            "note": "It needs eight frames of the region, from the injection on.",
        }
        return
    for model, reversible in (("two-tissue", False), ("two-tissue with k4", True)):
        if found := fit_two_tissue(curve, blood, reversible):
            yield {
                "model": model,
                **{
                    name: getattr(found, name)
                    for name in ("ki", "k1", "k2", "k3", "k4", "blood_volume")
                },
            }
        else:
            yield {"model": model, "note": "The curve is that of blood, or shows no exchange."}


def region_fits(plots: Sequence[RegionPatlak], blood: InputFunction) -> Table:
    columns = [
        Column("model", "Model", "", "The model fitted to the segment's mean curve", text=True),
        Column(
            "ki",
            "Ki",
            "1/min",
            "Net influx; for two tissues K1 k3 / (k2 + k3), per volume without blood",
        ),
        Column("ki_se", "SE of Ki", "1/min", "From the residuals of the line"),
        Column("intercept", "Intercept", "mL/mL", "Apparent distribution volume"),
        Column("loss", "Loss", "1/min", "Rate at which trapped tracer leaves"),
        Column("k1", "K1", "mL/min/mL", "Into the tissue"),
        Column("k2", "k2", "1/min", "Back to the blood"),
        Column("k3", "k3", "1/min", "Phosphorylation"),
        Column("k4", "k4", "1/min", "Dephosphorylation"),
        Column("blood_volume", "vB", "mL/mL", "Share of the region that is blood"),
    ]
    rows = [
        {"segment": plot.curve.name, **row} for plot in plots for row in _model_rows(plot, blood)
    ]
    return Table("Segment kinetics", [SEGMENT, *columns, NOTE], rows)


def curve_table(plots: Sequence[RegionPatlak], unit: str) -> Table:
    columns = [
        Column("start_s", "Start", "s", "After injection; the mean over the segment's slices"),
        Column("end_s", "End", "s", "After injection"),
        Column(
            "activity", "Activity", unit, "Mean of the segment, decay-corrected to the injection"
        ),
        Column(
            "patlak_x",
            "Patlak time",
            "min",
            "Integral of the input over the input; blank before the bolus",
        ),
        Column("patlak_y", "Tissue / input", "", "Blank before the bolus"),
        Column("fitted", "Fitted", "", "1 if the Patlak line went through this frame"),
    ]
    rows: list[Row] = []
    for plot in plots:
        curve = plot.curve
        for values in zip(
            curve.start_s, curve.end_s, curve.values, plot.x, plot.y, plot.fitted, strict=True
        ):
            cells = {
                c.name: float(x) if np.isfinite(x) else None
                for c, x in zip(columns, values, strict=True)
            }
            rows.append({"segment": curve.name, **cells})
    return Table("Time-activity curves", [SEGMENT, *columns], rows)
