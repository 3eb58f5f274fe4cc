"""The release's command lines, settings and page routes still work, and its JSON still has its fields."""

import json
import os
import re
import socket
import struct
import urllib.error
import urllib.parse
import urllib.request

import h5py
import numpy as np
import pytest
from PIL import Image

import slabwire
from builds import NEW, assert_has
from gray_scott import advance, seeded
from sites import BIN, PATIENCE, eventually

SLABWIRE = BIN / "slabwire"
SIM = BIN / "slabwire-sim"
VIEW = BIN / "slabwire-view"
PATH = f"{BIN}:{os.environ['PATH']}"
COMMANDS = (
    "init hub replay doctor tune bench sites script submit logs cancel relay pipe typemap status".split()
)
SITES = "local slurm pbs perlmutter frontier lumi juwels polaris fugaku wisteria-odyssey wisteria-aquarius".split()
COLOUR_MAPS = ["viridis", "inferno", "magma", "plasma", "cividis"]
PAGE_SCRIPTS = """address charts dom feed format history main panel scale pace scene shaders snapshot space steering
    transfer""".split()

#: For each setting, a value that is refused if there is any, and the spellings that are taken. PORT is the test's own.
SETTINGS = {
    "ack": ("never", ["auto", "manual"]),
    "chunk_size": ("1", ["1 KiB", "1 MiB"]),
    "compression": ("much", ["none", "lossless", "1e-3", "lossless, u=1e-3, id=none"]),
    "encrypt": ("maybe", ["true", "false", "0", "1"]),
    "follow": ("maybe", ["true", "False"]),
    "full_timeout": ("long", ["24h"]),
    "hub": ("no port", ["", "127.0.0.1:PORT", "127.0.0.1:PORT, 127.0.0.1:PORT"]),
    "interface": (None, ["lo", "127.0.0.1"]),
    "keep_for": ("a/b", ["", "a, b", "a variables=u+v stride=4"]),
    "linger": ("long", ["0", "0.5", "500ms", "1m 30s"]),
    "links": ("0", ["1", "16"]),
    "max_rate": ("fast", ["", "50 MB/s", "400 Mbit/s", "1.5Gbps"]),
    "memory": ("much", ["", "65536", "500 MB", "2 GiB"]),
    "packet_size": ("1", ["1 KiB", "1 MiB"]),
    "peer_timeout": ("long", ["100ms", "60s"]),
    "proxy": ("no port", ["", "127.0.0.1:PORT", "http://127.0.0.1:PORT/"]),
    "retain": ("some", ["all", "subscribed"]),
    "route": ("scenic", ["auto", "direct"]),
    "spool": (None, ["", "spool"]),
    "spool_limit": ("much", ["64 GiB"]),
    "thread_cpus": ("many", ["", "CPU", "CPU, CPU-CPU"]),
    "transport": ("pigeon", ["auto", "quic", "TCP"]),
    "via": (None, ["", "false"]),
    "when_full": ("shrug", ["wait", "error"]),
}


@pytest.mark.parametrize("origin", ["file", "environment", "argument"])
def test_every_setting_takes_its_released_values(coupling, monkeypatch, origin):
    text = coupling.read_text()

    def open_with(name, value):
        with monkeypatch.context() as patch:
            if origin == "environment":
                patch.setenv(f"SLABWIRE_{name.upper()}", value)
            coupling.write_text(text + f'{name} = "{value}"\n' * (origin == "file"))
            slabwire.Writer(coupling, **({name: value} if origin == "argument" else {})).abort()

    cpu = str(min(os.sched_getaffinity(0)))
    # A socket that is bound but does not listen refuses at once.
    with socket.socket() as refusing, socket.socket(type=socket.SOCK_DGRAM) as deaf:
        refusing.bind(("127.0.0.1", 0))
        deaf.bind(refusing.getsockname())
        for name, (wrong, values) in SETTINGS.items():
            for value in values:
                open_with(name, value.replace("PORT", str(deaf.getsockname()[1])).replace("CPU", cpu))
            if wrong:
                with pytest.raises(slabwire.ConfigError, match=name):
                    open_with(name, wrong)


