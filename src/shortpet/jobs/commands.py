"""Every job by its command's name, and jobs from plain names and values."""

import dataclasses
from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from shortpet.core.errors import InputError

if TYPE_CHECKING:
    from shortpet.jobs.job import Job

COMMANDS = {
    "demo": "Take a simulated patient through all three modules, and write a report.",
    "info": "Show the series in a folder or file, with their timing and SUV inputs.",
    "suv": "Convert a PET image to SUV.",
    "patlak": "Fit Patlak Ki to every voxel of a dynamic study.",
    "predict-ki": "Predict Ki from a few late frames, with no input function.",
    "enhance": "Restore a short, noisy scan.",
    "segment": "Segment lesions at given points, or list whole-body candidates.",
    "measure": "Measure each segment on a PET or Ki image.",
    "compare": "Compare an image and its lesions with a reference.",
    "percist": "Judge the response between two visits by PERCIST 1.0.",
    "simulate": "Simulate cases with known truth, or a short copy of a scan.",
    "train": "Train or fine-tune either network.",
    "study": "Run either paper's whole experiment on a cohort.",
    "batch": "Run a command over a cohort file.",
}


def job_class(command: str) -> "type[Job]":
    if command not in COMMANDS:
        raise InputError(f"There is no command {command!r}. Choose from {', '.join(COMMANDS)}.")
    module = import_module(f"shortpet.jobs.{command.replace('-', '_')}")
    found: type[Job] = getattr(module, command.title().replace("-", "") + "Job")
    return found


def flat_fields(kind: Any) -> dict[str, Any]:
    """The type of each option of a job, with its groups of options opened."""
    found: dict[str, Any] = {}
    for field in dataclasses.fields(kind):
        plain = get_args(field.type)[0] if get_origin(field.type) is Annotated else field.type
        found |= flat_fields(plain) if dataclasses.is_dataclass(plain) else {field.name: plain}
    return found


def _nested(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        field.name: _nested(field.type, values) if is_group else values[field.name]
        for field in dataclasses.fields(kind)
        if (is_group := dataclasses.is_dataclass(field.type)) or field.name in values
    }


def build(kind: Any, values: Mapping[str, Any]) -> Any:
    """A job or a group of options from values named as the command line names them."""
    from pydantic import TypeAdapter, ValidationError

    if unknown := values.keys() - flat_fields(kind).keys():
        raise InputError(f"There is no option {', '.join(sorted(unknown))}.")
    kinds = flat_fields(kind)
    values = {
        name: [value]
        if get_origin(kinds[name]) is tuple and isinstance(value, str | PathLike)
        else value
        for name, value in values.items()
    }
    try:
        return TypeAdapter(kind).validate_python(_nested(kind, values))
    except ValidationError as error:
        problem = error.errors()[0]
        if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
            raise cause from None
        name = [str(part) for part in problem["loc"] if part in flat_fields(kind)][-1]
        if name not in values:
            raise InputError(f"{name} is missing. Give it.") from None
        raise InputError(f"{name} {values[name]!r}: {problem['msg']}.") from None
