"""File names that go together."""

import re
from pathlib import Path

SHIPPED_MODELS = Path(__file__).parent.parent / "models"


def sidecar_path(path: Path, suffix: str = ".json") -> Path:
    """`X.json` for `X.nii.gz`, `X.nrrd` or `X.tsv`."""
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix(suffix)


def blood_recordings(path: Path) -> tuple[Path, Path]:
    """A BIDS blood file's autosampler and manual recordings. Any other file is both itself."""
    automatic, manual = (
        path.with_name(re.sub("(?<=_recording-)(manual|autosampler)(?=_)", kind, path.name))
        for kind in ("autosampler", "manual")
    )
    return automatic, manual


def pet_sidecar_of(blood: Path) -> Path:
    """The `_pet.json` that goes with a BIDS blood file. For any other file, that file."""
    return blood.with_name(re.sub(r"(_recording-[^_]+)?_blood\..*", "_pet.json", blood.name))


def names_sif(frame_times: str | None) -> bool:
    """Frame times are given as a SIF file or as a typed schedule."""
    return (frame_times or "").lower().endswith(".sif")
