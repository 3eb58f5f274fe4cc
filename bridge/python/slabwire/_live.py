"""Follows a run for ParaView, and makes VTK's blocks of the chosen parts of its newest step."""

import warnings
from typing import Any

import numpy as np
from vtkmodules.vtkCommonDataModel import vtkMultiBlockDataSet

from . import _vtk
from ._errors import InvalidArgument, PeerLost, StepGone, StepVoid, Timeout, UsageError
from ._labels import Labelled, is_vector
from ._reader import Reader
from ._regions import Region, parse_region
from ._step import Step
from ._variables import Variable


class LiveSource:
    """It goes on from one run to the next."""

    def __init__(self, coupling_file: str, job: str, source: str) -> None:
        self._reader = Reader(coupling_file, job, source, rank=0, size=1, follow=True)
        self._step: Step | None = None
        self._variables: dict[str, Variable] = {}
        self._grids: dict[str, Region] = {}
        #: The chosen fields of each mesh.
        self._meshes: dict[str, list[str]] = {}

    def advance(self, timeout: float) -> bool:
        """Takes a newer step, and returns whether there was one."""
        try:
            step = self._reader.next(timeout)
        except Timeout:
            return False
        except (PeerLost, StepVoid) as error:
            warnings.warn(str(error), stacklevel=1)
            return False
        if step:
            self._step = step
            self._variables |= step.variables()
        return step is not None

    def names(self) -> list[str]:
        """What can be chosen: grids, the fields of meshes, and meshes by themselves."""
        names = set()
        for name, variable in self._variables.items():
            mesh = variable.attributes.get("mesh")
            if mesh and "association" not in variable.attributes:
                names.add(mesh)
            elif variable.shape and not name.startswith("adios2/"):
                names.add(name)
        return sorted(names)

    def choose(self, names: list[str], region: str, stride: int) -> None:
        """Subscribes to these alone. The region is for grids with so many axes, and the stride for all."""
        if stride < 1:
            raise InvalidArgument(f"the stride is {stride}; give 1 or more")
        grids = {}
        meshes: dict[str, list[str]] = {}
        for name in names:
            if name not in self._variables:
                meshes.setdefault(name, [])
            elif mesh := self._variables[name].attributes.get("mesh"):
                meshes.setdefault(mesh, []).append(name[len(mesh) + 1 :])
            else:
                grids[name] = _selection(self._variables[name], parse_region(region), stride)
        for name in {*self._grids, *self._meshes} - {*grids, *meshes}:
            self._reader.unsubscribe(name)
        for name in (name for name in grids if grids[name] != self._grids.get(name)):
            self._reader.subscribe(name, grids[name])
        for name in (name for name in meshes if meshes[name] != self._meshes.get(name)):
            self._reader.subscribe_mesh(name, meshes[name])
        self._grids = grids
        self._meshes = meshes

    def blocks(self) -> Any:
        """Returns a block for each grid or mesh. The field data has the step's index and time."""
        whole = vtkMultiBlockDataSet()
        if self._step is None:
            return whole
        try:
            blocks = self._blocks_of(self._step)
        except (StepGone, UsageError):
            # The writer no longer has what was chosen after this step had come. The next step will have it.
            return whole
        for place, (name, block) in enumerate(blocks.items()):
            whole.SetBlock(place, block)
            whole.GetMetaData(place).Set(vtkMultiBlockDataSet.NAME(), name)
        time = {} if self._step.time is None else {"time": np.array([self._step.time])}
        _vtk.add_fields(whole.GetFieldData(), {"step": np.array([self._step.index]), **time})
        return whole

    def close(self) -> None:
        self._reader.close()

    def _blocks_of(self, step: Step) -> dict[str, Any]:
        grids: dict[str, dict[str, Labelled]] = {}
        for name in sorted(self._grids.keys() & step.variables().keys()):
            selection = self._grids[name]
            has_come = name in step and step.selection(name) in (selection, *selection[: len(selection) == 1])
            values = step[name] if has_come else step.get(name, selection)
            array = step._label(name, selection, values, ())
            grids.setdefault(_vtk.place_of(array), {})[name] = array
        blocks = {", ".join(arrays): _vtk.of_grid(arrays) for arrays in grids.values()}
        for name in sorted(self._meshes.keys() & set(step.meshes())):
            fields = [field for field in self._meshes[name] if f"{name}/{field}" in step.variables()]
            try:
                mesh = step.mesh(name)
            except KeyError:
                mesh = None
            if mesh is None or {*mesh.point_data, *mesh.cell_data} != set(fields):
                mesh = step.get_mesh(name, fields)
            blocks[name] = _vtk.of_mesh(mesh.points, mesh.cells, mesh.point_data, mesh.cell_data)
        return blocks


def _selection(variable: Variable, region: Region, stride: int) -> Region:
    axes = len(variable.shape) - is_vector(variable)
    entries = region if len(region) == axes else (slice(None),) * axes
    return tuple(
        slice(own.start, own.stop, (own.step or 1) * stride if (own.step or 1) * stride != 1 else None)
        if isinstance(own, slice)
        else own
        for own in entries
    )