def test_an_argument_overrides_the_environment_which_overrides_the_file(coupling, monkeypatch):
    def fits(**settings):
        with slabwire.Writer(coupling, **settings) as writer, writer.step() as step:
            try:
                step.put("u", np.zeros(1 << 18))
            except slabwire.TooLarge:
                return False
        return True

    coupling.write_text(coupling.read_text() + "memory = 1048576\nlinks = 2\nfollow = true\nkeep_for = []\n")
    assert not fits()
    monkeypatch.setenv("SLABWIRE_MEMORY", "64 MiB")
    assert fits()
    assert not fits(memory="1 MiB")


def test_every_program_has_its_help_and_version(site):
    for program in (SLABWIRE, SIM, VIEW):
        for flag in ("-h", "--help"):
            assert "Usage:" in site.run(program, flag)
        for flag in ("-V", "--version"):
            assert re.search(r"\d+\.\d+\.\d+", site.run(program, flag))
    for command in COMMANDS:
        assert f"Usage: slabwire {command}" in site.run(SLABWIRE, "help", command)
    # Relaying takes two sites with logins, so here it gets only as far as its plan.
    assert "none.toml" in site.run(SLABWIRE, "relay", "none.toml", succeeds=False)


def test_init_hub_doctor_pipe_and_status(site):
    first = NEW.start_hub(site)
    second = NEW.start_hub(site, "--join", first)
    site.run(SLABWIRE, "init", "other.toml", "--hub", first, "--keep-for", "a", "--keep-for", "b")
    text = (site.folder / "other.toml").read_text()
    assert first in text and '["a", "b"]' in text
    assert "works" in site.run(SLABWIRE, "doctor", "run.toml", SLABWIRE_HUB=first)

    writer = NEW.start(site, "write", 3, {"hub": first, "keep_for": "view, absent"}, steps=2, ending="wait")
    reader = NEW.start(site, "read", 1, {"hub": second, "route": "hub"}, until=1, then="wait")
    reader.wait_for("has step 1.")
    writer.wait_for("written")
    # The setting `via` runs `slabwire pipe`.
    jobs = NEW.status(site, SLABWIRE_VIA="env", PATH=PATH)
    of_any = {"state": str, "steps_per_second": float, "bytes_per_second": float, "steps": int, "bytes": int}
    assert_has(jobs["sim"], {**of_any, "source": None, "ranks": 3, "newest": 1, "route": None})
    route = {"transport": str, "address": str, "hubs": 2, "round_trip_ms": float}
    assert_has(
        jobs["view"], {**of_any, "source": "sim", "ranks": 1, "variables": [], "readers": [], "route": route}
    )
    variables = {variable["name"]: variable for variable in jobs["sim"]["variables"]}
    assert_has(
        variables, {"u": {"dtype": "float64", "shape": [6, 4], "static": False}, "height": {"static": True}}
    )
    readers = {reader["job"]: reader for reader in jobs["sim"]["readers"]}
    assert_has(readers, {"view": {"policy": "all", "lag": int}, "absent": {"policy": None, "lag": 2}})
    assert "sim writes on 3 ranks" in site.run(SLABWIRE, "status", "run.toml", SLABWIRE_HUB=first)


def test_tune_and_bench_meet_their_other_side(site):
    """They measure for long, so they are only started here."""
    sides = [site.start(SLABWIRE, "tune", "run.toml", side) for side in ("sim", "view")]
    for side in sides:
        side.line_with("round trip")
    for side in sides:
        side.stop()
    for side, options, folder in [
        ("sim", [], "slabwire-bench"),
        ("view", ["--output", "results"], "results"),
    ]:
        sides.append(site.start(SLABWIRE, "bench", "run.toml", side, *options))
        eventually((site.folder / folder).is_dir, folder)
    sides[-1].line_with("latency")


def test_sites_and_script(site):
    listed = re.findall(r"^\S+", site.run(SLABWIRE, "sites"), re.M)
    assert set(SITES) <= set(listed)
    options = "--job mine --nodes 2 --ranks 8 --time 10m --account A1 --queue Q1".split()
    for name in SITES:
        assert "./sim --size 3" in site.run(
            SLABWIRE, "script", "run.toml", "--site", name, *options, "--", "./sim", "--size", 3
        )
    directives = ["--directive=--gpus=4", "--directive", "--exclusive"]
    script = site.run(SLABWIRE, "script", "run.toml", "--site", "slurm", *options, *directives, "--", "./sim")
    for (
        line
    ) in "job-name=mine nodes=2 ntasks=8 time=00:10:00 account=A1 partition=Q1 gpus=4 exclusive".split():
        assert f"#SBATCH --{line}" in script


