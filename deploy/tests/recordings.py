"""Reading recordings back, with VTK's own reader and with h5py."""

import h5py
import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOHDF import vtkHDFReader

from pages import VIEW

RECORD = (VIEW, "run.toml", "--policy", "all", "--record", "out.vtkhdf")


def steps_of(file):
    """Each step's time and data set, which is valid until the next."""
    reader = vtkHDFReader()
    reader.SetFileName(str(file))
    reader.UpdateInformation()
    times = reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS())
    if times is None:
        # VTK gives a file of one step no times.
        with h5py.File(file) as opened:
            times = opened["VTKHDF/Steps/Values"][:]
    assert len(times) == reader.GetNumberOfSteps()
    for at in times:
        reader.UpdateTimeStep(at)
        yield at, reader.GetOutputDataObject(0)


def values(data, name):
    return vtk_to_numpy(data.GetPointData().GetArray(name) or data.GetFieldData().GetArray(name))


def points(data):
    return np.array([data.GetPoint(point) for point in range(data.GetNumberOfPoints())]).reshape(-1, 3)


def cell_values(data, name):
    return vtk_to_numpy(data.GetCellData().GetArray(name))


def cell_sizes(data, measure):
    sizes = vtkCellSizeFilter(input_data=data)
    sizes.Update()
    return cell_values(sizes.GetOutput(), measure).copy()
