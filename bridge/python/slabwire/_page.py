"""The visualizer's page, inside a notebook."""

import html
import os
import shutil
import subprocess
import sysconfig
import tempfile
from os import PathLike

from ._closing import Closing
from ._errors import ConfigError

#: The seconds that the visualizer has to leave its coupling, before it is killed.
_PATIENCE = 10


class Page(Closing):
    """Starts `slabwire-view` on this machine. As the last value of a notebook's cell, it shows the page there.

    `options` are the visualizer's flags, such as "--variable", "u". It runs until it is closed or dropped.
    """

    #: The page's address, with its token.
    url: str

    def __init__(
        self, coupling_file: str | PathLike[str], *options: str, port: int = 0, height: int = 720
    ) -> None:
        folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
        program = shutil.which("slabwire-view", path=folders)
        if program is None:
            raise ConfigError(
                "slabwire-view is not on the PATH; install the wheel that deploy/wheel builds, or run deploy/install"
            )
        command = [
            program,
            "--no-mpi",
            "--embeddable",
            "--http",
            f"127.0.0.1:{port}",
            *options,
            "--",
            os.fspath(coupling_file),
        ]
        with tempfile.TemporaryFile("w+") as errors:
            # In a session of its own, it outlives an interruption of the notebook's kernel.
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )
            self._process = process
            self._abort_unless_closed(lambda: _end(process))
            announcement = process.stdout.readline() if process.stdout else ""
            if not announcement.startswith("Open "):
                _end(process)
                errors.seek(0)
                raise ConfigError(errors.read().strip())
        self.url = announcement.split()[-1]
        self._height = int(height)

    def close(self) -> None:
        """Ends the visualizer."""
        _end(self._process)

    def abort(self) -> None:
        self.close()

    def _repr_html_(self) -> str:
        return f'<iframe src="{html.escape(self.url)}" title="Slabwire" width="100%" height="{self._height}"></iframe>'


def _end(process: "subprocess.Popen[str]") -> None:
    process.terminate()
    try:
        process.wait(_PATIENCE)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    if process.stdout:
        process.stdout.close()
