"""Programs that were written against the release still compile, link and pass."""

import re
import sys
from pathlib import Path

import pytest

from sites import BIN

HERE = Path(__file__).parent
PROGRAMS = HERE / "programs"
RELEASED_HEADERS = HERE / "include"
# The compiler takes the first folder that has a header, and a test's options come before the installation's.
HEADERS = {"present": [], "released": [f"-I{RELEASED_HEADERS}"]}
# A call that is deprecated must still work.
DEPRECATED = "-Wno-deprecated-declarations"


def assert_passes_on_two_ranks(site, *command):
    output = site.run("mpiexec", "-n", 2, *command)
    assert "rank 0 has passed" in output and "rank 1 has passed" in output


def test_the_rust_program_passes(site):
    """Cargo builds it, as an example of slabwire-mpi."""
    assert_passes_on_two_ranks(site, BIN / "examples" / "released_surface")


def test_the_python_program_passes(site):
    # Through mpi4py, an exception on one rank ends the other too.
    assert_passes_on_two_ranks(site, sys.executable, "-m", "mpi4py", PROGRAMS / "surface.py")


def test_the_fortran_program_passes(site, compilers):
    assert_passes_on_two_ranks(site, compilers.build(PROGRAMS / "surface.f90"))


@pytest.mark.parametrize("headers", HEADERS)
def test_the_c_program_passes(site, compilers, headers):
    """With the released headers, it is the binary that a user built then."""
    assert_passes_on_two_ranks(site, compilers.build(PROGRAMS / "surface.c", DEPRECATED, *HEADERS[headers]))


@pytest.mark.parametrize("headers", HEADERS)
def test_the_waitio_programs_pass(site, compilers, headers):
    library = compilers.prefix / "lib"
    includes = [*HEADERS[headers], f"-I{compilers.prefix / 'include'}"]
    blocks = []
    for block, (compiler, source) in enumerate([("cc", "waitio.c"), ("gfortran", "waitio.f90")]):
        program = site.folder / f"block{block}"
        linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lwaitio"]
        compilers.run(compiler, *includes, PROGRAMS / source, "-o", program, *linking)
        blocks.append(
            site.start(program, SLABWIRE_COUPLING="run.toml", WAITIO_NPB="2", WAITIO_PBID=str(block))
        )
    for block, program in enumerate(blocks):
        assert f"block {block} has passed" in program.finish()


def test_the_library_has_its_released_name_and_symbols(compilers):
    """Some symbols are in no header: programs built with the released Fortran module call them."""
    library = compilers.prefix / "lib" / "libslabwire.so.0"
    assert "[libslabwire.so.0]" in compilers.run("readelf", "--dynamic", library)
    exported = compilers.run("nm", "--dynamic", "--defined-only", library).split()
    assert set((HERE / "symbols.txt").read_text().split()) - set(exported) == set()


def test_the_headers_keep_their_layouts_constants_and_prototypes(site, compilers):
    text = "".join(
        (RELEASED_HEADERS / name).read_text() for name in ("slabwire.h", "waitio.h", "waitio_mpi.h")
    )
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    enumerated = re.findall(r"SLABWIRE_\w+", "".join(re.findall(r"^enum .*?;", text, re.S | re.M)))
    facts = enumerated + re.findall(r"^#define (\w+) [(\d]", text, re.M)
    for fields, struct in re.findall(r"^typedef struct \w+ \{(.*?)\} (\w+);", text, re.S | re.M):
        facts.append(f"sizeof({struct})")
        for field in re.findall(r"(\w+)(?:\[\d+\])?[,;]", fields):
            facts += [f"offsetof({struct}, {field})", f"sizeof((({struct} *)0)->{field})"]
    assert {"SLABWIRE_MISMATCH", "WAITIO_MPI_LONG", "offsetof(slabwire_array, owner)"} <= set(facts)

    # A compiler refuses a second declaration that differs from the first.
    prototypes = re.findall(r"^(?!typedef)\w[\w *]+\(.*?\);", text.replace("WAITIO_CALL", " "), re.S | re.M)
    assert len(prototypes) > 90
    lines = ["#include <slabwire.h>", "#include <waitio_mpi.h>", *prototypes, "int main(void) {"]
    lines += [f'printf("{fact} = %.0f\\n", (double)({fact}));' for fact in facts]
    source = site.folder / "facts.c"
    source.write_text("\n".join([*lines, "}", ""]))
    printed = {name: site.run(compilers.build(source, *options)) for name, options in HEADERS.items()}
    assert printed["present"].splitlines() == printed["released"].splitlines()
