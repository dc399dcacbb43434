"""`shortpet percist`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from shortpet.core.options import ScanOptions
from shortpet.core.progress import Progress
from shortpet.jobs.job import Job, OutputFolder, Point, Stage

LeanMass = Literal["lbm-james", "lbm-james120", "lbm-janmahasatian"]


@dataclass(frozen=True, kw_only=True)
class PercistJob(Job):
    """Judge the response between two visits by PERCIST 1.0.

    Unit, height and sex apply to both visits; the other scan options only to the baseline.
    """

    command = "percist"

    baseline: Positional[Path]
    """The first visit's PET."""
    followup: Positional[Path]
    """The later visit's PET."""
    output: OutputFolder
    """Folder for response.csv, comparability.csv and report.html."""
    baseline_segments: Path
    """The reader's lesions. A segment named 'Liver reference' is used as that."""
    followup_segments: Path
    """The same at follow-up; empty if no lesion is left."""
    new_lesion: bool = False
    """The reader confirms a new lesion."""
    visible_growth: bool = False
    """The reader sees the tumour's extent grow."""
    lean_mass: LeanMass = "lbm-james"
    """The formula for SUL."""
    reference: Literal["liver", "aorta"] = "liver"
    """The reference region; the aorta if the liver is diseased."""
    baseline_point: Point | None = None
    """The centre of that region, in RAS millimetres. By default it is found."""
    followup_point: Point | None = None
    """The same at follow-up."""
    followup_weight_kg: float | None = None
    """As --weight-kg, at follow-up."""
    followup_dose_mbq: float | None = None
    """As --dose-mbq, at follow-up."""
    followup_uptake_min: float | None = None
    """As --uptake-min, at follow-up."""
    followup_series: tuple[str, ...] = ()
    """As --series, at follow-up."""
    no_report: bool = False
    """Write the tables only."""
    scan: ScanOptions = ScanOptions()

    def _followup_options(self) -> ScanOptions:
        shared = ("unit", "height_cm", "sex", "decay_corrected_to", "half_life_s")
        own = ("weight_kg", "dose_mbq", "uptake_min", "series")
        return ScanOptions(
            **{name: getattr(self.scan, name) for name in shared},
            **{name: getattr(self, f"followup_{name}") for name in own},
        )

    def work(self, stage: Stage, progress: Progress) -> None:
        from shortpet.core.errors import InputError
        from shortpet.evaluation.percist import ReadVisit, comparability, read_visit, response
        from shortpet.io.images import read_volume
        from shortpet.io.reading import about
        from shortpet.io.segments import read_segments

        visits: list[ReadVisit] = []
        for path, marks, scan, point in (
            (self.baseline, self.baseline_segments, self.scan, self.baseline_point),
            (self.followup, self.followup_segments, self._followup_options(), self.followup_point),
        ):
            progress(0.4 * len(visits), "Reading a visit")
            try:
                with about(path):
                    pet = read_volume(path, scan)
                    visits.append(
                        read_visit(
                            pet,
                            read_segments(marks, pet.geometry),
                            self.lean_mass,
                            self.reference,
                            point,
                        )
                    )
            except InputError as error:
                if not visits:
                    raise
                renamed = re.sub(
                    "--(?=weight-kg|dose-mbq|uptake-min|series)", "--followup-", str(error)
                )
                raise InputError(renamed) from error
        baseline, followup = (visit.summary for visit in visits)
        verdict = response(baseline, followup, self.new_lesion, self.visible_growth)
        stage.write_table("response", verdict)
        stage.write_table("comparability", comparability(baseline, followup))
        stage.outcome.lines.append(
            f"{str(verdict['response'][0]).capitalize()}. {verdict['rule'][0]}"
        )
        if not self.no_report:
            from shortpet.report.lesions import percist_section
            from shortpet.report.page import write_report

            section = percist_section(
                visits, stage.outcome.lines[0], list(stage.outcome.tables.values())
            )
            write_report(stage.folder, "PERCIST 1.0", [section], stage.outcome.warnings)
