"""Programs that know only ADIOS2 stream through the plug-in. ADIOS2's own files say what must arrive."""

import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

import slabwire
from compilers import PROGRAMS
from conftest import TOOLS, need
from pages import VIEW, start_view, ticks
from sites import BIN, ROOT

pytestmark = pytest.mark.tools

ADIOS2 = TOOLS / "adios2"
WARPX = TOOLS / "warpx"
PLUGIN = "PluginName=slabwire,PluginLibrary=slabwire_adios2"

# Prints a checksum of each array of each step of a file, and its attributes.
DUMP = """import sys, zlib, adios2
with adios2.Stream(sys.argv[1], "r") as stream:
    for _ in stream.steps():
        for name in sorted(stream.available_variables()):
            array = stream.read(name)
            print(stream.current_step(), name, array.dtype, array.shape, zlib.crc32(array))
        print(*sorted(map(str, stream.available_attributes().items())), sep="\\n", file=sys.stderr)
"""


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    """The environment in which ADIOS2 finds the plug-in, and the coupling."""
    need((ADIOS2 / "include").exists(), "ADIOS2, from `deploy/test tools`")
    prefix = tmp_path_factory.mktemp("plugin")
    subprocess.run([ROOT / "deploy/install", "--adios2", ADIOS2, prefix], check=True)
    return {"ADIOS2_PLUGIN_PATH": str(prefix / "lib"), "SLABWIRE_COUPLING": "run.toml"}


@pytest.fixture(scope="module")
def program(plugin, tmp_path_factory):
    built = tmp_path_factory.mktemp("program") / "adios2"
    options = [
        "-std=c++17",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-DADIOS2_USE_MPI",
        "-isystem",
        ADIOS2 / "include",
    ]
    libraries = [f"-L{ADIOS2}/lib", f"-Wl,-rpath,{ADIOS2}/lib", "-ladios2_cxx_mpi", "-ladios2_cxx", "-lmpi"]
    subprocess.run(["c++", *options, PROGRAMS / "adios2.cpp", "-o", built, *libraries], check=True)
    subprocess.run(
        [
            "c++",
            *options[:4],
            "-isystem",
            ADIOS2 / "include",
            "-fsyntax-only",
            f"-I{ROOT}/bridge/c/include",
            ROOT / "bridge/adios2/plugin.cpp",
        ],
        check=True,
    )
    return built


def configure(site, engine, **parameters):
    if engine == "Plugin":
        parameters |= {"PluginName": "slabwire", "PluginLibrary": "slabwire_adios2"}
    listed = "".join(f'<parameter key="{key}" value="{value}"/>' for key, value in parameters.items())
    (site.folder / "adios2.xml").write_text(
        f'<adios-config><io name="io"><engine type="{engine}">{listed}</engine></io></adios-config>'
    )


def start(site, plugin, program, role, ranks, *order):
    return site.start(ADIOS2 / "bin/mpiexec", "-n", ranks, program, role, "adios2.xml", *order, **plugin)


@pytest.mark.parametrize(("writing", "reading"), [((), ()), (("columns",), ()), ((), ("columns",))])
def test_a_reader_prints_the_same_as_from_a_file(site, plugin, program, writing, reading):
    def printed():
        # BP5 has single values of char as int8_t.
        texts = [(site.folder / f"rank{rank}.txt").read_bytes() for rank in range(2)]
        texts = [re.sub(rb"(values? of char): int8_t", rb"\1: char", text) for text in texts]
        # It takes a C++ program's memory selection for row-major, whatever its order. The next test has u.
        return [
            re.sub(rb"(?m)^(u: [^;]*);.*", rb"\1", text).splitlines() if writing else text.splitlines()
            for text in texts
        ]

    configure(site, "BP5")
    start(site, plugin, program, "write", 4, *writing).finish()
    start(site, plugin, program, "read", 2, *reading).finish()
    from_file = printed()
    assert len(from_file[0]) > 200
    configure(site, "Plugin", keep_for="view")
    jobs = [
        start(site, plugin, program, "write", 4, *writing),
        start(site, plugin, program, "read", 2, *reading),
    ]
    assert "slabwire:" not in jobs[1].finish() + jobs[0].finish()
    assert printed() == from_file


