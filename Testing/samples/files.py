"""NIfTI files, grids and tables, through nibabel and pandas alone."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
PLAIN = np.diag([4.0, 4.0, 3.0, 1.0])


def _placed(turn):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = turn @ np.diag([4.0, 3.5, 3.0]), (11, -23, 37)
    return matrix


GRIDS = {
    "axial": _placed(np.diag([-1, -1, 1])),
    "left-handed": _placed(np.diag([1, -1, 1])),
    "coronal": _placed(np.array([[-1, 0, 0], [0, 0, -1], [0, -1, 0]])),
    "oblique": _placed(Rotation.from_euler("xyz", (20, -12, 33), degrees=True).as_matrix()),
}


def write_nifti(path, voxels, affine=PLAIN, **sidecar):
    path = Path(path)
    nibabel.save(nibabel.Nifti1Image(np.asarray(voxels, np.float32).T, affine), path)
    if sidecar:
        text = json.dumps(sidecar, default=lambda value: value.tolist())
        path.with_name(path.name.split(".")[0] + ".json").write_text(text)
    return path


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj).T


def rows(path):
    return pd.read_csv(path, dtype={"segment": str, "case": str})


def blob(shape=(24, 32, 32)):
    """SUV 1 in air, with one cube of SUV 8. Returns the image and the cube's label map."""
    suv, labels = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
    suv[:, 4:-4, 4:-4], labels[8:13, 10:15, 10:15] = 1, 1
    return suv + 7 * labels, labels
