"""The panel's fields and buttons."""

from shortpet_slicer.fields import (
    LOAD_PET,
    MODEL,
    SCAN_FIELDS,
    VOLUME,
    Button,
    Field,
    Group,
    Readout,
    scan_group,
    training_group,
)

GROUPS = (
    Group(
        "Scan",
        [
            LOAD_PET,
            Field(
                "pet",
                "Short PET",
                "node",
                "An attenuation-corrected FDG scan with voxels of 1.5-5.5 mm.",
                [VOLUME],
            ),
            Readout("scan"),
            Field(
                "ct",
                "CT",
                "node",
                "The CT of the same scan, on any grid.",
                [VOLUME],
                "None: use the PET-only model",
            ),
        ],
    ),
    scan_group(SCAN_FIELDS),
    Group(
        "Enhance",
        [
            [
                Button(
                    "Apply",
                    "Apply",
                    "Make the enhanced image. It is synthetic, and is marked as such.",
                )
            ],
            [
                Button(
                    "Show",
                    "Show before and after",
                    "Linked views in one SUV window, with the difference.",
                ),
                Button(
                    "Save", "Save...", "Write the enhanced image with its unit, dose and origin."
                ),
            ],
        ],
    ),
    MODEL,
    training_group(("compact", "compact-pet", "m1", "m2", "m3")),
)