def test_submit_status_logs_and_cancel(site):
    command = ["sh", "-c", "echo one; echo two; exec slabwire hub run.toml --listen 127.0.0.1:0 2>&-"]
    (site.folder / "plan.toml").write_text(
        f'[[job]]\nname = "idle"\nsite = "local"\ncommand = {json.dumps(command)}\n'
    )

    def run(command, *options):
        return site.run(SLABWIRE, command, "plan.toml", *options, PATH=PATH)

    try:
        run("submit")
        eventually(lambda: "one\ntwo\n" in run("logs"), "the job's output")
        assert run("logs", "idle", "--lines", 1).split()[-2:] == ["<==", "two"]
        assert "hub" in run("logs", "hub")
        queue = [{"job": "idle", "site": "local", "id": str, "state": "running"}]
        assert_has(json.loads(run("status", "--json")), {"queue": queue, "jobs": []})
        assert "running" in run("status")
    finally:
        assert "idle" in run("cancel")
    eventually(lambda: "running" not in run("status"), "the job's end")


def test_typemap(site):
    (site.folder / "inner").mkdir()
    (site.folder / "inner" / "real.h").write_text("typedef REAL real;\n")
    header = "#include <real.h>\nstruct cell { int count; real *values; void *cache; };\nstruct other { int x; };\n"
    (site.folder / "cell.h").write_text(header)
    options = (
        "--struct cell --length cell.values=count --skip cell.cache -I inner -D REAL=float --cc gcc".split()
    )
    output = site.run(SLABWIRE, "typemap", "cell.h", *options)
    assert all(word in output for word in ("cell_record", "SLABWIRE_LIST", "SLABWIRE_FLOAT"))
    assert "other_record" not in output and '"cache"' not in output


def test_the_flags_of_the_simulation_of_frames_and_of_recordings(site):
    (site.folder / "out.vtkhdf").write_text("an earlier recording")
    watch = [VIEW, "run.toml", "--source", "cube", "--policy", "all"]
    choices = {"view": {"variable": "u", "at": [1, 2, 3]}, "look": {"colours": "viridis"}}
    address = "http://127.0.0.1/#" + urllib.parse.urlencode({"view": json.dumps(choices)})
    recording = [
        "--record",
        "out.vtkhdf",
        "--overwrite",
        "--late",
        "--region",
        "::2, 1:5, :",
        "--variable",
        "u",
        "--variable",
        "v",
    ]
    viewers = [
        site.start(*watch, "--job", "movie", "--frames", "frames", "--no-volume", "--view", address),
        site.start(*watch, *recording),
    ]
    flags = "--job cube --size 8 --steps 2 --every 3 --feed 0.03 --kill 0.06".split()
    site.run(SIM, "run.toml", *flags, SLABWIRE_KEEP_FOR="movie, view")
    for viewer in viewers:
        viewer.finish()

    u, v = advance(*seeded(8), 6, feed=0.03, kill=0.06)
    with h5py.File(site.folder / "out.vtkhdf") as file:
        np.testing.assert_array_equal(file["VTKHDF/PointData/u"][1], u[::2, 1:5])
        np.testing.assert_array_equal(file["VTKHDF/PointData/v"][1], v[::2, 1:5])
    assert sorted(os.listdir(site.folder / "frames")) == ["step-000000.png", "step-000001.png"]
    text = Image.open(site.folder / "frames" / "step-000001.png").text
    parts = [{"start": start} for start in ([1, 0, 0], [0, 2, 0], [0, 0, 3])]
    assert_has(
        json.loads(text["Description"]), {"step": 1, "variable": "u", "parts": parts, "range": [float, float]}
    )
    assert "Values CRC-32" in text


