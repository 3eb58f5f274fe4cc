"""Memory that the system refuses for a user's data is an error, after which the program goes on."""

import sys

import pytest

from compilers import PROGRAMS

#: By default, glibc keeps much address space in reserve, which would hide an allocation that is not checked.
NO_RESERVE = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "131072"}


@pytest.mark.parametrize(
    ("scenario", "processes"),
    [("writing", 1), ("reading", 2), ("messages", 2), ("collectives", 3), ("structures", 2)],
)
def test_a_c_program_survives_refusals(site, compilers, scenario, processes):
    program = compilers.build(PROGRAMS / "refused.c")
    for process in [site.start(program, scenario, number, **NO_RESERVE) for number in range(processes)]:
        process.finish()


@pytest.mark.parametrize("scenario", ["writing", "reading", "messages", "collectives"])
def test_a_python_program_survives_refusals(site, scenario):
    site.run(sys.executable, PROGRAMS / "refused.py", scenario, **NO_RESERVE)


@pytest.mark.parametrize("scenario", ["writing", "reading"])
def test_refusals_are_errors_with_the_allocator_as_it_comes(site, scenario):
    site.run(sys.executable, PROGRAMS / "refused.py", scenario)
