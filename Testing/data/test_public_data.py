"""Against real scans, published reference objects and other tools' numbers."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import shortpet as sp
from samples import dicom, files
from shortpet.imaging.blood_pool import find_in_late_image
from shortpet.simulate.tissues import Physique, Tissue, draw_blood, draw_responses, whole_heart

AS_SUV = sp.ScanOptions(unit="suv")


def test_the_real_export_through_suv_enhance_and_measure(unpacked, shortpet):
    export = unpacked / "STS_001"
    assert "2.42903e-04" in shortpet("info", export)
    shortpet("suv -o suv.nii.gz", export)
    shortpet("enhance -o enhanced.nii.gz", export)
    tumour = {}
    for name, image in {
        "export": export,
        "suv": "suv.nii.gz",
        "enhanced": "enhanced.nii.gz",
    }.items():
        shortpet(f"measure -o {name}.csv", image, "--segments", export)
        tumour[name] = files.rows(f"{name}.csv").set_index("segment").loc["GTV_Mass"]
    assert [tumour[name]["max"] for name in ("export", "suv")] == pytest.approx(
        [7.911] * 2, abs=5e-4
    )
    assert tumour["enhanced"]["max"] == pytest.approx(7.911, abs=0.4)
    assert "enhance" in tumour["enhanced"]["made_by"]


def test_the_real_pet_ct_crop(unpacked, shortpet):
    export = unpacked / "STS_002"
    shortpet("enhance -o enhanced.nrrd", export, "--ct", export)
    for image, within in ((export, 5e-4), ("enhanced.nrrd", 1.5)):
        shortpet("measure -o m.csv", image, "--segments", export / "PET/mask")
        assert files.rows("m.csv")["max"].max() == pytest.approx(21.676, abs=within)


def test_all_17_suv_reference_objects(unpacked):
    objects = sorted((unpacked / "DRO").glob("DRO_?_?"))
    assert len(objects) == 17
    for folder in objects:
        suv = sp.to_suv(sp.read_volume(folder))
        values = sp.read_segments(folder, suv.geometry).items[0].values(suv.voxels)
        within = 0.03 if folder.name == "DRO_2_3" else 0.005  # it is stored coarsely
        assert np.quantile(values, [0, 0.5, 1]) == pytest.approx([0.2, 1, 4], abs=within), (
            folder.name
        )


def test_vendor_headers_agree_with_another_tool_s_factors(data, tmp_path):
    folder = data / "dicom/vendor-headers"
    for name, expected in json.loads((folder / "expected_suvbw_factor.json").read_text()).items():
        headers = json.loads((folder / f"{name}-instances.json").read_text())

        def as_exported(dataset, headers=headers):
            header = dict(headers[round(dataset.ImagePositionPatient[2] / 3)])
            for element, value in zip(
                (0x00, 0x09), header.pop("PhilipsPETPrivateGroup").values(), strict=False
            ):
                dataset.private_block(0x7053, "Philips PET Private Group", create=True).add_new(
                    element, "DS", value
                )
            dataset.RadiopharmaceuticalInformationSequence = [
                dicom.item(**{k: header.pop(k) for k in list(header) if k.startswith("Radio")})
            ]
            dataset.update({**header, "Manufacturer": None, "RescaleSlope": 1})

        suv = sp.to_suv(
            sp.read_volume(dicom.write_pet(tmp_path / name, np.ones((3, 2, 2)), edit=as_exported))
        )
        assert suv.voxels.mean() / 32000 == pytest.approx(expected, rel=1e-3), name


def test_the_ibsi_phantom(data):
    folder = data / "reference/ibsi-phantom"
    row = sp.measure(
        sp.read_volume(folder / "phantom.nii.gz", AS_SUV), sp.read_segments(folder / "mask.nii.gz")
    ).rows[0]
    assert (row["peak_ibsi_local"], row["peak_ibsi_global"]) == pytest.approx((2.6, 3.1), abs=0.005)


def test_the_check_values_of_every_sarcoma(data):
    for name, case in json.loads((data / "petct/cases.json").read_text()).items():
        if "lesion_ml" in case:
            pet, marks = (
                sp.read_volume(data / "petct" / name / "pet_suv.nii.gz", AS_SUV),
                sp.read_segments(data / "petct" / name / "lesions.nii.gz"),
            )
            row = sp.measure(pet, marks).rows[0]
            assert (row["max"], row["mean"]) == pytest.approx(
                (case["lesion_suvmax"], case["lesion_suvmean"]), abs=2e-3
            ), name
            assert row["volume_ml"] == pytest.approx(case["lesion_ml"], abs=0.06), name


def test_grey_matter_ki_agrees_with_kinfitr(data):
    frames, blood, tissue, peer = (
        pd.read_csv(data / f"curves/total-body-fdg/{name}.tsv", sep="\t", index_col=0)
        for name in ("frames", "idif", "tacs", "expected_kinfitr_patlak")
    )
    region, aorta = (
        "region == 'Gray matter' and erosion == 1",
        "segment == 'descending_upper' and voi == 'full_3px'",
    )
    blood, tissue = (
        blood.query(aorta).filter(regex=r"f\d"),
        tissue.query(region).filter(regex=r"f\d"),
    )
    timing, errors = sp.Timing.single_bed(frames.start_s, frames.duration_s, 1), []
    for person, expected in peer.query(f"{region} and {aorta} and last_frames == 8").ki.items():
        curve = sp.InputFunction.from_frame_means(
            timing.start_s[:, 0], timing.end_s[:, 0], blood.loc[person].to_numpy()
        )
        series = sp.DynamicSeries(
            list(tissue.loc[person].to_numpy().reshape(-1, 1, 1, 1)),
            sp.Geometry.axial((1, 1, 1), (1, 1, 1)),
            sp.Unit.BQ_ML,
            timing,
        )
        errors.append(
            sp.fit_patlak(series, curve, sp.PatlakOptions(t_star=30)).ki.voxels.item() / expected
            - 1
        )
    print(
        f"{len(errors)} people: mean {np.mean(errors):.2%}, mean absolute "
        f"{np.abs(errors).mean():.2%}"
    )
    assert len(errors) == 60
    assert np.abs(errors).mean() < 0.015


def test_real_bids_blood_files_are_read(data):
    paths = [
        *sorted(data.glob("curves/arterial-fdg/*_blood.tsv")),
        *data.glob("curves/bids-examples/pet00[134]/**/*manual_blood.tsv"),
    ]
    for path in paths:
        curve = sp.read_blood(path)
        assert curve.values.max() > 1.5 * curve.values[-1] > 0, path.name
    assert len(paths) == 32


def test_blood_pool_liver_and_ki_of_the_real_whole_body(unpacked):
    pet = sp.to_suv(sp.read_volume(unpacked / "STS_001"))
    pool, liver = find_in_late_image(pet, sp.body_mask(pet)), sp.find_reference(pet)
    # Seen on the slices: the mediastinal blood pool right of the ventricle, and the right lobe.
    centres = [
        [(part.start + part.stop) / 2 for part in found.segment.box] for found in (pool, liver)
    ]
    np.testing.assert_allclose(centres, [(188, 65, 65), (153, 69, 50)], atol=8)
    assert 1.4 < pool.segment.values(pet.voxels).mean() < 2.2
    ki, tumour = (
        sp.predict_ki(pet).ki.voxels,
        sp.read_segments(unpacked / "STS_001", pet.geometry).named("GTV_Mass"),
    )
    assert 0.001 < liver.segment.values(ki).mean() < 0.006
    assert 0.0004 < np.median(ki[(pet.voxels > 0.4) & (pet.voxels < 0.7)]) < 0.003
    assert 0.02 < tumour.values(ki).max() < 0.07


@pytest.mark.parametrize(
    ("tissue", "region"),
    [
        ("GREY_MATTER", "Gray matter"),
        ("HEART", "Heart"),
        ("LIVER", "Liver"),
        ("LUNG", "Lungs"),
        ("MUSCLE", "Skeletal muscle"),
    ],
)
def test_simulated_curves_resemble_those_of_people_left_out(data, tissue, region):
    frames, blood, tacs = (
        pd.read_csv(data / f"curves/total-body-fdg/{name}.tsv", sep="\t", index_col=0)
        for name in ("frames", "idif", "tacs")
    )
    start, end = frames.start_s.to_numpy(), (frames.start_s + frames.duration_s).to_numpy()
    bloods, curves = (
        rows.filter(regex=r"f\d").sort_index().to_numpy()[::3]
        for rows in (
            blood.query("segment == 'descending_upper' and voi == 'full_3px'"),
            tacs[(tacs.region == region) & (tacs.erosion == 1)],
        )
    )
    rng, simulated = np.random.default_rng(0), []
    for _ in range(100):
        physique = Physique.draw(rng)
        arterial = draw_blood(rng, physique)
        responses = draw_responses(rng, physique)
        response = whole_heart(responses) if tissue == "HEART" else responses[Tissue[tissue]]
        curve = response.curve(arterial)
        simulated.append([c.mean(start, end) for c in (arterial, replace(arterial, values=curve))])

    def level_and_slope(bloods, curves):
        level = curves[:, -5:-2].sum(axis=1) / bloods[:, -5:-2].sum(axis=1)
        return level, curves[:, -3:].sum(axis=1) / curves[:, -7:-4].sum(axis=1)

    level, slope = level_and_slope(*np.swapaxes(simulated, 0, 1))
    real_level, real_slope = level_and_slope(bloods, curves)
    assert np.median(level) == pytest.approx(np.median(real_level), rel=0.15)
    # The slope follows the level, which in hearts varies too much for 20 people to pin down.
    expected = np.polyval(np.polyfit(np.log(level), slope, 1), np.log(real_level))
    assert np.median(real_slope - expected) == pytest.approx(0, abs=0.03)
    assert 0.8 < np.log(level).std() / np.log(real_level).std() < 2.5
