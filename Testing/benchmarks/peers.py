"""Other tools on the same files. Each runs in an environment of its own, without ShortPET."""

import json
from pathlib import Path

import numpy as np


def _voxels(name):
    import SimpleITK as sitk

    return sitk.GetArrayFromImage(sitk.ReadImage(name))


def _patlak(image):
    from nifti_dynamic.patlak import voxel_patlak

    sidecar, (time, blood) = (
        json.loads(Path("dynamic.json").read_text()),
        np.loadtxt("blood.tsv", skiprows=1).T,
    )
    middle = np.add(sidecar["FrameTimesStart"], np.divide(sidecar["FrameDuration"], 2))
    return voxel_patlak(
        image, np.interp(middle, time, blood), middle, n_frames_linear_regression=len(middle)
    )


def nifti_dynamic():
    import nibabel

    image = nibabel.load("dynamic.nii")
    in_memory = nibabel.Nifti1Image(np.array(image.dataobj), image.affine)
    return lambda: _patlak(in_memory)


def nifti_dynamic_files():
    import nibabel

    for index, image in enumerate(_patlak(nibabel.load("dynamic.nii"))):
        nibabel.save(image, f"peer-{index}.nii.gz")


def zrad_suv():
    from zrad.image import Image

    return lambda: Image.from_dicom(str(Path("dicom").absolute()), modality="PET")


def mirp_suv():
    from mirp import extract_images

    return lambda: extract_images(
        image="dicom", image_modality="pt", export_images=True, write_images=False
    )


def zrad_measure():
    from scipy.ndimage import find_objects
    from zrad.image import Image
    from zrad.preprocessing import IntensityMaskBuilder, RoiData
    from zrad.radiomics import Radiomics

    def image(values):
        return Image(
            values.astype(float),
            np.zeros(3),
            np.array([3.3, 3.3, 3]),
            np.eye(3).ravel(),
            values.shape[::-1],
        )

    pet, labels, regions = _voxels("pet.nii.gz"), _voxels("lesions.nii.gz"), []
    for label, tight in enumerate(find_objects(labels), 1):
        box = tuple(slice(max(part.start - 3, 0), part.stop + 3) for part in tight)
        if min(part.stop - part.start for part in tight) > 2:
            regions.append(
                IntensityMaskBuilder().apply(
                    RoiData(image=image(pet[box]), morphological_mask=image(labels[box] == label))
                )
            )
    families = ["intensity_statistics", "local_intensity"]
    return lambda: [
        Radiomics().extract_features(roi_data=roi, families=families) for roi in regions
    ], len(regions) / labels.max()


def panoptica():
    from panoptica import InputType, Metric, NaiveThresholdMatching, Panoptica_Evaluator

    matcher = NaiveThresholdMatching(Metric.IOU, 0.0, strict_threshold=True)
    evaluator = Panoptica_Evaluator(
        InputType.UNMATCHED_INSTANCE,
        instance_matcher=matcher,
        instance_metrics=[Metric.IOU],
        global_metrics=[],
    )
    seen, lesions = (_voxels(f"{name}.nii.gz").astype(np.uint16) for name in ("seen", "lesions"))
    return lambda: evaluator.evaluate(seen, lesions, verbose=False)
