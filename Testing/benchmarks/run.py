"""Times every feature through the library, the command line and the Slicer logic, beside its peers.

Prints Markdown. Each figure is the best of up to three runs, in seconds, with the peak memory of
its largest process. Needs Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMMANDS = {
    "suv": "suv dicom -o out.nii.gz",
    "patlak": "patlak dynamic.nii --input-function blood.tsv -o patlak",
    "predict_ki": "predict-ki late.nii.gz -o predicted",
    "enhance": "enhance short.nii.gz --ct ct.nii.gz -o enhanced.nii.gz",
    "segment": "segment pet.nii.gz --threshold 4 -o found.seg.nrrd",
    "measure": "measure pet.nii.gz --segments lesions.nii.gz -o out.csv",
    "matching": None,
    "ssim": None,
    "compare": "compare pet.nii.gz short.nii.gz --reference-segments lesions.nii.gz "
    "--test-segments "
    "seen.nii.gz -o compared",
    "percist": "percist pet.nii.gz pet.nii.gz --baseline-segments lesions.nii.gz "
    "--followup-segments "
    "lesions.nii.gz -o percist",
}
# For each feature: the peer's label, its function, and the package that it needs.
PEERS = {
    "suv": [("Z-Rad", "zrad_suv", "z-rad"), ("MIRP", "mirp_suv", "mirp")],
    "patlak": [
        ("nifti_dynamic", "nifti_dynamic", "nifti-dynamic"),
        ("the same, file to files", "nifti_dynamic_files", "nifti-dynamic"),
    ],
    "predict_ki": [
        ("paper size, plain loop", "paper_ki", None),
        ("our weights, plain loop", "same_ki", None),
    ],
    "enhance": [
        ("paper size, five folds", "paper_enhancer", None),
        ("our weights, plain loop", "same_enhancer", None),
    ],
    "measure": [("Z-Rad, ready-cropped", "zrad_measure", "z-rad")],
    "matching": [("panoptica", "panoptica", "panoptica")],
    "ssim": [("scikit-image", "ssim", None)],
}


def execute(command, folder):
    """Wall seconds, peak GB and the last line printed; None if it failed."""
    path = [
        HERE,
        HERE.parent,
        *HERE.parent.parent.glob("PET*"),
        *filter(None, [os.environ.get("PYTHONPATH")]),
    ]
    with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdout=log,
            stderr=errors,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))},
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        stream = errors if status else log
        stream.seek(0)
        last = (stream.read().splitlines() or [""])[-1]
    if status:
        print(f"{command[-2:]}: {last}", file=sys.stderr)
        return None
    return seconds, usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20), last


def whole(command, folder):
    runs = [execute(command, folder)]
    while runs[-1] and len(runs) < 3 and sum(run[0] for run in runs) < 8:
        runs.append(execute(command, folder))
    return "{:.2f} ({:.1f} GB)".format(*min(runs)) if runs[-1] else "fails"


def inside(module, function, folder, python=sys.executable):
    run = execute([python, HERE / "timed.py", module, function], folder)
    return f"{float(run[2]):.3g} ({run[1]:.1f} GB)" if run else "fails"


def peer(function, package, folder, environments):
    if package is None:
        return inside("plain", function, folder)
    python = environments and environments / package / "bin/python"
    if not (python and python.exists()):
        return "not installed"
    if function.endswith("_files"):
        return whole([python, "-c", f"import peers; peers.{function}()"], folder)
    return inside("peers", function, folder, python)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes",
        nargs="+",
        default=["small", "usual"],
        choices=["small", "usual", "tenfold", "total-body"],
    )
    parser.add_argument("--features", nargs="+", default=list(COMMANDS), choices=list(COMMANDS))
    parser.add_argument("--routes", nargs="+", default=["library", "command", "logic", "peers"])
    parser.add_argument(
        "--peers",
        type=lambda text: Path(text).absolute(),
        help="holds a virtual environment named after each peer's package",
    )
    parser.add_argument(
        "--inputs", type=Path, help="keep the generated inputs here, for the next run"
    )
    options, shortpet = parser.parse_args(), [sys.executable, "-m", "shortpet"]
    with tempfile.TemporaryDirectory() as scratch:
        print(f"`shortpet --help`: {whole([*shortpet, '--help'], scratch)}")
        for size in options.sizes:
            if not (folder := (options.inputs or Path(scratch)).absolute() / size).exists():
                folder.mkdir(parents=True)
                execute([sys.executable, HERE / "inputs.py", folder, size], folder)
            if size == "total-body":
                command = [
                    *shortpet,
                    "patlak",
                    "total.nii",
                    "--input-function",
                    "blood.csv",
                    "-o",
                    "out",
                ]
                print(f"\nTotal body: {whole(command, folder)}")
                continue
            print(f"\n| {size} | Library | Command | Slicer logic | Peers |\n|---|---|---|---|---|")
            for name in options.features:
                if (name, size) == ("percist", "small"):
                    continue  # a tenth of a body has no liver
                command, peers = COMMANDS[name], PEERS.get(name, []) if size == "usual" else []
                routes = {
                    "library": lambda n=name, f=folder: inside("library", n, f),
                    "command": lambda c=command, f=folder: c and whole([*shortpet, *c.split()], f),
                    "logic": lambda c=command, n=name, f=folder: c and inside("logic", n, f),
                    "peers": lambda p=peers, f=folder: "; ".join(
                        f"{label} {peer(*rest, f, options.peers)}" for label, *rest in p
                    ),
                }
                cells = [
                    (cell() if route in options.routes else "") or ""
                    for route, cell in routes.items()
                ]
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
