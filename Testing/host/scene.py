"""A scene with Slicer's real logics, and the views that its layouts ask for."""

import tempfile

import slicer

_MODULES = (
    "Colors",
    "Markups",
    "Plots",
    "Segmentations",
    "Sequences",
    "Tables",
    "Texts",
    "Volumes",
)
_kept = []


def make_scene():
    scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
    cache, data = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(tempfile.gettempdir() + "/shortpet-host-cache")
    data.SetCacheManager(cache)
    scene.SetDataIOManager(data)
    scene.SetCacheManager(cache)
    application.SetMRMLScene(scene)
    for name in _MODULES:
        logic = getattr(
            slicer,
            {
                "Colors": "vtkSlicerColorLogic",
                "Segmentations": "vtkSlicerSegmentationsModuleLogic",
            }.get(name, f"vtkSlicer{name}Logic"),
        )()
        logic.SetMRMLApplicationLogic(application)
        application.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
        _kept.append(logic)
    application.GetModuleLogic("Colors").AddDefaultColorNodes()
    _kept.append(application)
    return scene, application


def add_views(scene, application):
    """As the layout manager does: each slice view of a layout gets its logic and composite node."""
    layouts, served = slicer.vtkMRMLLayoutLogic(), set()
    layouts.SetMRMLScene(scene)

    def serve(*_):
        for view in list(scene.GetNodesByClass("vtkMRMLSliceNode")):
            if view.GetID() not in served:
                served.add(view.GetID())
                logic = slicer.vtkMRMLSliceLogic()
                logic.SetMRMLApplicationLogic(application)
                logic.SetMRMLScene(scene)
                logic.SetSliceNode(view)
                _kept.append(logic)

    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    layouts.GetLayoutNode().AddObserver("ModifiedEvent", serve, -1)
    layouts.GetLayoutNode().SetViewArrangement(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    _kept.append(layouts)
