"""Sets up `.venv` when it needs to, and then runs one of:

python tools/run.py demo [-o DIR]     or any other shortpet command
python tools/run.py test [PYTEST ARGUMENTS]
python tools/run.py lint
python tools/run.py benchmark [ARGUMENTS]
"""

import ctypes.util
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / "python"
# The version that the figures were measured with. Intel Macs have no build of it.
TORCH = 'torch==2.13.0; sys_platform != "darwin" or platform_machine != "x86_64"'
QT_LIBRARIES = {
    "EGL": "libegl1",
    "GL": "libgl1",
    "xkbcommon": "libxkbcommon0",
    "dbus-1": "libdbus-1-3",
    "fontconfig": "libfontconfig1",
    "glib-2.0": "libglib2.0-0",
}


def call(*command, **options):
    if status := subprocess.call([str(word) for word in command], **options):
        sys.exit(status)


def install(extra):
    lists = [
        ROOT / "pyproject.toml",
        *sorted(ROOT.glob("src/shortpet/requirements/*")),
        ROOT / "Testing/requirements.txt",
    ]
    wanted, stamp = (
        str(ROOT) + "".join(path.read_text("utf-8") for path in lists),
        ENVIRONMENT / f"installed-{extra}",
    )
    if stamp.exists() and stamp.read_text("utf-8") == wanted:
        return
    print(f"Installing into {ENVIRONMENT} ...", flush=True)
    if not (ENVIRONMENT / "pyvenv.cfg").exists():
        venv.create(ENVIRONMENT, with_pip=True)
    pip = (PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    call(*pip, TORCH)
    call(*pip, "--editable", f"{ROOT}[{extra}]")
    stamp.write_text(wanted, "utf-8")


def install_qt_libraries():
    missing = [
        package for name, package in QT_LIBRARIES.items() if not ctypes.util.find_library(name)
    ]
    if sys.platform != "linux" or not missing:
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        sys.exit(
            "The panel tests need Qt's system libraries. On Debian or Ubuntu:\n  sudo apt-get "
            f"install {' '.join(missing)}"
        )
    call("apt-get", "update", "-qq")
    call(
        "apt-get",
        "install",
        "-qq",
        "--yes",
        "--no-install-recommends",
        *missing,
        stdout=subprocess.DEVNULL,
    )


def main(command="demo", *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("ShortPET needs Python 3.11 or later.")
    install("dev" if command in ("test", "lint", "benchmark") else "torch")
    if command == "test":
        install_qt_libraries()
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        call(
            PYTHON,
            "-m",
            "pytest",
            "-q",
            "-n",
            "2",
            *arguments,
            cwd=ROOT,
            env=os.environ | one_thread,
        )
    elif command == "lint":
        for check in (
            ("ruff", "check"),
            ("ruff", "format", "--check"),
            ("mypy",),
            ("lint-imports",),
        ):
            call(PROGRAMS / check[0], *check[1:], cwd=ROOT)
    elif command == "benchmark":
        install_qt_libraries()
        call(PYTHON, ROOT / "Testing/benchmarks/run.py", *arguments)
    else:
        call(
            PYTHON,
            "-m",
            "shortpet",
            command,
            *(arguments or (("-o", "demo") if command == "demo" else ())),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
