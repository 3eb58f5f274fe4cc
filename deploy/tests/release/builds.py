"""Starts the jobs of programs/job.py and the slabwire command, from the released build or the present one."""

import json
import signal
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from sites import BIN, ROOT

HERE = Path(__file__).parent
FIXTURES = HERE / "fixtures"
COMMIT = (HERE / "commit").read_text().strip()
#: Where `deploy/test release` leaves what it has built.
RELEASED = ROOT / "target" / "released" / COMMIT


@dataclass
class Job:
    ranks: list
    is_released: bool

    def wait_for(self, phrase):
        return [rank.line_with(phrase) for rank in self.ranks]

    def go_on(self):
        for rank in self.ranks:
            rank.send(signal.SIGUSR1)

    def finish(self):
        for rank in self.ranks:
            rank.finish()
            package = Path(rank.line_with("library ").removeprefix("library "))
            assert package.is_relative_to(RELEASED) == self.is_released, f"the wrong build ran: {package}"

    def report(self):
        """Waits for a reader's end, and returns what all its ranks agree on."""
        self.finish()
        (line,) = set(self.wait_for("report "))
        return json.loads(line.removeprefix("report "))


@dataclass
class Build:
    is_released: bool

    @property
    def command(self):
        return (RELEASED / "bin" if self.is_released else BIN) / "slabwire"

    def start(self, site, role, size, settings=None, **arguments):
        environment = {f"SLABWIRE_{name.upper()}": str(value) for name, value in (settings or {}).items()}
        environment["LAUNCH"] = uuid.uuid4().hex
        if self.is_released:
            environment["PYTHONPATH"] = str(RELEASED / "python")
        words = [f"{name}={json.dumps(value)}" for name, value in arguments.items()]
        program = [sys.executable, HERE / "programs" / "job.py", role]
        ranks = [site.start(*program, rank, size, *words, **environment) for rank in range(size)]
        return Job(ranks, self.is_released)

    def start_hub(self, site, *options, **environment):
        """Returns the hub's address."""
        hub = site.start(self.command, "hub", "run.toml", "--listen", "127.0.0.1:0", *options, **environment)
        return hub.line_with("listening on").split()[-1]

    def status(self, site, **environment):
        """The coupling's jobs, by name."""
        output = site.run(self.command, "status", "run.toml", "--json", SLABWIRE_LOG="off", **environment)
        return {job["job"]: job for job in json.loads(output)["jobs"]}


OLD = Build(is_released=True)
NEW = Build(is_released=False)


def assert_has(found, expected, path="the answer"):
    """Compares JSON, in which `found` may have more fields. A type stands for any value of it."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{path} lacks {key!r}"
            assert_has(found[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), f"{path} is {found!r}"
        for index, value in enumerate(expected):
            assert_has(found[index], value, f"{path}[{index}]")
    elif isinstance(expected, type):
        assert isinstance(found, expected), f"{path} is {found!r}"
    else:
        assert found == expected, f"{path} is {found!r}"
