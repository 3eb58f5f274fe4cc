"""The library as a guest in C and Fortran programs, which neither ignore SIGPIPE nor mask floating-point faults."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import slabwire
from compilers import PROGRAMS
from conftest import need
from networks import SLABWIRE, Stream
from sites import PATIENCE, eventually

ALL_TRAPS = "-ffpe-trap=invalid,zero,overflow,underflow,inexact,denormal"


def host(site, program, condition, *prefix, **environment):
    running = site.start(*prefix, program, condition, **environment)
    running.process.wait(PATIENCE)
    assert (running.process.returncode, (site.folder / "report.txt").read_text()) == (0, ""), running.output
    assert "panicked" not in running.output


@pytest.mark.parametrize("transport", ["quic", "tcp"])
@pytest.mark.parametrize("condition", ["traps", "closed-streams", "timer"])
def test_a_host_gets_its_data_over_either_transport(site, compilers, condition, transport):
    host(site, compilers.build(PROGRAMS / "host.c"), condition, SLABWIRE_TRANSPORT=transport)


@pytest.mark.parametrize(
    "condition",
    ["flags", "small-stack", "signal-mask", "broken-pipe", "file-size", "descriptors", "waiting-thread"],
)
def test_a_host_survives_what_it_has_set(site, compilers, condition):
    host(site, compilers.build(PROGRAMS / "host.c"), condition)


def test_thread_local_arrays_may_be_larger_than_a_thread_s_stack(site, compilers):
    host(site, compilers.build(PROGRAMS / "host.c", "-DTHREAD_LOCAL_BYTES=(8<<20)"), "plain")


def test_a_locale_with_a_decimal_comma_changes_no_setting(site, compilers):
    need(Path("/usr/share/i18n/locales/de_DE").exists(), "the sources of locales")
    site.run("localedef", "-i", "de_DE", "-f", "ISO-8859-1", site.folder / "de_DE")
    program = compilers.build(PROGRAMS / "host.c")
    host(site, program, "locale", LOCPATH=str(site.folder), LC_ALL="de_DE", NOT_UTF_8=os.fsdecode(b"\xe4"))


def test_a_limit_on_threads_is_an_error(site, compilers):
    need(
        os.geteuid() == 0 and shutil.which("setpriv"),
        "root and setpriv, to run as a user with no other process",
    )
    # The limit counts by the real user, and does not bind whoever has the capabilities.
    as_another = ("setpriv", f"--ruid={3_000_000 + os.getpid()}", "--bounding-set=-all", "--inh-caps=-all")
    host(site, compilers.build(PROGRAMS / "host.c"), "threads", *as_another)


def test_a_via_command_can_be_ended_by_signals(site, compilers):
    via = "grep SigBlk /proc/self/status > mask; true"
    site.start(compilers.build(PROGRAMS / "lossless.c"), "read", SLABWIRE_VIA=via)
    mask = site.folder / "mask"
    assert int(eventually(lambda: mask.exists() and mask.read_text(), "the command").split()[1], 16) == 0


@pytest.mark.parametrize("transport", ["quic", "tcp"])
@pytest.mark.parametrize("language", ["c", "f90"])
def test_hosts_outlive_kills_and_cuts(sites, compilers, language, transport):
    program = compilers.build(PROGRAMS / f"lossless.{language}", *[ALL_TRAPS] * (language == "f90"))
    route = "hub" if (language == "c") == (transport == "tcp") else "direct"
    stream = Stream(sites, program=[program], transport=transport, route=route)
    hub = stream.hub()
    stream.write()
    stream.read()
    stream.flows()

    # Whether a write meets a dead connection is a matter of timing. That it could not raise a signal is not.
    threads = Path(f"/proc/{stream.writer.process.pid}/task").iterdir()
    statuses = [
        dict(line.split(":\t") for line in (thread / "status").read_text().splitlines()) for thread in threads
    ]
    blocks_sigpipe = {own["Name"]: int(own["SigBlk"], 16) >> signal.SIGPIPE - 1 & 1 for own in statuses}
    assert blocks_sigpipe["slabwire"] and all(
        ("slabwire" in name) == own for name, own in blocks_sigpipe.items()
    )

    stream.readers[-1].send(signal.SIGSTOP)
    written = stream.writer.output.count("wrote")
    stream.writer.line_with(f"wrote {written + 20}")
    stream.readers[-1].send(signal.SIGKILL)
    stream.read()
    stream.flows()
    if transport == "tcp":
        stream.reset()
        stream.flows()
    stream.cut(True)
    stream.writer.line_with(f"wrote {stream.writer.output.count('wrote') + 20}")
    stream.cut(False)
    stream.flows()
    hub.send(signal.SIGKILL)
    hub.finish(succeeds=False)
    stream.hub()
    stream.flows()
    stream.finish()


@pytest.mark.parametrize("transport", ["quic", "tcp"])
@pytest.mark.parametrize("language", ["c", "f90"])
def test_a_host_that_reads_is_told_of_a_killed_writer(site, compilers, language, transport):
    program = compilers.build(PROGRAMS / f"lossless.{language}", *[ALL_TRAPS] * (language == "f90"))
    settings = {"SLABWIRE_TRANSPORT": transport, "SLABWIRE_PEER_TIMEOUT": "2s"}
    writer = site.start(program, "write", 10**9, **settings)
    reader = site.start(program, "read", **settings)
    reader.line_with("step 3")
    writer.send(signal.SIGKILL)
    assert 'lost rank 0 of job "sim"' in reader.finish(succeeds=False)
    assert reader.process.returncode == 1


def replayed(site, coupling):
    """The steps of the spool, and whether its run had closed."""
    site.start(SLABWIRE, "replay", "run.toml", "spool")
    values = []
    with slabwire.Reader(coupling, policy="all") as reader:
        try:
            while step := reader.next(PATIENCE):
                values.append(int(step.get("u")))
        except slabwire.PeerLost:
            return values, False
    return values, True


@pytest.mark.parametrize("how", ["return", "signal", "handler"])
def test_a_c_program_that_exits_with_its_writer_open_keeps_its_steps(site, compilers, coupling, how):
    output = site.run(compilers.build(PROGRAMS / "unclosed.c"), how, SLABWIRE_SPOOL="spool")
    assert ("ended without `close` after 5 steps" in output) == (how != "handler")
    assert replayed(site, coupling) == ([0, 1, 2, 3, 4], how == "handler")


def test_a_statically_linked_program_says_what_its_exit_gave_up(site, compilers):
    library = compilers.prefix / "lib" / "libslabwire.a"
    build = [
        "cc",
        PROGRAMS / "unclosed.c",
        f"-I{compilers.prefix}/include",
        library,
        "-lm",
        "-Wl,--gc-sections",
    ]
    subprocess.run([*build, "-o", site.folder / "unclosed"], check=True)
    assert 'The 5 steps kept for the reader "view" are lost' in site.run("./unclosed", "return")
