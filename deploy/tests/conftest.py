import fcntl
import os
import shutil
import signal
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from compilers import Compilers
from pages import SPY, start_view
from sites import BIN, ROOT, Site, two_sites

#: The scripts install programs of others here.
TOOLS = ROOT / "target" / "tools"

# A shell starts background jobs with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def need(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


@pytest.fixture
def site(tmp_path):
    """Loopback, with a coupling file run.toml."""
    with Site(tmp_path) as site:
        site.run(BIN / "slabwire", "init", "run.toml")
        yield site


@pytest.fixture
def wan(tmp_path):
    need(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2, for network namespaces")
    with two_sites("wan", tmp_path) as sites:
        yield sites


@pytest.fixture
def sites(tmp_path):
    """Two sites, with the tools to put walls and tunnels between them."""
    tools = all(map(shutil.which, ["ip", "nft", "tinyproxy", "sshd", "ssh"]))
    need(os.geteuid() == 0 and tools, "root, iproute2, nftables, tinyproxy and OpenSSH")
    with two_sites("600,10,0", tmp_path) as sites:
        yield sites


@pytest.fixture(scope="session")
def mpich_view():
    """The visualizer, built against MPICH. Only what depends on MPI is compiled again."""
    need(shutil.which("mpicc.mpich") and shutil.which("mpiexec.openmpi"), "both MPICH and Open MPI")
    target = ROOT / "target" / "mpich"
    options = ["--profile", BIN.name, "--locked", "--target-dir", target]
    build = ["cargo", "build", "--bin", "slabwire-view", *options]
    # Several test processes may come here at once.
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (target / BIN.name).exists():
            shutil.copytree(BIN, target / BIN.name)
            subprocess.run(["cargo", "clean", "-p", "mpi-sys", *options], cwd=ROOT, check=True)
        subprocess.run(build, cwd=ROOT, env={**os.environ, "MPICC": "mpicc.mpich"}, check=True)
    return target / BIN.name / "slabwire-view"


@pytest.fixture(scope="session")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    need(program, "Chromium")
    quiet = ["background-networking", "component-update", "sync", "quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program,
            args=["--enable-unsafe-swiftshader", *(f"--disable-{what}" for what in quiet)],
        )


@pytest.fixture
def page(browser):
    """A test fails if its page throws, or asks another machine for anything."""
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.add_init_script(SPY)
    faults = []
    page.on("pageerror", faults.append)
    page.on(
        "request",
        lambda request: (
            request.url.removeprefix("blob:").startswith("http://127.0.0.1:") or faults.append(request.url)
        ),
    )
    yield page
    page.close()
    assert not faults


@pytest.fixture
def watched(site, page, coupling):
    """A writer in this process, whose steps `page` shows."""
    import slabwire

    page.goto(start_view(site, ranks=1)[1])
    with slabwire.Writer(coupling) as writer:
        yield writer


@pytest.fixture(scope="session")
def compilers(tmp_path_factory):
    need(shutil.which("gfortran") and shutil.which("cmake"), "gfortran and cmake")
    return Compilers(tmp_path_factory.mktemp("build"))


@pytest.fixture
def coupling(site, monkeypatch):
    """The coupling file, for writers and readers in the test's own process."""
    monkeypatch.setenv("SLABWIRE_INTERFACE", "127.0.0.1")
    return site.folder / "run.toml"