@pytest.mark.parametrize(("order", "inner"), [((), [7, 8, 9, 10]), (("columns",), [6, 11, 16, 21])])
def test_slabwire_s_own_reader_takes_a_stride_and_gets_no_ghost_cells(
    site, coupling, plugin, program, order, inner
):
    configure(site, "Plugin", keep_for="view", Job="solver")
    writer = start(site, plugin, program, "write", 4, *order)
    with slabwire.Reader(coupling, source="solver", policy="all") as reader:
        reader.subscribe("u", np.s_[:4, ::3] if order else np.s_[::3, :4])
        for step in reader:
            assert np.array_equal(
                step["u"].T if order else step["u"], np.add.outer([0, 100, 200], inner) + step.index
            )
            assert step.variables()["u"].attributes == {
                "units": "K",
                "spacing": (2, 0.5) if order else (0.5, 2),
            }
            assert bytes(step.get("texts")) == b"r\0rr\0rrr\0"
    assert step.index == 2
    writer.finish()


def test_what_cannot_be_carried_is_named(site, coupling, plugin, program):
    configure(site, "Plugin", keep_for="view", DataTransport="WAN")
    writer = start(site, plugin, program, "misuse", 1)
    with slabwire.Reader(coupling, policy="all") as reader:
        arrived = [(step.get("rows").tolist(), step.get("local").tolist()) for step in reader]
    assert arrived == [([[1, 2], [3, 4]], [2, 4])]
    printed = writer.finish()
    assert "not refused" not in printed
    for words in (
        '"span" was put as a span',
        '"columns" is joined',
        '"text" has a NUL',
        '"long" cannot be carried',
        "DataTransport has no effect",
    ):
        assert words in printed
    configure(site, "Plugin", memroy="1GiB")
    assert "memory" in start(site, plugin, program, "read", 1).finish(succeeds=False)
    unnamed = {**plugin, "SLABWIRE_COUPLING": ""}
    assert "parameter Coupling" in start(site, unnamed, program, "read", 1).finish(succeeds=False)


def test_another_version_of_adios2_is_refused_by_name(site):
    header = site.folder / "old/include/adios2/common/ADIOSConfig.h"
    header.parent.mkdir(parents=True)
    header.write_text('#define ADIOS2_VERSION_STR   "2.10.2"\n')
    assert "has 2.10.2" in site.run(ROOT / "deploy/install", "--adios2", "old", "prefix", succeeds=False)


def write_deck(site, has_plugin):
    """A warm plasma in a box whose three axes differ."""
    need((WARPX / "bin/warpx.3d").exists(), "WarpX, from `deploy/test tools`")
    deck = {
        "max_step": 3,
        "geometry.dims": 3,
        "geometry.prob_lo": "0 -8e-6 10e-6",
        "geometry.prob_hi": "16e-6 8e-6 58e-6",
        "amr.n_cell": "16 32 48",
        "amr.max_level": 0,
        "amr.max_grid_size": 16,
        "boundary.field_lo": "periodic " * 3,
        "boundary.field_hi": "periodic " * 3,
        "algo.particle_shape": 2,
        "particles.species_names": "plasma",
        "plasma.species_type": "electron",
        "plasma.injection_style": "NRandomPerCell",
        "plasma.num_particles_per_cell": 1,
        "plasma.zmax": 40e-6,
        "plasma.profile": "constant",
        "plasma.density": 2e24,
        "plasma.momentum_distribution_type": "gaussian",
        "plasma.uz_th": 0.05,
        "diagnostics.diags_names": "live",
        "live.diag_type": "Full",
        "live.intervals": 1,
        "live.format": "openpmd",
        "live.openpmd_backend": "bp5",
        "live.openpmd_encoding": "v",
    }
    if has_plugin:
        deck |= {"live.openpmd_backend": "bp", "live.adios2_engine.type": "plugin"}
        deck |= {
            f"live.adios2_engine.parameters.{key}": value
            for key, value in (own.split("=") for own in PLUGIN.split(","))
        }
    (site.folder / "deck").write_text("".join(f"{key} = {value}\n" for key, value in deck.items()))


