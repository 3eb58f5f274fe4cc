"""Streams NumPy arrays and passes messages between running jobs on different clusters.

    with slabwire.Writer("run.toml", job="sim") as writer:
        with writer.step(time=0.1) as step:
            step.put("u", block, shape=(64, 48), start=(0, 0))

    with slabwire.Reader("run.toml", job="view", source="sim") as reader:
        reader.subscribe("u", np.s_[::4, 10])
        for step in reader:
            print(step.index, step["u"])

Every wait releases the GIL and answers Ctrl-C. Timeouts are in seconds, and None never runs out.
"""

from ._application import application_comm
from ._distribution import Distribution
from ._ensemble import Ensemble
from ._errors import (
    ConfigError,
    Duplicate,
    Error,
    Full,
    InvalidArgument,
    Mismatch,
    NetworkError,
    Overrun,
    PeerLost,
    Refused,
    SpoolError,
    StepGone,
    StepVoid,
    Stopped,
    Timeout,
    TooLarge,
    Undelivered,
    UnknownVariable,
    UsageError,
)
from ._group import Group, Request, Status, waitall
from ._meshes import Box, Mesh, Plane
from ._page import Page
from ._reader import Reader
from ._reductions import Coarsen, Histogram, Max, Mean, Min, Stats, Sum, Where
from ._selections import Hyperslab, HyperslabSet, Share
from ._step import Parameter, Step
from ._variables import Variable
from ._writer import OpenStep, Summary, Writer

__all__ = [
    "Box",
    "Coarsen",
    "ConfigError",
    "Distribution",
    "Duplicate",
    "Ensemble",
    "Error",
    "Full",
    "Group",
    "Histogram",
    "Hyperslab",
    "HyperslabSet",
    "InvalidArgument",
    "Max",
    "Mean",
    "Mesh",
    "Min",
    "Mismatch",
    "NetworkError",
    "OpenStep",
    "Overrun",
    "Page",
    "Parameter",
    "PeerLost",
    "Plane",
    "Reader",
    "Refused",
    "Request",
    "Share",
    "SpoolError",
    "Stats",
    "Status",
    "Step",
    "StepGone",
    "StepVoid",
    "Stopped",
    "Sum",
    "Summary",
    "Timeout",
    "TooLarge",
    "Undelivered",
    "UnknownVariable",
    "UsageError",
    "Variable",
    "Where",
    "Writer",
    "application_comm",
    "waitall",
]

# So that tracebacks and help() show the names that users import.
for _name in __all__:
    globals()[_name].__module__ = __name__
