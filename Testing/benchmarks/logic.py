"""Each feature through a Slicer logic, from nodes to nodes, with the worker process where it has
one.
"""

import importlib

import shortpet as sp
from host.scene import make_scene
from shortpet_slicer.segmentations import add_segmentation


def _logic(name):
    return getattr(importlib.import_module(f"{name}Lib.logic"), f"{name}Logic")(make_scene()[0])


def _evaluation():
    logic = _logic("PETLesionEval")
    return (
        logic,
        logic.loadPet("pet.nii.gz"),
        add_segmentation(logic.scene, "lesions", sp.read_segments("lesions.nii.gz")),
    )


def suv():
    logic = _logic("PETLesionEval")
    return lambda: logic.loadPet("dicom")


def patlak():
    logic = _logic("PETKineticAI")
    study = logic.loadStudy("dynamic.nii")
    return lambda: logic.fitPatlak(study, "blood.tsv")


def predict_ki():
    logic = _logic("PETKineticAI")
    study = logic.loadStudy("late.nii.gz")
    return lambda: logic.predictKi(study)


def enhance():
    logic = _logic("PETExtremeEnhance")
    pet, ct = logic.loadPet("short.nii.gz"), logic.loadCt("ct.nii.gz")
    return lambda: logic.enhance(pet, ct)


def segment():
    logic, pet, _ = _evaluation()
    return lambda: logic.segment(pet)


def measure():
    logic, pet, lesions = _evaluation()
    return lambda: logic.measure(pet, lesions)


def compare():
    logic, pet, lesions = _evaluation()
    short = logic.loadPet("short.nii.gz")
    return lambda: logic.compare(pet, short, lesions, lesions)


def percist():
    logic, pet, lesions = _evaluation()
    return lambda: logic.percist(pet, pet, lesions, lesions)
