"""Each panel's workflow by clicks, with the real worker process."""

import numpy as np
import pytest
import slicer
import slicer.util

import shortpet as sp
from host.application import user
from samples import curves, dicom, files
from shortpet.simulate.cases import sample_case
from shortpet_slicer.segmentations import add_segmentation, segment_ids
from shortpet_slicer.tables import table_of
from shortpet_slicer.volumes import volume_of

TUMOUR = (85, -15, -425)


def shown_in(view):
    scene = slicer.mrmlScene
    return scene.GetNodeByID(
        scene.GetSingletonNode(view, "vtkMRMLSliceCompositeNode").GetBackgroundVolumeID()
    )


def chart_in_view():
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLPlotViewNode").GetPlotChartNode()


def test_kinetics(open_panel, scene, screenshot, reopen, tmp_path):
    ui, case = open_panel("PETKineticAI"), sample_case(5)
    assert (ui["Fit"].isEnabled(), ui["Fit"].toolTip()) == (False, "Load or select a PET.")
    ui.click("Sample")
    assert "13 frames" in ui["scan"].text()
    assert "descending aorta" in ui.click("ShowInput")
    assert chart_in_view().GetNumberOfPlotSeriesNodes() == 2
    add_segmentation(scene, "Tumour", sp.Segments(case.patient.geometry, case.lesions().items[:1]))
    ui.choose("segments", "Tumour")
    assert "corrected for a recovery" in ui.click("Fit")
    true_ki = case.lesions().items[0].values(case.true_ki().voxels).mean()
    assert float(ui.column("kinetics", "Ki")[0]) == pytest.approx(true_ki, rel=0.06)
    ui.click("PatlakPlot")
    assert f"Lesion 1: Ki {float(ui.column('kinetics', 'Ki')[0]):.5f}" in ui.click_in_view(TUMOUR)
    screenshot(ui, "PETKineticAI")
    ui.click("Curve")
    assert "Voxel" in ui.click_in_view((66, 0, -590))
    assert chart_in_view().GetName() == "Time-activity curve"
    ui.click("Report")
    assert "Input function" in open(user.opened[-1], encoding="utf-8").read()  # noqa: SIM115
    assert "Predicted, not measured" in ui.click("Predict")
    assert [shown_in(view).GetName() for view in ("Red", "Yellow")] == [
        "Sample passes ki",
        "Sample passes ki_predicted",
    ]
    ui.click("ClickPool")
    assert "given point" in ui.click_in_view((-44, 42, -488))


def test_a_dicom_study_survives_saving_the_scene(open_panel, reopen, tmp_path):
    ui, (start, duration) = open_panel("PETKineticAI"), curves.passes(6)
    dicom.write_pet(tmp_path / "export", curves.study(start, duration), start, duration)
    ui.click("LoadFolder", str(tmp_path / "export"))
    ui.type("input_function", curves.write_blood(tmp_path / "b.csv", dicom.BQ_PER_SUV, "Bq/mL"))
    ui.type("t_star", 66)
    assert 'Lower "t* (min)"' in ui.click("Fit", expect_error=True)
    ui.type("t_star", "24,5")
    assert "9 frames" in ui.click("Fit")
    reopen()
    assert ui["t_star"].text() == "24,5"
    assert "weight 70 kg" in ui["scan"].text()
    assert volume_of(ui.panel.form["result"]).unit is sp.Unit.PER_MINUTE
    ui.click("PatlakPlot")
    assert "Ki 0.00300" in ui.click_in_view((0, 0, 3))
    ui.click("Export", str(tmp_path / "out"))
    assert files.rows(tmp_path / "out/frames.csv").use.tolist() == ["before t*"] + ["fitted"] * 9
    assert "Patlak plots" in (tmp_path / "out/report.html").read_text("utf-8")


def test_enhancement(open_panel, screenshot, tmp_path):
    ui = open_panel("PETExtremeEnhance")
    ui.click("Sample")
    assert "enhance-compact (" in ui.click("Apply")
    before, after, difference = map(shown_in, ("Red", "Yellow", "Green"))
    arrays = [slicer.util.arrayFromVolume(node) for node in (before, after, difference)]
    np.testing.assert_allclose(arrays[1] - arrays[0], arrays[2], atol=1e-5)
    assert arrays[1].sum() == pytest.approx(arrays[0].sum(), rel=0.03)
    before.GetDisplayNode().SetWindowLevel(9, 4.5)
    assert after.GetDisplayNode().GetWindow() == 9
    screenshot(ui, "PETExtremeEnhance")
    ui.click("Save", str(tmp_path / "e.nii.gz"))
    assert "enhance-compact (" in sp.read_volume(tmp_path / "e.nii.gz").scan.made_by
    assert user.installs[-1][2] == "ShortPET"
    assert f"numpy=={np.__version__}" in user.installs[-1][1]


