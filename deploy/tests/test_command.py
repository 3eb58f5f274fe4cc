"""The slabwire command, and mistakes with coupling files and hubs."""

import socket
import stat

from sites import BIN

SLABWIRE = BIN / "slabwire"
SIM = BIN / "slabwire-sim"
VIEW = BIN / "slabwire-view"


def start_hub(site):
    hub = site.start(SLABWIRE, "hub", "run.toml", "--listen", "127.0.0.1:0")
    return hub, hub.line_with("listening on").split()[-1]


def test_init_writes_a_private_file_and_never_overwrites(site):
    file = site.folder / "run.toml"
    text = file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "run.toml already exists" in site.run(SLABWIRE, "init", file, succeeds=False)
    assert file.read_text() == text


def test_a_missing_or_malformed_file_is_explained_by_every_program(site):
    (site.folder / "bad.toml").write_text("format = 1\nsecret = oops\n")
    for program in [(SLABWIRE, "status"), (SLABWIRE, "hub"), ("mpiexec", "-n", 2, SIM), (VIEW,)]:
        assert "slabwire init none.toml" in site.run(*program, "none.toml", succeeds=False)
        assert "bad.toml is not TOML at line 2" in site.run(*program, "bad.toml", succeeds=False)


def test_a_port_in_use_is_named(site):
    _, address = start_hub(site)
    output = site.run(SLABWIRE, "hub", "run.toml", "--listen", address, succeeds=False)
    assert address in output and "choose another port" in output
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        output = site.run(VIEW, "run.toml", "--http", address, succeeds=False)
    assert address in output and "any free port" in output


def test_a_wrong_secret_is_named_and_the_simulation_goes_on(site):
    _, address = start_hub(site)
    site.run(SLABWIRE, "init", "other.toml", "--hub", address)
    refusal = f"{address} holds a different secret"
    assert refusal in site.run(SLABWIRE, "status", "other.toml", succeeds=False)
    assert refusal in site.run(VIEW, "other.toml", "--frames", "frames", succeeds=False)
    output = site.run(SIM, "other.toml", "--size", 16, "--steps", 50, succeeds=False)
    assert refusal in output and "50 steps in" in output


def test_a_reader_with_another_secret_in_the_same_folder_is_told_so_once(site):
    site.start(SIM, "run.toml", "--size", 8, "--steps", 10**9).line_with("a second")
    site.run(SLABWIRE, "init", "other.toml")
    view = site.start(VIEW, "other.toml", "--frames", "frames")
    view.line_with("under a different secret")
    assert view.output.count("\n") == 1


def test_a_writer_that_cannot_reach_its_hub_says_so(site):
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub = f"127.0.0.1:{deaf.getsockname()[1]}"
        sim = site.start(SIM, "run.toml", "--size", 8, "--steps", 10**9, SLABWIRE_HUB=hub)
        assert hub in sim.line_with('no reader can find job "sim"')
