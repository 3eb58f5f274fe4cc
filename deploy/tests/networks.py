"""A lossless stream between two sites, and what can be done to the network under it."""

import json
import os
import re
import shutil
import signal
import sys

from compilers import PROGRAMS
from sites import BIN, eventually

SLABWIRE = BIN / "slabwire"
LOSSLESS = (sys.executable, PROGRAMS / "lossless.py")


def firewall(site, *rules, is_router=False):
    """Replaces the site's rules for what comes in over the link."""
    chain = "; ".join(f"iifname wan0 {rule}" for rule in rules)
    hooks = ["input", "forward"] if is_router else ["input"]
    chains = "".join(f"chain {hook} {{ type filter hook {hook} priority 0; {chain}\n }}; " for hook in hooks)
    site.run("nft", f"add table inet wall; delete table inet wall; table inet wall {{ {chains}}}")


def refuse_inbound(site, *but, is_router=False):
    firewall(
        site, "ct state established accept", *(f"{rule} accept" for rule in but), "drop", is_router=is_router
    )


class Stream:
    """The sites share nothing but a copy of the coupling file."""

    def __init__(self, sites, program=LOSSLESS, **settings):
        self.program = program
        self.sites = sites
        self.sim = sites.sim
        self.vis = sites.vis
        self.readers = []
        self.sim.run(SLABWIRE, "init", "run.toml")
        with (self.sim.folder / "run.toml").open("a") as file:
            for name, value in {"hub": f"{self.vis.address}:7100", **settings}.items():
                print(f"{name} = {json.dumps(value)}", file=file)
        shutil.copy(self.sim.folder / "run.toml", self.vis.folder)

    def hub(self, site=None, *options, **environment):
        hub = (site or self.vis).start(SLABWIRE, "hub", "run.toml", *options, **environment)
        hub.line_with("listening")
        return hub

    def write(self, steps=10**9, **environment):
        self.writer = self.sim.start(*self.program, "write", steps, **environment)

    def read(self, **environment):
        self.readers.append(self.vis.start(*self.program, "read", **environment))

    def indices(self, reader):
        return [int(index) for index in re.findall(r"^step (\d+)\n", reader.output, re.M)]

    def flows(self, steps=5):
        """Waits until the reader has had steps that are written from now on."""
        written = self.writer.output.count("wrote")
        self.readers[-1].line_with(f"step {written + steps}")

    def route(self, **environment):
        jobs = json.loads(self.vis.run(SLABWIRE, "status", "run.toml", "--json", **environment))["jobs"]
        return next(job["route"] for job in jobs if job["source"])

    def cut(self, is_cut):
        os.kill(self.sites.link_pid, signal.SIGUSR1 if is_cut else signal.SIGUSR2)

    def reset(self):
        """Answers every TCP packet with a reset, until one has been."""
        firewall(self.vis, "tcp flags ack counter reject with tcp reset")
        eventually(lambda: "packets 0" not in self.vis.run("nft", "list ruleset"), "a reset")
        firewall(self.vis)

    def finish(self):
        """No gap, and no repeat but where a reader was restarted. Returns the number of steps."""
        (self.sim.folder / "stop").touch()
        steps = int(re.search(r"closed (\d+)", self.writer.finish())[1])
        assert "end" in self.readers[-1].finish()
        expected = 0
        for indices in filter(None, map(self.indices, self.readers)):
            assert indices[0] <= expected and indices == list(range(indices[0], indices[-1] + 1))
            expected = indices[-1] + 1
        assert expected == steps
        return steps
