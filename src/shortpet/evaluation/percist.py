"""PERCIST 1.0: the response between two visits."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from shortpet.core.arrays import grown, relative_to
from shortpet.core.errors import InputError, warn
from shortpet.core.segments import Segment, Segments
from shortpet.core.table import MADE_BY, NOTE, Column, Row, Table
from shortpet.core.units import SuvType
from shortpet.core.volume import Volume
from shortpet.evaluation.categories import is_candidate, is_lesion
from shortpet.evaluation.measures import Level, measure, tumour_burden
from shortpet.evaluation.references import Organ, Reference, require_reference
from shortpet.imaging.resample import segments_on
from shortpet.imaging.suv import to_suv

_SHELL_MM = (6.0, 18.0)


@dataclass(frozen=True)
class Visit:
    """What PERCIST needs to know of one scan. Uptake is in SUL; None means unknown."""

    peak: float | None
    """Of the hottest lesion; None if there is no lesion."""
    reference_mean: float
    threshold: float
    target: str | None = None
    measurable_lesions: int = 0
    tlg: float | None = None
    like_surroundings: bool = False
    uptake_min: float | None = None
    dose_mbq: float | None = None
    scanner: str | None = None
    made_by: str | None = None


@dataclass(frozen=True, eq=False)
class ReadVisit:
    summary: Visit
    sul: Volume
    lesions: Segments
    reference: Reference


def _like_surroundings(sul: Volume, lesion: Segment, peak: float) -> bool:
    """Whether the peak is within a fifth, or two SDs, of the mean in a shell around the lesion."""
    spacing = sul.geometry.spacing
    box = grown(lesion.box, _SHELL_MM[1] / spacing, sul.geometry.shape)
    outside = np.ones(sul.voxels[box].shape, dtype=bool)
    outside[relative_to(lesion.box, box)] = ~lesion.mask
    distance = ndimage.distance_transform_edt(outside, spacing)
    shell = Level.of(
        sul, Segment("surroundings", box, (distance > _SHELL_MM[0]) & (distance <= _SHELL_MM[1]))
    )
    return peak <= shell.mean + max(2 * shell.sd, 0.2 * shell.mean)


def read_visit(
    pet: Volume,
    segments: Segments,
    lean_mass: SuvType = "lbm-james",
    organ: Organ = "liver",
    centre: ArrayLike | None = None,
) -> ReadVisit:
    """`segments` are the reader's lesions, and may hold the reference region too."""
    if not lean_mass.startswith("lbm"):
        raise InputError("PERCIST response needs SUL. Choose a lean-mass formula.")
    sul = to_suv(pet, lean_mass)
    placed = segments_on(segments, sul.geometry)
    reference = require_reference(sul, placed, organ, centre)
    if any(s.truncated and not s.voxel_count for s in placed):
        raise InputError("A segment lies outside the image. Give the segments of this visit.")
    lesions = replace(placed, items=[s for s in placed if is_lesion(s) and s.voxel_count])
    if any(map(is_candidate, lesions)):
        warn(
            "Candidates that no reader has accepted were counted as lesions, and may be "
            "normal uptake."
        )
    peaks = measure(sul, lesions)["peak"] if lesions.items else []
    found = [(peak, s) for peak, s in zip(peaks, lesions, strict=True) if isinstance(peak, float)]
    peak, target = max(found, key=lambda pair: pair[0], default=(None, None))
    tlg = tumour_burden(sul, lesions)["total_tlg"][0]
    faint = peak is None or peak < reference.level.mean
    visit = Visit(
        peak=peak,
        reference_mean=reference.level.mean,
        threshold=reference.threshold,
        target=target.name if target else None,
        measurable_lesions=sum(value >= reference.threshold for value, _ in found),
        tlg=tlg if isinstance(tlg, float) else None,
        like_surroundings=faint and all(_like_surroundings(sul, s, value) for value, s in found),
        uptake_min=float(pet.timing.start_s.min() / 60) if pet.timing else None,
        dose_mbq=pet.scan.dose_mbq,
        scanner=pet.scan.scanner,
        made_by=pet.scan.made_by,
    )
    return ReadVisit(visit, sul, lesions, reference)


def _change(before: float, after: float) -> tuple[float, float]:
    """Absolute and in percent, rounded so that float32 does not decide a case on the limit."""
    return round(after - before, 4), round(100 * (after / before - 1), 2)


def comparability(baseline: Visit, followup: Visit) -> Table:
    def check(name: str, rule: str, field: str, passed: bool) -> Row:
        pair = [getattr(visit, field) for visit in (baseline, followup)]
        shown = [f"{value:.4g}" if isinstance(value, float) else value for value in pair]
        result = "not checked" if None in pair else "passed" if passed else "failed"
        return {
            "check": name,
            "baseline": shown[0],
            "followup": shown[1],
            "rule": rule,
            "result": result,
        }

    shift, percent = _change(baseline.reference_mean, followup.reference_mean)
    times = [round(visit.uptake_min or 0, 2) for visit in (baseline, followup)]
    dose_percent = _change(baseline.dose_mbq or 1, followup.dose_mbq or 1)[1]
    rows = [
        check(
            "reference region",
            "mean within 20% and 0.3 SUL",
            "reference_mean",
            abs(shift) <= 0.3 and abs(percent) <= 20,
        ),
        check(
            "uptake time",
            "within 15 min, and at least 50",
            "uptake_min",
            np.ptp(times) <= 15 and min(times) >= 50,
        ),
        check("dose", "MBq within 20%", "dose_mbq", abs(dose_percent) <= 20),
        check("scanner", "the same model", "scanner", baseline.scanner == followup.scanner),
    ]
    if baseline.made_by != followup.made_by:
        made = {
            "baseline": baseline.made_by or "measured",
            "followup": followup.made_by or "measured",
        }
        rows.append(
            {"check": "processing", **made, "rule": "the same network, or none", "result": "failed"}
        )
    titles = {
        "check": "Check",
        "baseline": "Baseline",
        "followup": "Follow-up",
        "rule": "Rule",
        "result": "Result",
    }
    return Table(
        "Comparability",
        [Column(name, title, "", title, text=True) for name, title in titles.items()],
        rows,
    )