def start_warpx(site, plugin, has_plugin):
    write_deck(site, has_plugin)
    engine = (
        {"OPENPMD_ADIOS2_PRETEND_ENGINE": "sst", "SLABWIRE_KEEP_FOR": "view", **plugin} if has_plugin else {}
    )
    return site.start(WARPX / "bin/warpx.3d", "deck", OMP_NUM_THREADS="1", **engine)


def dump(site, file, with_attributes=True):
    command = [ADIOS2 / "bin/python", "-c", DUMP, file]
    printed = subprocess.run(command, cwd=site.folder, check=True, capture_output=True, text=True)
    return (printed.stdout + printed.stderr * with_attributes).splitlines()


def test_warpx_streams_what_it_would_write_and_a_file_goes_through_a_stream_unchanged(site, plugin):
    def reorganize(ranks, *arguments):
        command = (ADIOS2 / "bin/mpiexec", "-n", ranks, ADIOS2 / "bin/adios2_reorganize_mpi")
        return site.start(*command, *arguments, ranks, **plugin)

    start_warpx(site, plugin, False).finish()
    (file,) = site.folder.glob("diags/live/*.bp5")
    file = file.rename(site.folder / "own.bp")
    warpx = start_warpx(site, plugin, True)
    reorganize(1, "stream", "streamed.bp", "Plugin", PLUGIN, "BP5", "").finish()
    warpx.finish()
    assert len(dump(site, file, False)) > 50
    assert dump(site, "streamed.bp", False) == dump(site, file, False)

    sending = reorganize(2, file, "stream", "BP5", "", "Plugin", f"{PLUGIN},keep_for=view")
    reorganize(3, "stream", "again.bp", "Plugin", PLUGIN, "BP5", "").finish()
    sending.finish()
    assert dump(site, "again.bp") == dump(site, file)


def test_warpx_s_fields_have_axes_units_and_time_and_its_particles_are_particles(site, page, plugin):
    page.goto(start_view(site, "--job", "page", "--variable", "/data/fields/E/z")[1])
    particles = start_view(site, "--job", "particles", "--variable", "/data/particles/plasma/momentum/z")[1]
    options = (
        "--variable",
        "/data/particles/plasma/momentum/z",
        "--frames",
        "frames",
        "--record",
        "out.vtkhdf",
    )
    film = site.start(VIEW, "run.toml", "--policy", "all", *options)
    with slabwire.Reader(site.folder / "run.toml", job="other", interface="127.0.0.1") as reader:
        reader.subscribe("/data/fields/E/z")
        warpx = start_warpx(site, plugin, True)
        while (step := reader.next(60)).index < 3:
            pass
        field = step.to_xarray()["/data/fields/E/z"]
        assert field.dims == ("z", "y", "x") and field.units == "V/m"
        assert np.allclose(field.z, 10.5e-6 + 1e-6 * np.arange(48), atol=0) and field.y[0] == pytest.approx(
            -7.75e-6
        )
        attributes = step.variables()["adios2/attributes"].attributes
        assert step.time == attributes["/data/time"] == pytest.approx(4.0812e-15, rel=1e-4, abs=0)
        expect(page.locator("#step")).to_have_text("3")
        expect(page.locator("#units")).to_have_text("V/m")
        expect(page.locator("figure").first).to_contain_text("y (m)")
        expect(ticks(page, "figure").first).to_be_visible()
        page.screenshot(path=site.folder / "field.png")
        page.goto(particles)
        expect(page.locator("#sampling")).to_contain_text("points at step 3")
        expect(page.locator("#units")).to_have_text("kg m/s")
        page.screenshot(path=site.folder / "particles.png")
    warpx.finish()
    film.finish()
    assert len(list(site.folder.glob("frames/*.png"))) == 4


def test_warpx_streams_to_the_other_site(wan, plugin):
    wan.sim.run(BIN / "slabwire", "init", "run.toml")
    view = wan.vis.start(VIEW, wan.sim.folder / "run.toml", "--policy", "all", "--frames", "frames")
    start_warpx(wan.sim, plugin, True).finish()
    view.finish()
    assert len(list(wan.vis.folder.glob("frames/*.png"))) == 4
