"""Installs Slabwire, and builds programs against it as a user would, with warnings as errors."""

import functools
import os
import subprocess
import sys

from sites import BIN, ROOT

PROGRAMS = ROOT / "deploy" / "tests" / "programs"
STRICT = ["-g", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"]
SANITIZED = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
#: If this names LLVM's compiler, Fortran programs are built with it.
FLANG = os.environ.get("FLANG")
RING = ["--skip=particle.hidden", "--length=vertex.neighbours=degree", "--length=vertex.bends=bend_count"]


def unkind_files(folder):
    """Builds the library that takes locks away from a folder, and delays its files."""
    library = folder / "unkind_files.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-O2", PROGRAMS / "unkind_files.c", "-o", library], check=True)
    return library


class Compilers:
    def __init__(self, folder):
        self.folder = folder
        self.prefix = folder / "moved"
        subprocess.run([ROOT / "deploy" / "install", folder / "prefix"], check=True)
        (folder / "prefix").rename(self.prefix)
        self.flags = self.run("pkg-config", "--cflags", "--libs", "slabwire").split()
        modules = [self.prefix / "include" / name for name in ("slabwire.F90", "slabwire_mpi.F90")]
        if FLANG:
            # Open MPI's own module is for gfortran alone, so one is made of its constants.
            parts = "".join(
                f"include 'mpif-{part}.h'\n" for part in ("config", "constants", "handles", "sentinels")
            )
            (folder / "mpi.f90").write_text(f"module mpi\n{parts}end module\n")
            headers = [f"-I{own}" for own in self.run("mpicc", "--showme:incdirs").split()]
            self.run(FLANG, *headers, "-c", "mpi.f90")
            self.run(FLANG, "-O2", "-Werror", "-c", *modules)
            self.fortran = [FLANG, "-O2", "mpi.o", "-lmpi_mpifh", "-lmpi"]
        else:
            self.run("mpifort", "-std=f2018", "-fcheck=all,no-array-temps", *STRICT, "-c", *modules)
            self.fortran = ["mpifort", "-std=f2018", *STRICT]
        self.build = functools.cache(self.build)

    def run(self, *command):
        environment = {**os.environ, "PKG_CONFIG_PATH": str(self.prefix / "lib" / "pkgconfig")}
        return subprocess.check_output(command, cwd=self.folder, env=environment, text=True)

    def build(self, source, *options, language=None):
        compiler = {
            ".c": ["mpicc", "-std=c99", *STRICT],
            "c++": ["mpicxx", "-DOMPI_SKIP_MPICXX", *STRICT, "-x", "c++"],
            ".f90": [*self.fortran, "slabwire.o", "slabwire_mpi.o"],
        }[language or source.suffix]
        program = self.folder / f"{source.stem}-{len(list(self.folder.iterdir()))}"
        self.run(*compiler, *options, source, "-o", program, *self.flags, "-lm")
        return program

    def command(self, name, language):
        """How to start one of the programs that exist in every language."""
        if language == "python":
            return [sys.executable, PROGRAMS / f"{name}.py"]
        if language == "rust":
            return [BIN / "examples" / name]
        if language == "c++":
            return [self.build(PROGRAMS / f"{name}.c", language="c++")]
        return [self.build(PROGRAMS / f"{name}.{'c' if language == 'c' else 'f90'}")]

    def ring(self, site):
        """How to start each of the four jobs of the ring."""
        (site.folder / "ring_types.h").write_text(
            site.run(BIN / "slabwire", "typemap", PROGRAMS / "ring.h", *RING)
        )
        commands = {language: self.command("ring", language) for language in ("fortran", "python", "rust")}
        return {**commands, "c": [self.build(PROGRAMS / "ring.c", f"-I{site.folder}", *SANITIZED)]}