def _decide(
    baseline: Visit, followup: Visit, new_lesion: bool, visible_growth: bool
) -> tuple[str, str]:
    if new_lesion:
        return "progressive metabolic disease", "The reader confirmed a new lesion."
    if baseline.peak is None or baseline.peak < baseline.threshold:
        return (
            "not measurable",
            f"No baseline lesion has a SULpeak of {baseline.threshold:.2f} or more.",
        )
    if followup.peak is None:
        return "complete metabolic response", "No lesion is marked at follow-up."
    shift, percent = _change(baseline.peak, followup.peak)
    moved = f"SULpeak changed by {percent:+.1f}% and {shift:+.2f}"
    if percent >= 30 and shift >= 0.8:
        return "progressive metabolic disease", f"{moved}: up by at least 30% and 0.8."
    if baseline.tlg and followup.tlg and (growth := _change(baseline.tlg, followup.tlg)[1]) >= 75:
        if visible_growth:
            return (
                "progressive metabolic disease",
                f"TLG rose by {growth:.0f}%, with visible growth.",
            )
        warn(
            f"TLG rose by {growth:.0f}%. If the growth is visible, that is progression: give "
            "--visible-growth."
        )
    if followup.peak < followup.reference_mean and followup.like_surroundings:
        return (
            "complete metabolic response",
            "Every lesion is below the reference mean and like its surroundings.",
        )
    if percent <= -30 and shift <= -0.8:
        return "partial metabolic response", f"{moved}: down by at least 30% and 0.8."
    return "stable metabolic disease", f"{moved}: not by both 30% and 0.8."


def response(
    baseline: Visit, followup: Visit, new_lesion: bool = False, visible_growth: bool = False
) -> Table:
    """One row. The reader decides `new_lesion` and `visible_growth`."""
    category, rule = _decide(baseline, followup, new_lesion, visible_growth)
    checks = comparability(baseline, followup).rows
    failed, unknown = (
        [str(c["check"]) for c in checks if c["result"] == r] for r in ("failed", "not checked")
    )
    if followup.measurable_lesions > baseline.measurable_lesions and not new_lesion:
        warn(
            "The follow-up has more measurable lesions than the baseline. If one is new, give "
            "--new-lesion."
        )
    row: Row = {
        "response": category,
        "rule": rule,
        "comparable": int(not failed),
        "response_if_comparable": category,
    }
    # A new lesion is progression however the scans were made.
    if failed and not new_lesion:
        row |= {
            "response": "not comparable",
            "rule": f"The scans differ in: {', '.join(failed)}. Otherwise: {rule}",
        }
    if baseline.peak and followup.peak is not None:
        row["change"], row["change_percent"] = _change(baseline.peak, followup.peak)
    columns = [
        Column("response", "Response", "", "The PERCIST category, or why there is none", text=True),
        Column("rule", "Rule", "", "What decided", text=True),
        Column("comparable", "Comparable", "", "1 unless a comparability check failed"),
        Column(
            "response_if_comparable",
            "If comparable",
            "",
            "The category with those checks set aside",
            text=True,
        ),
        Column("change", "Change", "SUL", "Of the hottest lesion's peak"),
        Column("change_percent", "Change", "%", "Of the hottest lesion's peak"),
    ]
    for prefix, title, visit in (
        ("baseline", "Baseline", baseline),
        ("followup", "Follow-up", followup),
    ):
        fields = [
            Column("target", "target", "", "The hottest lesion", text=True),
            Column("peak", "SULpeak", "SUL", "Of the hottest lesion"),
            Column("threshold", "threshold", "SUL", "The peak that makes a lesion measurable"),
            Column("reference_mean", "reference mean", "SUL", "Of the liver or aorta"),
            Column("tlg", "TLG", "SUL x mL", "Over the union of the lesions"),
        ]
        columns += [
            replace(c, name=f"{prefix}_{c.name}", title=f"{title} {c.title}") for c in fields
        ]
        row |= {f"{prefix}_{c.name}": getattr(visit, c.name) for c in fields}
    row["made_by"] = followup.made_by or baseline.made_by
    row["note"] = f"Not stated, so not checked: {', '.join(unknown)}." if unknown else None
    return Table("PERCIST response", [*columns, MADE_BY, NOTE], [row])


def percist(
    baseline: Volume,
    followup: Volume,
    baseline_segments: Segments,
    followup_segments: Segments,
    new_lesion: bool = False,
    visible_growth: bool = False,
) -> Table:
    """The `response` in James's SUL, with the liver as the reference."""
    visits = read_visit(baseline, baseline_segments), read_visit(followup, followup_segments)
    return response(visits[0].summary, visits[1].summary, new_lesion, visible_growth)
