"""A crate's package holds every file that is needed to build it."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import tomllib

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = [
    ROOT / member for member in tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["members"]
]
PUBLISHED = [folder for folder in FOLDERS if "\npublish = false" not in (folder / "Cargo.toml").read_text()]

INCLUDE = re.compile(
    r'(?:\binclude(?:_str|_bytes)?!\(|#\[path =|rerun-if-changed=)\s*(concat!\()?\s*"?([^"]+)"'
)


def included_by(source):
    """The files that a source names. Where a macro completes the path, all files of the folder count."""
    for is_completed, path in INCLUDE.findall(source.read_text()):
        if path.startswith("env!"):
            continue
        target = Path(os.path.normpath(source.parent / path))
        if is_completed or target.is_dir():
            yield from (file for file in target.iterdir() if file.is_file() and not file.name.startswith("."))
        else:
            yield target


@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda folder: folder.name)
def test_a_package_holds_every_file_that_its_sources_include(folder):
    listing = subprocess.check_output(["cargo", "package", "--list", "--allow-dirty"], cwd=folder, text=True)
    packaged = {folder / line for line in listing.splitlines()}
    sources = [*folder.glob("src/**/*.rs"), *folder.glob("build.rs")]
    needed = {*sources, *(file for source in sources for file in included_by(source))}
    assert sources and not needed - packaged


def test_the_crates_that_a_package_needs_are_published_and_have_versions():
    command = ["cargo", "metadata", "--no-deps", "--format-version", "1"]
    packages = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
    published = {package["name"]: package for package in packages if package["publish"] != []}
    for name, package in published.items():
        for used in package["dependencies"]:
            if "path" in used and used["kind"] != "dev":
                assert used["name"] in published and used["req"] != "*", f"{name} needs {used['name']}"


def test_files_from_outside_a_crate_are_noticed(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "sites").mkdir()
    (tmp_path / "sites/a.toml").touch()
    source = tmp_path / "src/main.rs"
    source.write_text('include_str!("../../job.j2"); include_str!(concat!("../sites/", $name, ".toml"));')
    assert set(included_by(source)) == {tmp_path.parent / "job.j2", tmp_path / "sites/a.toml"}


@pytest.mark.soak
def test_every_published_crate_builds_from_its_package(tmp_path):
    packages = [
        f"--package={tomllib.loads((folder / 'Cargo.toml').read_text())['package']['name']}"
        for folder in PUBLISHED
    ]
    subprocess.run(
        ["cargo", "package", "--allow-dirty", "--target-dir", tmp_path, *packages], cwd=ROOT, check=True
    )
    assert len(list(tmp_path.glob("package/*.crate"))) == len(PUBLISHED)
