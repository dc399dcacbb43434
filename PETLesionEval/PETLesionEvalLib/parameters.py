"""The panel's fields and buttons."""

from shortpet.core.segments import VISIBILITIES
from shortpet_slicer.fields import (
    LOAD_PET,
    RESULT_BUTTONS,
    SCAN_FIELDS,
    SEGMENTATION,
    VOLUME,
    Button,
    Field,
    Group,
    Readout,
    scan_group,
)

RULES = {"41% of maximum": 41, "50% of maximum": 50, "Fixed threshold": None}
AS_STORED = "as stored"
_MARKS = (SEGMENTATION, "vtkMRMLLabelMapVolumeNode")
_LEAN_MASS = ("lbm-james", "lbm-janmahasatian", "lbm-james120")

GROUPS = (
    Group(
        "Image",
        [
            LOAD_PET,
            Field(
                "pet",
                "PET or Ki",
                "node",
                "The image to measure; the reference of a comparison; PERCIST's baseline.",
                [VOLUME],
            ),
            Readout("scan"),
            Field(
                "segments",
                "Segments",
                "node",
                "Its lesions.",
                [SEGMENTATION],
                "None: make new ones",
            ),
        ],
    ),
    scan_group(SCAN_FIELDS),
    Group(
        "Segment and measure",
        [
            Field(
                "rule",
                "A click keeps",
                "choice",
                "The voxels joined to the clicked focus above this level.",
                tuple(RULES),
            ),
            Field(
                "threshold",
                "Fixed threshold",
                "number",
                "In the unit of the table.",
                hint="such as 4",
            ),
            [
                Button("ClickLesion", "Click a lesion", "Then click on it in a slice view."),
                Button(
                    "Candidates",
                    "Find candidates",
                    "Every focus above the PERCIST threshold, normal uptake too. Accept or "
                    "remove each.",
                ),
            ],
            [
                Button(
                    "FindLiver", "Find the liver", "Place PERCIST's reference region by itself."
                ),
                Button(
                    "ClickLiver",
                    "Click the liver",
                    "Then click where the reference region's centre should be.",
                ),
            ],
            [Button("Measure", "Measure", "Make the table, or bring it up to date.")],
            Readout("stale"),
            Readout("measures", "table"),
            Readout("totals"),
            [
                Button("Accept", "Accept", "Make the selected candidate a lesion."),
                Button("Remove", "Remove", "Delete the selected segment."),
                Button(
                    "RemoveCandidates",
                    "Remove other candidates",
                    "Delete every candidate that was not accepted.",
                ),
            ],
        ],
    ),
    Group(
        "More measuring options",
        [
            Field(
                "type",
                "SUV type",
                "choice",
                "Bq/mL are measured as body-weight SUV.",
                (AS_STORED, "bw", *_LEAN_MASS, "bsa", "ibw"),
            ),
            Field(
                "background", "Background segment", "text", "For TBR and CNR.", hint="Background"
            ),
            Field(
                "organs",
                "Organs",
                "node",
                "Named organ segments, which give each lesion its category.",
                _MARKS,
            ),
            Field(
                "reference",
                "Reference region",
                "choice",
                "The aorta if the liver is diseased.",
                ("liver", "aorta"),
            ),
            Field(
                "category",
                "Organ of the row",
                "choice",
                "The reader's category.",
                ("", "bone", "liver", "lung", "lymph node", "other"),
            ),
            Field(
                "visibility",
                "Row seen on",
                "choice",
                "The Ki paper's visibility group.",
                ("", *VISIBILITIES),
            ),
            [Button("Annotate", "Set for the selected row", "Store both in the segment.")],
        ],
        collapsed=True,
    ),
    Group(
        "Second image",
        [
            Field(
                "test",
                "Test or follow-up",
                "node",
                "The short, enhanced or predicted image; or the later visit.",
                [VOLUME],
            ),
            Field(
                "test_segments",
                "Its segments",
                "node",
                "To make them, choose it as the PET above.",
                _MARKS,
            ),
            [
                Button(
                    "Compare",
                    "Compare with the reference",
                    "Voxel metrics, lesion changes and detection.",
                )
            ],
            Field("lean_mass", "Lean mass", "choice", "The formula for PERCIST's SUL.", _LEAN_MASS),
            Field("new_lesion", "New lesion", "flag", "You confirm a new lesion at follow-up."),
            Field("visible_growth", "Visible growth", "flag", "You see the tumour's extent grow."),
            [
                Button(
                    "Percist",
                    "PERCIST response",
                    "The category, the rule that decided, and whether the scans are comparable.",
                )
            ],
            Readout("outcome", "table"),
        ],
    ),
    Group("Results", [RESULT_BUTTONS]),
)
