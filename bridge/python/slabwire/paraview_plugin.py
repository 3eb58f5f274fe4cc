"""A plug-in for ParaView, whose source "Slabwire" follows a running simulation. Load this file as a plug-in."""

import sys
from pathlib import Path
from typing import Any

from paraview.util.vtkAlgorithm import VTKPythonAlgorithmBase, smdomain, smhint, smproperty, smproxy
from vtkmodules.vtkCommonCore import vtkCommand, vtkDataArraySelection
from vtkmodules.vtkCommonDataModel import vtkMultiBlockDataSet

# ParaView has a Python of its own, which need not know where pip has put the package.
sys.path.append(str(Path(__file__).resolve().parents[1]))

from slabwire._live import LiveSource  # noqa: E402

#: The first look at a run waits this many seconds for its variables, so that there is something to choose from.
FIRST_WAIT = 5


@smproxy.source(name="Slabwire", label="Slabwire")
@smhint.xml('<LiveSource interval="100" />')
class SlabwireSource(VTKPythonAlgorithmBase):
    """Gives the newest step, with a block for each grid, mesh or set of particles."""

    def __init__(self) -> None:
        super().__init__(nInputPorts=0, nOutputPorts=1, outputType="vtkMultiBlockDataSet")
        self._choices: dict[str, Any] = {
            "file": "",
            "source": "sim",
            "job": "paraview",
            "region": "",
            "stride": 1,
        }
        self._live: LiveSource | None = None
        self._arrays = vtkDataArraySelection()
        self._arrays.AddObserver(vtkCommand.ModifiedEvent, lambda *_: self.Modified())

    @smproperty.stringvector(name="CouplingFile", default_values="")
    @smdomain.filelist()
    @smhint.filechooser(extensions="toml", file_description="Coupling files")
    def SetCouplingFile(self, file: str) -> None:
        self._choose("file", file)

    @smproperty.stringvector(name="SourceJob", default_values="sim")
    def SetSourceJob(self, name: str) -> None:
        self._choose("source", name)

    @smproperty.stringvector(name="Job", default_values="paraview", panel_visibility="advanced")
    def SetJob(self, name: str) -> None:
        self._choose("job", name)

    @smproperty.stringvector(name="Region", default_values="")
    def SetRegion(self, region: str) -> None:
        self._choose("region", region)

    @smproperty.intvector(name="Stride", default_values=1)
    def SetStride(self, stride: int) -> None:
        self._choose("stride", stride)

    @smproperty.dataarrayselection(name="Arrays")
    def GetArraySelection(self) -> vtkDataArraySelection:
        return self._arrays

    def GetNeedsUpdate(self) -> bool:
        """ParaView's timer calls it."""
        has_news = bool(self._live and self._live.advance(0))
        if has_news:
            self.Modified()
        return has_news

    def RequestInformation(self, *_: object) -> int:
        if self._live is None and self._choices["file"] not in (None, "", "None"):
            self._live = LiveSource(self._choices["file"], self._choices["job"], self._choices["source"])
            self._live.advance(FIRST_WAIT)
        for name in self._live.names() if self._live else ():
            # Nothing crosses the link until it is chosen.
            self._arrays.AddArray(name, False)
        return 1

    def RequestData(self, _request: object, _inputs: object, outputs: object) -> int:
        if self._live:
            names = [name for name in self._live.names() if self._arrays.ArrayIsEnabled(name)]
            self._live.choose(names, self._choices["region"] or "", self._choices["stride"])
            vtkMultiBlockDataSet.GetData(outputs).ShallowCopy(self._live.blocks())
        return 1

    def _choose(self, key: str, value: object) -> None:
        if self._choices[key] == value:
            return
        self._choices[key] = value
        if self._live and key in ("file", "source", "job"):
            self._live.close()
            self._live = None
            self._arrays.RemoveAllArrays()
        self.Modified()
