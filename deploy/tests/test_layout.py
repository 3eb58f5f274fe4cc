"""The crates depend on each other in one direction, and so do the files inside each crate."""

import graphlib
import json
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCES = sorted([*ROOT.glob("bridge/*/src"), ROOT / "simulation/src", ROOT / "visualizer/src"])

# Each crate of the core, with those that it may depend on. docs/architecture.md draws the same map.
BELOW_MACHINES = {"slab", "peer", "data", "wire", "job"}
MAY_USE = {
    "slab": set(),
    "peer": set(),
    "data": {"slab", "peer"},
    "wire": {"slab", "peer", "data"},
    "job": {"peer", "data", "wire"},
    "stream": BELOW_MACHINES,
    "group": BELOW_MACHINES,
    "link": {"peer"},
}


def test_the_crates_of_the_core_keep_to_the_map():
    command = ["cargo", "metadata", "--no-deps", "--format-version", "1"]
    packages = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
    uses = {
        package["name"]: {used["name"] for used in package["dependencies"] if used["kind"] is None}
        for package in packages
    }
    for crate, allowed in MAY_USE.items():
        used = uses[f"slabwire-{crate}"]
        own = {name.removeprefix("slabwire-") for name in used if name.startswith("slabwire")}
        assert own <= allowed, crate
        assert ("tokio" in used) == (crate == "link"), crate


def paths_in(tree):
    """Spells out `a::{b, c::{d, e}}` as `a::b`, `a::c::d` and `a::c::e`."""
    while found := re.search(r"((?:\w+::)*)\{([^{}]*)\}", tree):
        items = [item.strip() for item in found[2].split(",") if item.strip()]
        tree = tree.replace(found[0], ", ".join(found[1] + item for item in items))
    return [tuple(path.split(" as ")[0].strip().split("::")) for path in tree.split(",")]


def imports_of(folder):
    """For each module, the modules that define what it names. Tests may look anywhere, and are left out."""
    code = {}
    for file in folder.rglob("*.rs"):
        parts = file.relative_to(folder).with_suffix("").parts
        text = re.sub(r"//.*", "", file.read_text())
        code[() if parts in [("lib",), ("main",)] else parts] = re.split(
            r"#\[cfg\(test\)\]\nmod \w+ \{", text
        )[0]
    of_tests = {
        (*own, name) for own in code for name in re.findall(r"#\[cfg\(test\)\]\nmod (\w+);", code[own])
    }

    def used(module, pattern):
        return [path for tree in re.findall(pattern, code[module]) for path in paths_in(tree)]

    def home(module, path):
        for place, name in enumerate(path):
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in code:
                module = (*module, name)
            elif name != "self":
                if place == 0:
                    return None
                passed_on = [own for own in used(module, r"\buse ([^;]+);") if own[-1] == name]
                return home(module, passed_on[0]) if passed_on else module
        return module

    graph = {}
    for module in code:
        if not any(module[: len(tests)] == tests for tests in of_tests):
            # A re-export only passes a name on, so it counts for those who use that name.
            body = re.sub(r"\buse [^;]+;", "", code[module])
            paths = [tuple(path.split("::")) for path in re.findall(r"\w+(?:::\w+)+", body)]
            paths += used(module, r"(?m)^\s*use ([^;]+);")
            graph[module] = {home(module, path) for path in paths} - {None, module}
    return graph


def circle_in(folder):
    try:
        graphlib.TopologicalSorter(imports_of(folder)).prepare()
    except graphlib.CycleError as error:
        return " <- ".join("/".join(module) or "the root" for module in error.args[1])
    return None


@pytest.mark.parametrize("folder", SOURCES, ids=lambda folder: folder.parent.name)
def test_no_files_import_each_other_in_a_circle(folder):
    assert circle_in(folder) is None


def test_a_circle_through_a_re_export_is_found(tmp_path):
    files = {
        "lib.rs": "mod a;\nmod b;\npub use a::First;",
        "a.rs": "use super::b::{Second, Third};",
        "b.rs": "fn make() {\n    let first = crate::First::new();\n}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert circle_in(tmp_path) in ("a <- b <- a", "b <- a <- b")
