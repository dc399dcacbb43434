"""File names that go together."""

from pathlib import Path


def sidecar_path(path: Path, suffix: str = ".json") -> Path:
    """`X.json` for `X.nii.gz`, `X.nrrd` or `X.tsv`."""
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix(suffix)


SHIPPED_MODELS = Path(__file__).parent.parent / "models"
