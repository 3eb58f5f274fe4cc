"""Building for another CPU, and with no network."""

import os
import shutil
import subprocess

import pytest

from conftest import need
from sites import ROOT

TARGET = "aarch64-unknown-linux-gnu"


@pytest.fixture(scope="module")
def aarch64():
    """How to start one of the library's examples under qemu."""
    rust = ROOT / "target/tools/aarch64"
    need(
        rust.exists() and shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc"),
        "qemu, and compilers for aarch64",
    )
    settings = {
        "RUSTC": str(rust / "bin/rustc"),
        "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER": "aarch64-linux-gnu-gcc",
        "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER": "cc",
    }
    # Unoptimised, it builds in a third of the time.
    quick = [
        "--config=profile.dev.opt-level=0",
        "--config=profile.dev.debug=false",
        "--config=profile.dev.incremental=false",
    ]
    build = [
        "cargo",
        "build",
        "--locked",
        "--target",
        TARGET,
        "--target-dir",
        rust / "build",
        *quick,
        "-p",
        "slabwire",
        "--examples",
    ]
    subprocess.run(build, cwd=ROOT, env={**os.environ, **settings}, check=True)
    return lambda name: (
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        rust / "build" / TARGET / "debug/examples" / name,
    )


@pytest.mark.parametrize("compression", ["none", "lossless"])
@pytest.mark.tools
def test_an_aarch64_writer_feeds_an_x86_64_reader(site, compilers, aarch64, compression):
    assert "AArch64" in site.run("readelf", "-h", aarch64("peer")[-1])
    writing = site.start("mpiexec", "-n", 3, *aarch64("peer"), "write")
    site.run(
        "mpiexec", "-n", 2, *compilers.command("peer", "python"), "read", SLABWIRE_COMPRESSION=compression
    )
    writing.finish()


@pytest.mark.tools
def test_an_aarch64_job_exchanges_records_collectives_and_a_graph_with_x86_64_jobs(site, compilers, aarch64):
    ring = compilers.ring(site)
    ring["rust"] = aarch64("ring")
    for job in reversed([site.start(*command) for command in ring.values()]):
        job.finish()


@pytest.mark.soak
def test_a_user_without_root_installs_from_vendored_crates_with_no_network(site):
    need(os.geteuid() == 0, "root, for a network namespace")
    site.run("git", "clone", ROOT, "clone")
    site.start("clone/deploy/vendor").finish(patience=600)
    cut_off = ("unshare", "--net", "--map-user=1000", "--map-group=1000")
    site.start(*cut_off, "clone/deploy/install", "prefix", CARGO_HOME=str(site.folder / "empty")).finish(
        patience=1800
    )
    assert "perlmutter" in site.run("prefix/bin/slabwire", "sites")
