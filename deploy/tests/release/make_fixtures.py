"""Has the released build write the fixtures, but for the plan and the profile, which users write.

It records how they were made, and no test runs it. It needs `deploy/test release` to have run, and an empty folder:

    PYTHONPATH=deploy/testbed python deploy/tests/release/make_fixtures.py FOLDER
"""

import shutil
import signal
import struct
import sys
from pathlib import Path

from builds import FIXTURES, OLD
from sites import Site, eventually

KEPT = {"keep_for": "early, late, thin variables=u stride=2", "spool": "sealed", "linger": "1s"}

with Site(Path(sys.argv[1]).resolve()) as site:
    kept = ["--keep-for", "early", "--keep-for", "late"]
    site.run(OLD.command, "init", "coupling.toml", "--hub", "127.0.0.1:7100", *kept)
    site.run(OLD.command, "init", "run.toml")

    # One reader releases steps 0 and 1 while the writer runs, and another releases step 0 in a replay.
    writer = OLD.start(site, "write", 3, KEPT, steps=5, ending="wait")
    OLD.start(site, "read", 1, job="early", until=1).finish()
    writer.go_on()
    writer.finish()
    (run,) = site.folder.glob("sealed/sim-*")
    replay = site.start(OLD.command, "replay", "run.toml", run)
    OLD.start(site, "read", 1, job="late", until=0).finish()
    eventually((run / "replayed.marks").exists, "the marks")
    replay.stop()

    # The writer is killed when all ranks have spooled four steps.
    unsealed = {"keep_for": "late", "spool": "unsealed"}
    writer = OLD.start(site, "write", 3, unsealed, steps=4, ending="wait")
    writer.wait_for("written")

    def has_last_step(rank):
        last_value = struct.pack("<d", (8 * rank + 7) / 7 + 3)
        return any(last_value in file.read_bytes() for file in site.folder.glob(f"unsealed/*/{rank}.*.steps"))

    eventually(lambda: all(map(has_last_step, range(3))), "the last step")
    for rank in writer.ranks:
        rank.send(signal.SIGSTOP)
    for rank in writer.ranks:
        rank.send(signal.SIGKILL)

    for side in [site.start(OLD.command, "tune", "run.toml", side) for side in ("sim", "view")]:
        side.finish()

    shutil.copy(site.folder / "coupling.toml", FIXTURES / "run.toml")
    shutil.copy(site.folder / "run.tuned.toml", FIXTURES)
    for spool in ("sealed", "unsealed"):
        shutil.rmtree(FIXTURES / spool, ignore_errors=True)
        shutil.copytree(site.folder / spool, FIXTURES / spool)