class Page:
    """Asks the visualizer what a browser would."""

    def __init__(self, site, *options):
        self.program = site.start(VIEW, "run.toml", "--http", "127.0.0.1:0", *options)
        self.address, self.token = self.program.line_with("Open http").split()[-1].split("/?token=")
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"{self.address}{route}?token={self.token}", data, {"Content-Type": "application/json"}
        )
        with self.opener.open(request, timeout=PATIENCE) as response:
            return response.read()

    def errand(self, errand):
        return self.ask("/errand", {"browser": 1, "errand": errand})

    def status_when(self, view, condition):
        """Returns the JSON of the first answer that meets the condition, and the values after it."""

        def poll():
            body = self.ask("/status", {"browser": 1, "view": view, "serial": None, "frame": None})
            end = 4 + struct.unpack_from("<I", body)[0]
            status = json.loads(body[4:end])
            return condition(status) and (status, np.frombuffer(body[end:], "<f8"))

        return eventually(poll, "the page's status")


def test_the_page_s_routes(site):
    token = "0123456789abcdef" * 2
    (site.folder / "run.view.token").touch(0o600)
    (site.folder / "run.view.token").write_text(token + "\n")
    page = Page(site)
    assert page.token == token and b"<html" in page.ask("/")
    assert all(page.ask(route) for route in ["/page.css", *(f"/{name}.js" for name in PAGE_SCRIPTS)])
    palette = json.loads(page.ask("/colours"))
    look = {"colours": str, "range": None, "log": False, "surface": None, "opacity": list}
    assert_has(
        palette, {"noValue": list, "look": {**look, "azimuth": float, "elevation": float, "zoom": float}}
    )
    assert_has(palette["maps"][0], {"name": palette["look"]["colours"], "colours": list})
    assert set(COLOUR_MAPS) <= {colours["name"] for colours in palette["maps"]}

    view = {
        "variable": "u",
        "component": None,
        "at": [1, 2, 3],
        "zoom": [[[0, 4], [0, 6]], None, None],
        "probe": [1, 2, 3],
        "cells": 4096,
    }
    page.status_when(view, lambda status: status["state"]["phase"] == "waiting")
    site.start(SIM, "run.toml", "--size", 8, "--steps", 10**9)
    status, values = page.status_when(view, lambda status: status["frame"] and status["state"]["isSteerable"])
    parameters = [
        {"name": name, "kind": "number", "value": float, "range": [float, float]} for name in ("feed", "kill")
    ]
    state = {
        "source": "sim",
        "phase": "live",
        "detail": str,
        "variables": ["u", "v"],
        "parameters": parameters,
    }
    frame = {
        "run": str,
        "step": int,
        "time": float,
        "parameters": parameters,
        "variable": "u",
        "shape": [8, 8, 8],
    }
    frame |= {"units": object, "components": [], "component": None, "range": [float, float]}
    assert_has(status, {"serial": int, "skipped": int, "rate": float, "age": float, "id": int, "fault": None})
    assert_has(status["state"], {**state, "isPaused": False, "isReadOnly": False})
    assert_has(status["frame"], {**frame, "rulers": [{"name": str, "units": object}] * 3})
    parts = {(part["role"]["kind"], part["role"].get("cut")): part for part in status["frame"]["parts"]}
    assert_has(
        parts["slice", 0],
        {"start": [1, 0, 0], "strides": [1, 1, 1], "count": [1, 4, 6], "positions": [list] * 3},
    )
    ends = np.cumsum(status["lengths"])
    assert ends[-1] == len(values)
    values = dict(zip(parts, np.split(values, ends[:-1]), strict=True))
    volume = values["volume", None].reshape(8, 8, 8)
    np.testing.assert_array_equal(values["slice", 1], volume[:, 2].ravel())
    np.testing.assert_array_equal(values["probe", None], [volume[1, 2, 3]])

    page.errand({"set": ["feed", 0.03]})
    page.status_when(view, lambda status: status["state"]["parameters"][0]["value"] == 0.03)
    page.errand("pause")
    page.status_when(view, lambda status: status["state"]["isPaused"])
    assert page.errand({"render": {"view": view, "look": palette["look"], "side": 64}}).startswith(b"\x89PNG")
    page.errand("step")
    page.errand("resume")
    page.status_when(view, lambda status: not status["state"]["isPaused"])
    page.ask("/leave", 1)
    # It is ended before the simulation, since it is slow to leave one that is gone.
    page.program.stop()


def test_a_read_only_page_refuses_to_steer(site):
    page = Page(site, "--read-only")
    page.status_when({}, lambda status: status["state"]["isReadOnly"])
    with pytest.raises(urllib.error.HTTPError, match="403"):
        page.errand("pause")
