import os
import tarfile
from pathlib import Path

import pytest

from shortpet.cli.main import main


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("SHORTPET_DATA"):
        pytest.skip("SHORTPET_DATA does not name the public data folder (docs/development.md)")
    return Path(os.environ["SHORTPET_DATA"])


@pytest.fixture(scope="session")
def unpacked(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    for archive in data.rglob("*.tar.xz"):
        with tarfile.open(archive) as packed:
            packed.extractall(folder, filter="data")
    return folder


@pytest.fixture
def shortpet(capsys, tmp_path, monkeypatch):
    """Runs a command line in the test's folder, checks its status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, *words, status=0):
        code = main([*line.split(), *map(str, words)])
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.out + printed.err

    return run
