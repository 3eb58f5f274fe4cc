"""Adds the source "Slabwire" to ParaView. Call `load` from ParaView's Python shell, or from a script."""

import inspect
from pathlib import Path

__all__ = ["load"]


def load() -> None:
    """Loads the plug-in. Afterwards the menu Sources has "Slabwire", and so has `paraview.simple`."""
    try:
        from paraview import simple
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "slabwire.paraview runs inside ParaView; install that with: conda install paraview"
        ) from error

    # ParaView 5.11 loads no Python plug-in without this name, which Python 3.11 has removed.
    vars(inspect).setdefault("getargspec", inspect.getfullargspec)
    simple.LoadPlugin(str(Path(__file__).with_name("paraview_plugin.py")), ns=vars(simple))
