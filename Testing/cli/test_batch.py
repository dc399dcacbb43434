import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from samples import curves, dicom, files

SUV, LABELS = files.blob()


@pytest.fixture
def cohort(shortpet):
    files.write_nifti("labels.nii", LABELS)
    for n in range(1, 4):
        files.write_nifti(f"{n}.nii", n * SUV)

    def write(*rows, header="Case;PET;Segments"):
        Path("cohort.csv").write_text("\n".join([header, *rows]), "utf-8")

    return write


def test_a_batch_goes_on_resumes_and_redoes_what_changed(shortpet, cohort):
    cohort(
        "001;1.nii;labels.nii",
        "../=x;2.nii;labels.nii",
        "bad;absent.nii;labels.nii",
        "blank;3.nii;",
    )
    assert "Failed: bad" in shortpet("batch measure cohort.csv -o out --unit suv", status=1)
    assert files.rows("out/results.csv")[["case", "max"]].values.tolist() == [
        ["001", 8],
        ["../=x", 16],
    ]
    assert files.rows("out/failures.csv").case.tolist() == ["bad", "blank"]
    assert not Path("=x").exists()
    files.write_nifti("absent.nii", SUV)
    files.write_nifti("2.nii", 5 * SUV)
    assert "3 of 4 cases finished, 1 of them in an earlier run" in shortpet(
        "batch measure cohort.csv -o out --unit suv", status=1
    )
    assert files.rows("out/results.csv")["max"].tolist() == [8, 40, 8]
    assert "0 of them" in shortpet("batch measure cohort.csv -o out --unit 1/min", status=1)


def test_cells_as_spreadsheets_save_them(shortpet, cohort):
    files.write_nifti(
        "bq.nii",
        1000 * SUV,
        Units="Bq/mL",
        InjectionStart=0,
        ImageDecayCorrectionTime=0,
        PatientWeight=50,
    )
    cohort(
        "#1;bq.nii;labels.nii;70,5;1.410,0",
        "# a comment",
        "NA;bq.nii;labels.nii;n/a;100",
        header="case;pet;segments;Weight kg;dose-mbq",
    )
    shortpet("batch measure cohort.csv -o out")
    assert files.rows("out/results.csv")["max"].tolist() == pytest.approx([0.4, 4])


def test_a_misspelt_column_is_not_dropped(shortpet, cohort):
    cohort("a;1.nii;labels.nii;70,5", header="case;pet;segments;weight")
    assert "weight_kg" in shortpet("batch measure cohort.csv -o out", status=2)


def test_comparisons_are_pooled(shortpet, cohort):
    files.write_nifti("none.nii", 0 * LABELS)
    cohort(
        "a;1.nii;2.nii;labels.nii;labels.nii",
        "b;1.nii;3.nii;labels.nii;none.nii",
        "c;1.nii;1.nii;none.nii;none.nii",
        header="case;reference;test;reference_segments;test_segments",
    )
    shortpet("batch compare cohort.csv -o out --unit suv --no-report")
    rates = (
        files.rows("out/detection.csv")
        .query("group == 'all' and category == 'all'")
        .set_index("level")
    )
    assert rates.rate[["lesion", "patient sensitivity", "patient specificity"]].tolist() == [
        50,
        50,
        100,
    ]
    assert files.rows("out/differences.csv").query("measure == 'max'").difference_mean.iloc[0] == 12
    assert files.rows("out/results.csv").slope.tolist() == pytest.approx([2, 3, 1])


def test_info_drafts_a_cohort_that_runs(shortpet, tmp_path):
    for n in (1, 2):
        folder, study = tmp_path / "export", f"1.2.{n}"
        dicom.write_pet(folder, n * SUV, duration_s=900, number=n, study=study)
        dicom.write_pet(folder, (n + 0.5) * SUV, 3500.0, 30, number=n + 5, study=study)
    shortpet("info export --cohort cohort.csv")
    shortpet("batch compare cohort.csv -o out --no-report")
    assert sorted(files.rows("out/results.csv").slope) == pytest.approx([1.25, 1.5], rel=1e-3)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address=None, local_directory=tmp_path
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            local.scheduler_address,
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
        ]
        workers = [
            subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path.parent)
            for _ in range(2)
        ]
        try:
            client.wait_for_workers(2, timeout=60)
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_cluster_survives_a_killed_worker_and_trains_folds(shortpet, cohort, cluster, tmp_path):
    address, workers = cluster
    cohort(
        *(f"c{n};{n % 3 + 1}.nii;labels.nii;suv" for n in range(60)),
        header="case;pet;segments;unit",
    )
    batch = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "shortpet",
            *f"batch measure cohort.csv -o out --scheduler {address}".split(),
        ]
    )
    while not list(tmp_path.glob("out/*/finished.json")) and batch.poll() is None:
        time.sleep(0.005)
    os.kill(workers[0].pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
    assert batch.wait(120) == 0
    np.testing.assert_array_equal(files.rows("out/results.csv")["max"], [8, 16, 24] * 20)
    cohort("a;1.nii;2.nii;suv", "b;2.nii;3.nii;suv", header="case;pet;short_pet;unit")
    shortpet(
        "train enhance cohort.csv --preset compact-pet --width 4 --steps 2 --batch-size 2 "
        f"--folds 2 --scheduler {address} -o model"
    )
    assert len(list(tmp_path.glob("model/fold*"))) == 2


def test_a_batch_notices_files_that_it_was_not_given_directly(shortpet, cohort):
    start = np.arange(1200.0, 4200, 300)
    files.write_nifti("d.nii", curves.study(start[:, None] * np.ones(3), np.full((10, 3), 300.0)))
    time = np.r_[0:120, 120:4201:10].astype(float)

    def record(kind, chosen, scale):
        rows = np.column_stack([time, scale * curves.blood(time)])[chosen]
        header = "time [s]\tplasma [SUV]"
        np.savetxt(f"s_recording-{kind}_blood.tsv", rows, "%g", "\t", header=header, comments="")

    def frames(delay):
        rows = "".join(f"{t + delay} {t + delay + 300} 0 0\n" for t in start)
        Path("times.sif").write_text("05/03/2024 09:00:00 10 4 1\n" + rows)

    def ki():
        shortpet("batch patlak cohort.csv -o out --unit suv")
        return files.voxels("out/a/ki.nii.gz").max()

    frames(0)
    record("autosampler", time < 600, 1)
    record("manual", time >= 600, 1)
    cohort(
        "a;d.nii;s_recording-manual_blood.tsv;times.sif",
        header="case;pet;input_function;frame_times",
    )
    first = ki()
    record("autosampler", time < 600, 2)
    second = ki()
    assert second < 0.98 * first
    frames(-120)
    assert ki() != second
