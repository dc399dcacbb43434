"""Train the shipped models again.

    python tools/retrain.py DATA OUT [MODEL ...] [-- options of `shortpet train`]

DATA is the data folder described in docs/development.md. Each MODEL (by default all three) becomes
a bundle in OUT. `{model}` in an option stands for the model's name.
"""

import json
import shutil
import sys
from pathlib import Path

from shortpet.cli.main import main as shortpet

MODELS = {
    "enhance-petct": ("enhance", "compact"),
    "enhance-pet": ("enhance", "compact-pet"),
    "ki": ("ki", "compact"),
}
HELD_OUT_PATIENTS = ("STS_001", "STS_002", "STS_012", "STS_022", "STS_032", "STS_042")
TRAINING_ANATOMY = ("s0327", "s0328")


def named_anatomy(data, subject, folder):
    """A copy of one organ label map, with its names in a BIDS table."""
    names = json.loads((data / "anatomy/label_names.json").read_text())[subject]
    rows = "".join(f"{index}\t{name}\n" for index, name in names.items())
    (folder / f"{subject}_dseg.tsv").write_text("index\tname\n" + rows)
    source = data / f"anatomy/{subject}_labels.nii.gz"
    return shutil.copyfile(source, folder / f"{subject}_dseg.nii.gz")


def real_cohort(data, folder):
    cases = [c for c in sorted(data.glob("petct/STS_???")) if c.name not in HELD_OUT_PATIENTS]
    rows = "".join(f"{c.name}\t{c}/pet_suv.nii.gz\t{c}/ct.nii.gz\tsuv\n" for c in cases)
    (folder / "cohort.tsv").write_text("case\tpet\tct\tunit\n" + rows)
    return folder / "cohort.tsv"


def main(arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    (data, out, *models), options = arguments[:split], arguments[split + 1 :]
    data, out = Path(data).resolve(), Path(out)
    for model in models or MODELS:
        task, preset = MODELS[model]
        inputs = out / f"{model}.inputs"
        inputs.mkdir(parents=True, exist_ok=True)
        cohort = [real_cohort(data, inputs)] if task == "enhance" else []
        anatomy = [named_anatomy(data, subject, inputs) for subject in TRAINING_ANATOMY]
        command = [
            "train",
            task,
            *cohort,
            "--preset",
            preset,
            "--anatomy",
            *anatomy,
            "-o",
            out / model,
        ]
        if status := shortpet([*map(str, command), *(o.format(model=model) for o in options)]):
            return status
        shutil.rmtree(inputs)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
