"""How a panel is described: groups of fields and buttons. The parts that several panels have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

VOLUME, SEQUENCE, SEGMENTATION = (
    "vtkMRMLScalarVolumeNode",
    "vtkMRMLSequenceNode",
    "vtkMRMLSegmentationNode",
)


@dataclass(frozen=True)
class Field:
    """Saved with the scene under `name`, which is the job's option where there is one."""

    name: str
    label: str
    kind: Literal["node", "file", "folder", "number", "text", "choice", "flag"]
    tooltip: str
    choices: Sequence[str] = ()
    """Node classes, or the entries of a choice."""
    hint: str = ""
    """Shown while it is empty."""


@dataclass(frozen=True)
class Button:
    """Calls the panel's `on<Name>`, and is disabled while its `whyNot<Name>` gives a reason."""

    name: str
    label: str
    tooltip: str


@dataclass(frozen=True)
class Readout:
    """Text or a table that the panel fills."""

    name: str
    kind: Literal["text", "table"] = "text"


@dataclass(frozen=True)
class Group:
    title: str
    rows: Sequence[Field | Readout | Sequence[Button]]
    collapsed: bool = False


SAMPLE = Button("Sample", "Load sample data", "A simulated patient. Nothing is downloaded.")
LOAD_PET = (
    Button(
        "LoadFolder", "Load DICOM...", "Read a PET export folder, with its unit, timing and dose."
    ),
    Button("LoadFile", "Load file...", "Read NIfTI or NRRD, with its JSON sidecar."),
    SAMPLE,
)
RESULT_BUTTONS = (
    Button("Report", "Open report", "Show the last result's report in the browser."),
    Button("Export", "Export...", "Write the last result's tables and report into a folder."),
)
SCAN_FIELDS = (
    Field(
        "unit",
        "Unit",
        "text",
        "The unit of the voxels, if it is missing or wrong.",
        hint="suv, bq/ml, 1/min",
    ),
    Field("weight_kg", "Weight (kg)", "number", "Body weight."),
    Field("height_cm", "Height (cm)", "number", "For lean mass."),
    Field("sex", "Sex", "choice", "For lean mass.", ("", "F", "M", "O")),
    Field(
        "dose_mbq", "Dose (MBq)", "number", "Injected activity, less what stayed in the syringe."
    ),
    Field(
        "uptake_min",
        "Uptake time (min)",
        "number",
        "From the injection to the start of the first scan.",
    ),
    Field(
        "decay_corrected_to",
        "Decay-corrected to",
        "choice",
        "The moment that Bq/mL refer to.",
        ("", "injection", "scan-start", "none"),
    ),
    Field(
        "series",
        "DICOM series",
        "text",
        "Which series to load from a folder that has several.",
        hint="numbers, such as 3 4",
    ),
)
TIMING_FIELDS = (
    Field(
        "frame_times",
        "Frame times",
        "text",
        "A schedule, or the path of a SIF file.",
        hint="@0,8x5s,4x10s,@7min,13x4min",
    ),
    Field(
        "bed_speed_mm_s",
        "Bed speed (mm/s)",
        "number",
        "Gives each slice its own time, if the files do not.",
    ),
    Field(
        "bed_direction",
        "Bed direction",
        "choice",
        "The order in which the first pass saw the slices.",
        (
            "",
            "head-to-feet",
            "feet-to-head",
            "head-to-feet-alternating",
            "feet-to-head-alternating",
        ),
    ),
)


def scan_group(fields: Sequence[Field]) -> Group:
    correct = Button(
        "Correct",
        "Apply to the selected PET",
        "Filled fields also apply to the next PET that you load.",
    )
    return Group("Correct unit, dose or timing", [*fields, [correct]], collapsed=True)


MODEL = Group(
    "Model and device",
    [
        Field("model", "Model", "folder", "A bundle that you trained. Empty: the shipped model."),
        Field(
            "device",
            "Device",
            "choice",
            "auto takes a graphics card if one works.",
            ("auto", "cpu", "cuda"),
        ),
        Readout("interpreter"),
        [
            Button(
                "ChoosePython",
                "Use another Python...",
                "Run long work in a Python of your own that has ShortPET's requirements and torch.",
            ),
            Button("OwnPython", "Use Slicer's Python", "Run long work in PythonSlicer."),
        ],
    ],
    collapsed=True,
)


def training_group(presets: Sequence[str]) -> Group:
    rows = [
        Field("cohort", "Cohort file", "file", "A CSV file with a row for each case."),
        Field(
            "preset",
            "Preset",
            "choice",
            "compact fine-tunes the chosen or shipped model; the others are the paper's.",
            presets,
        ),
        Field(
            "minutes",
            "Minutes a fold",
            "number",
            "Stop after this long.",
            hint="the preset's full schedule",
        ),
        Field("bundle", "New model's folder", "folder", "Where the trained bundle is written."),
    ]
    return Group(
        "Train",
        [*rows, [Button("Train", "Train", "Start again with the same settings to resume.")]],
        collapsed=True,
    )
