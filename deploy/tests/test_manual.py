"""Holds the manual to the product, by running the examples that are in its pages.

A page marks its examples in ways that its reader sees too:

- A code block whose first line is a comment with only a file name, such as `# sim.py`, is that file.
- A `sh` block is run if the next block is a `text` block, which must then be its standard output.
  There, `…` stands for any part of one line.

The examples of one page run in order in one folder, as they would for a reader.
"""

import os
import re
import shutil
import signal
import socket
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from sites import BIN, ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
#: These pages are for looking things up, and teach no task.
WITHOUT_EXAMPLES = {"architecture.md", "formats.md", "glossary.md", "performance.md"}

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|!|//) (\w+\.\w+)\n")
#: The pages' hubs have this port, which may be taken on the machine that runs the tests.
HUB_PORT = "7100"


def name_of(page):
    return page.name


def files_in(page):
    blocks = BLOCK.findall(page.read_text())
    return {name[1]: code for _, code in blocks if (name := FILE_NAME.match(code))}


def examples_in(page):
    """Returns each script of the page, with the output that the page shows for it."""
    return [
        (script, output)
        for (language, script), (next_language, output) in pairwise(BLOCK.findall(page.read_text()))
        if (language, next_language) == ("sh", "text")
    ]


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def anchors_in(page):
    """Returns the names that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def pattern_of(text, gap):
    """Returns a regular expression for the text, with `gap` in place of each ellipsis."""
    return gap.join(map(re.escape, text.split("…")))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def output_of(script, site, environment):
    """Runs a script up to its first failure. Its standard error stays in the log, for the report."""
    shell = site.start("bash", "-euo", "pipefail", "-c", f"exec >stdout\n{script}", **environment)
    try:
        shell.finish()
    finally:
        # A script that fails leaves its background jobs behind, in its process group.
        shell.send(signal.SIGTERM)
    return (site.folder / "stdout").read_text()


@pytest.mark.parametrize("path", [page for page in PAGES if page.name not in WITHOUT_EXAMPLES], ids=name_of)
def test_the_examples_print_what_the_page_shows(path, site, request):
    examples = examples_in(path)
    assert examples, "the page has no example that runs"
    scripts = "".join(script for script, _ in examples)

    # Each page makes its own coupling file.
    (site.folder / "run.toml").unlink()
    for name, code in files_in(path).items():
        assert name in scripts, f"no example uses {name}"
        (site.folder / name).write_text(code)

    # The pages name real sites, so no example may get at the real ssh.
    stubs = site.folder / "stubs"
    stubs.mkdir()
    (stubs / "ssh").symlink_to(shutil.which("false"))
    folders = [stubs, BIN, Path(sys.executable).parent, os.environ["PATH"]]
    environment = {"PATH": os.pathsep.join(map(str, folders))}
    if "pkg-config" in scripts:
        prefix = request.getfixturevalue("compilers").prefix
        environment |= {"PREFIX": str(prefix), "PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}

    port = free_port()
    for script, shown in examples:
        printed = output_of(script.replace(HUB_PORT, port), site, environment)
        expected = pattern_of(shown.replace(HUB_PORT, port), gap=".*")
        assert re.fullmatch(expected, printed), f"{script}\nprints\n{printed}\nbut the page shows\n{shown}"


def test_every_link_leads_to_a_file_and_a_heading():
    linked = set()
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
            file, _, anchor = link.partition("#")
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {link}")
            if page.name == "README.md":
                linked.add(target)
    assert not broken
    assert not set(DOCS.glob("*.md")) - linked, "the README must lead to every page"


def test_the_table_of_settings_has_exactly_those_of_the_product(site):
    with (site.folder / "run.toml").open("a") as coupling:
        coupling.write("no_such_setting = 1\n")
    refusal = site.run(BIN / "slabwire", "status", "run.toml", succeeds=False)
    known = refusal.partition("The settings are ")[2].strip().split(", ")
    documented = re.findall(r"^\| `(\w+)` \|", (DOCS / "settings.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(known)


def test_every_message_that_troubleshooting_quotes_is_in_the_sources():
    sources = "\n".join(
        file.read_text()
        for folder in ("bridge", "visualizer", "simulation")
        for suffix in ("rs", "py")
        for file in (ROOT / folder).rglob(f"*.{suffix}")
    )
    # A Rust text may go on in the next line after a backslash, and has its quotes escaped.
    sources = re.sub(r"\\\n\s*", "", sources).replace('\\"', '"')

    first_cells = re.findall(r"^\| (`.*?) \|", (DOCS / "troubleshooting.md").read_text(), re.MULTILINE)
    phrases = [phrase.strip() for cell in first_cells for _, phrase in re.findall(r"(`+)(.+?)\1", cell)]
    assert phrases
    assert not [phrase for phrase in phrases if not re.search(pattern_of(phrase, gap=".+"), sources)]
