"""Times the first slices in a browser, and prints the figures: first_picture.py VISUALIZER FILE"""

import json
import subprocess
import sys
import tempfile
import time

from chromium import Chromium
from sites import eventually


def wait_for(page: Chromium, condition: str) -> float:
    """Returns the time at which a condition first held in the page."""
    eventually(lambda: page.evaluate(f"() => Boolean({condition})", 0), condition)
    return time.monotonic()


with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
    page = Chromium(profile)
    wait_for(page, "document.readyState === 'complete'")
    launched = time.monotonic()
    command = [*sys.argv[1:], "--no-mpi", "--http", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as view:
        assert view.stdout
        url = view.stdout.readline().split()[-1]
        page.call("Page.navigate", url=url + '#view={"solid": false}')
        first = wait_for(page, "document.querySelector('figure')")
        sharp = wait_for(page, "document.querySelector('figure canvas').width >= 512")
        # This view shares no part with the one before.
        page.call("Page.navigate", url="about:blank")
        opened = time.monotonic()
        page.call("Page.navigate", url=url + '#view={"view": {"at": [100, 200, 300]}}')
        other = wait_for(page, "document.querySelector('figure')")
        print(json.dumps({"first": first - launched, "sharp": sharp - launched, "opened": other - opened}))
        view.terminate()
    page.process.communicate()