def test_cancelling_and_closing_the_scene_stop_the_worker(open_panel, scene, tmp_path):
    ui = open_panel("PETExtremeEnhance")
    files.write_nifti(tmp_path / "p.nii", files.blob()[0], Units="SUV")
    (tmp_path / "c.csv").write_text("case,pet\na,p.nii\n")
    ui.click("LoadFile", [str(tmp_path / "p.nii")])
    for stop in (lambda: ui.click("Cancel"), scene.Clear):
        ui.click("Apply", wait=False)
        task = ui.panel.task
        assert not ui["Apply"].isEnabled()
        stop()
        assert task._process.poll() is not None
        assert not task.folder.exists()
        assert not scene.GetFirstNodeByName("p enhanced")
    ui.type("cohort", tmp_path / "c.csv")
    ui.type("bundle", tmp_path / "tuned")
    ui.type("minutes", 0.001)
    ui.choose("preset", "compact-pet")
    assert ui.click("Train") == "Finished."
    assert ui.panel.form["model"] == str(tmp_path / "tuned")
    assert (tmp_path / "tuned/fold0.safetensors").is_file()


def test_lesions(open_panel, scene, screenshot, reopen, tmp_path):
    ui, case = open_panel("PETLesionEval"), sample_case()
    ui.click("Sample")
    ui.choose("segments", "None: make new ones")
    ui.click("ClickLesion")
    ui.click_in_view(TUMOUR)
    assert float(ui.column("measures", "Max")[0]) == pytest.approx(
        case.lesions().items[0].values(case.static().voxels).max(), rel=1e-3
    )
    ui.click("FindLiver")
    ui.click("ClickLiver")
    ui.click_in_view((80, -10, -590))
    ui.click("Candidates")
    names = ui.column("measures", "Segment")
    assert names[:2] == ["Lesion 1", "Liver reference"]
    assert "no reader has accepted" in ui["totals"].text()
    ui.click_row("measures", 0)
    assert scene.GetSingletonNode("Red", "vtkMRMLSliceNode").GetSliceOffset() == pytest.approx(
        TUMOUR[2], abs=16
    )
    ui.click_row("measures", len(names) - 1)
    ui.click("Accept")
    ui.click("RemoveCandidates")
    assert ui.column("measures", "Segment") == ["Lesion 1", "Liver reference", "Lesion 2"]
    ui.click_row("measures", 0)
    ui.choose("category", "lung")
    ui.click("Annotate")
    assert "Partial metabolic response" in ui.click("Percist")
    screenshot(ui, "PETLesionEval")
    ui.click("Compare")
    assert table_of(ui.panel.form["result"].GetNodeReference("lesions"))["status"][0] == "detected"
    reopen()
    ui.settle(500)
    assert not ui["stale"].isVisible()
    segmentation = ui.panel.form["segments"]
    ui.click("Measure")
    segmentation.GetSegmentation().ClearSegment(segment_ids(segmentation)[2])
    ui.settle(500)
    assert ui["stale"].isVisible()
    assert not ui["Export"].isEnabled()
    ui.click("Measure")
    ui.click("Export", str(tmp_path / "out"))
    exported = files.rows(tmp_path / "out/measures.csv")
    assert (exported.category[0], exported.note[2]) == ("lung", "It is empty.")


def test_a_missing_weight_is_shown_and_supplied(open_panel, tmp_path):
    ui = open_panel("PETLesionEval")
    ui.click("LoadFolder", str(dicom.write_pet(tmp_path, files.blob()[0], PatientWeight=None)))
    assert "weight not stated" in ui["scan"].text()
    ui.click("ClickLesion")
    scene = slicer.mrmlScene
    scene.GetNodeByID(
        scene.GetNodeByID("vtkMRMLSelectionNodeSingleton").GetActivePlaceNodeID()
    ).AddControlPointWorld([-48, -48, 30])
    assert 'Give "Weight (kg)"' in ui.finish(expect_error=True)
    ui.type("weight_kg", 70)
    ui.click("Correct")
    ui.click("ClickLesion")
    ui.click_in_view((-48, -48, 30))
    assert ui.column("measures", "Max") == ["8"]
    assert ui["weight_kg"].text() == ""
