"""The panel's fields and buttons."""

from shortpet_slicer.fields import (
    LOAD_PET,
    MODEL,
    RESULT_BUTTONS,
    SCAN_FIELDS,
    SEGMENTATION,
    SEQUENCE,
    TIMING_FIELDS,
    VOLUME,
    Button,
    Field,
    Group,
    Readout,
    scan_group,
    training_group,
)

BLOOD_FILE_OPTIONS = (
    Field("blood_unit", "Blood unit", "text", "If the blood file states none.", hint="kBq/mL"),
    Field(
        "blood_time_unit",
        "Blood time unit",
        "choice",
        "If the blood file states none.",
        ("", "s", "min"),
    ),
    Field("blood_column", "Blood column", "text", "If the blood file has several curves."),
    Field(
        "blood_delay_s",
        "Blood delay (s)",
        "number",
        "By which the samples lag behind the scanner.",
        hint="0",
    ),
    Field(
        "blood_not_decay_corrected",
        "Blood not decay-corrected",
        "flag",
        "The samples hold F-18 activity as it was when drawn.",
    ),
)
FIT_OPTIONS = (
    Field("t_end", "Last frame by (min)", "number", "Use no later frame."),
    Field(
        "plasma_ratio",
        "Plasma / whole blood",
        "number",
        "Applied to a whole-blood curve.",
        hint="1",
    ),
    Field(
        "correct_motion", "Correct motion", "flag", "Align each fitted frame rigidly to the first."
    ),
    Field(
        "generalised",
        "Generalised Patlak",
        "flag",
        "Also map Ki with tracer loss, as in the liver.",
    ),
    Field(
        "glucose_mmol_l",
        "Glucose (mmol/L)",
        "number",
        "With it, the glucose metabolic rate is mapped too.",
    ),
    Field("lumped_constant", "Lumped constant", "number", "For the metabolic rate.", hint="1"),
)
GROUPS = (
    Group(
        "Study",
        [
            LOAD_PET,
            Field(
                "pet",
                "Passes or frames",
                "node",
                "The dynamic study. For predicted Ki, a static scan will do.",
                [SEQUENCE, VOLUME],
            ),
            Readout("scan"),
            Field(
                "early",
                "Blood-pool bed",
                "node",
                "The first minutes over the heart, if they are a series of their own.",
                [SEQUENCE],
            ),
        ],
    ),
    scan_group((*SCAN_FIELDS, *TIMING_FIELDS)),
    Group(
        "Input function",
        [
            Field(
                "blood_mask",
                "Blood pool",
                "node",
                "A segment in the aorta or a ventricle. Edit it in Segment Editor.",
                [SEGMENTATION],
                "None: find the aorta",
            ),
            Field(
                "input_function",
                "Or blood file",
                "file",
                "BIDS, PMOD, Turku, CSV or TSV. It takes the place of the blood pool.",
            ),
            Field(
                "population_input",
                "Population input",
                "flag",
                "Scale the typical FDG curve to the late blood level.",
            ),
            [
                Button(
                    "ShowInput",
                    "Show input function",
                    "Find the aorta if need be, and plot the curve.",
                ),
                Button(
                    "ClickPool", "Click the blood pool", "Then click in the aorta or a ventricle."
                ),
            ],
        ],
    ),
    Group(
        "Patlak",
        [
            Field(
                "t_star",
                "t* (min)",
                "number",
                "Fit the frames that start at or after it.",
                hint="20",
            ),
            Field(
                "segments",
                "Regions",
                "node",
                "Segments that get curves and compartment models.",
                [SEGMENTATION],
            ),
            [
                Button(
                    "Fit",
                    "Fit Ki",
                    "Map Ki, its error and the intercept, measure motion, and write a report.",
                )
            ],
            Readout("kinetics", "table"),
            [
                Button("PatlakPlot", "Click for Patlak plot", "Then click a voxel or a region."),
                Button(
                    "Curve",
                    "Click for curve",
                    "Then click a voxel or a region for its time-activity curve.",
                ),
            ],
            RESULT_BUTTONS,
        ],
    ),
    Group(
        "More fit options",
        [
            Field(
                "drop_frames",
                "Drop frames",
                "text",
                "Numbered as in the report.",
                hint="such as 27 28",
            ),
            *FIT_OPTIONS,
            *BLOOD_FILE_OPTIONS,
        ],
        collapsed=True,
    ),
    Group(
        "Predicted Ki",
        [
            Field(
                "frames",
                "Last frames",
                "choice",
                "How many of the last frames the network sees.",
                ("3", "1", "2", "4", "5", "6"),
            ),
            Field("ct", "CT", "node", "Optional.", [VOLUME]),
            [
                Button(
                    "Predict",
                    "Predict Ki",
                    "From late frames alone. It is shown beside the Patlak map, if there is one.",
                )
            ],
        ],
    ),
    MODEL,
    training_group(("compact", "paper", "paper-3", "paper-suv")),
)
