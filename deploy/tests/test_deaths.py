"""A group's errors name the rank that was killed, and not a program that exits because of that."""

import signal
import sys

import pytest

from compilers import PROGRAMS

OPEN = """import signal, slabwire, sys
group = slabwire.Group("run.toml", sys.argv[1], ["a", "b", "c"], timeout=100)
print("open")
"""


@pytest.mark.parametrize("language", ["c", "python"])
def test_the_killed_rank_is_named_when_another_exits_on_its_error(site, compilers, language):
    def python(job, script):
        return site.start(sys.executable, "-uc", OPEN + script, job, SLABWIRE_PEER_TIMEOUT="3s")

    killed = python("a", "signal.pause()")
    if language == "c":
        exiting = site.start(compilers.build(PROGRAMS / "gives_up.c"), SLABWIRE_PEER_TIMEOUT="3s")
    else:
        exiting = python("b", "group.recv(0)")
    waiting = python("c", "group.recv(1)")
    for program in (killed, exiting, waiting):
        program.line_with("open")
    killed.send(signal.SIGKILL)
    exiting.finish(succeeds=False)
    error = waiting.finish(succeeds=False).splitlines()[-1]
    assert 'lost rank 0 of job "a"' in error and 'rank 0 of job "b" has ended' in error
