"""What `--frames` draws, and its flags."""

import json

import numpy as np
import pytest
from PIL import Image

import slabwire
from pages import VIEW, put

FIELD = np.arange(4 * 6 * 8.0).reshape(4, 6, 8)
YELLOW = (253, 231, 37)
PURPLE = (68, 1, 84)


def draw(site, coupling, *flags, attributes=None, succeeds=True, **arrays):
    """Draws two steps, and returns what the visualizer printed."""
    view = site.start(VIEW, "run.toml", "--no-mpi", "--policy", "all", "--frames", "frames", *flags)
    writer = slabwire.Writer(coupling, keep_for=["view"])
    for name, own in (attributes or {}).items():
        writer.describe(name, **own)
    for time in (0.0, 0.5):
        put(writer, time, **arrays)
    (writer.close if succeeds else lambda: None)()
    output = view.finish(succeeds)
    writer.abort()
    return output


def opened(site, folder=""):
    """The last picture's pixels, and what it says of itself."""
    image = Image.open(site.folder / "frames" / folder / "step-000001.png")
    return np.asarray(image, int), json.loads(image.text["Description"]), json.loads(image.text["Style"])


def rows_of(image, colour):
    """The rows of the pixels with this colour, in the left half, which has no colour bar."""
    return np.nonzero(np.abs(image[:, : image.shape[1] // 2] - colour).max(-1) < 3)[0]


def test_flags_set_the_range_the_scale_the_colours_the_size_and_the_slices(site, coupling):
    flags = (
        "--range",
        1,
        1000,
        "--log",
        "--colours",
        "magma",
        "--size",
        "1000x500",
        "--slice",
        "x=7",
        "--slice",
        "0=1",
    )
    draw(
        site, coupling, *flags, attributes={"u": {"dims": ["z", "y", "x"]}}, u=np.full_like(FIELD, 1000**0.5)
    )
    image, frame, style = opened(site)
    assert image.shape == (500, 1000, 3)
    assert [part["start"] for part in frame["parts"]] == [[1, 0, 0], [0, 3, 0], [0, 0, 7]]
    assert [ruler["name"] for ruler in frame["rulers"]] == ["z", "y", "x"]
    assert style["look"]["range"] == [1, 1000]
    assert len(rows_of(image, (182, 55, 121))) > 10_000, "the middle of magma"


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        (("--range", 5, 1), "the range from 5 to 1 cannot be drawn; give a low limit, and then a higher one"),
        (("--size", "10x10"), "write it like 1920x1080, with sides from 400 to 8192"),
        (("--colours", "jet"), "viridis"),
        (("--slice", "x=8"), '--slice x=8 lies outside "u"; give an index below 8'),
        (("--slice", "lat=1"), '"u" has no axis "lat"; give one of ["z", "y", "x"]'),
        (
            ("--variable", "u", "--variable", "atoms"),
            '"atoms" cannot be drawn, because its elements are records',
        ),
    ],
)
def test_flags_that_cannot_be_honoured_are_refused(site, coupling, flags, refusal):
    arrays = {"u": FIELD, "atoms": np.zeros(2, [("id", "i4")])}
    attributes = {"u": {"dims": ["z", "y", "x"]}}
    assert refusal in draw(site, coupling, *flags, attributes=attributes, succeeds=False, **arrays)


def test_the_largest_field_is_drawn_with_north_up_and_without_its_fill_values(site, coupling):
    north = np.repeat(np.arange(20.0)[:, None], 30, 1)
    north[5, 5] = -999
    draw(site, coupling, attributes={"z": {"_FillValue": -999}}, a=FIELD, z=north, long=np.zeros(5000))
    image, frame, _ = opened(site)
    assert (frame["variable"], frame["range"]) == ("z", [0, 19])
    assert rows_of(image, YELLOW).max() < rows_of(image, PURPLE).min()


def test_each_variable_that_is_named_is_drawn_whatever_its_kind(site, coupling):
    arrays = {
        "u": FIELD,
        "a/line": np.arange(9.0),
        "energy": 2.5,
        "f": np.arange(720.0).reshape(2, 3, 4, 5, 6),
    }
    draw(site, coupling, *(word for name in arrays for word in ("--variable", name)), **arrays)
    frames = [opened(site, folder) for folder in ("", "variable-a%2Fline", "variable-energy", "variable-f")]
    assert [(frame["variable"], frame["kind"]) for _, frame, _ in frames] == list(
        zip(arrays, ["field", "line", "scalar", "field"], strict=True)
    )
    assert frames[2][1]["scalars"][0]["value"] == 2.5
    assert len(frames[3][1]["outer"]) == 2
    for image, _, _ in frames[1:3]:
        assert (np.ptp(image, axis=-1) > 60).sum() > 300, "a coloured line"


def test_a_field_that_comes_after_the_first_step_becomes_the_default(site, coupling):
    view = site.start(VIEW, "run.toml", "--policy", "all", "--frames", "frames")
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        for arrays in ({}, {"u": FIELD}, {}, {"u": FIELD, "a": np.tile(FIELD, 2)}):
            put(writer, energy=1.0, **arrays)
    assert 'steps that lack "u" get no picture' in view.finish()
    pictures = sorted(site.folder.glob("frames/**/*.png"), key=lambda file: file.name)
    assert [json.loads(Image.open(file).text["Description"])["variable"] for file in pictures] == [
        "energy",
        "u",
        "u",
    ]
