"""Watches the visualizer's page in Chromium, and prints its figures: page.py URL"""

import json
import statistics
import sys
import tempfile
import time
import urllib.request

from chromium import Chromium
from sites import eventually

SECONDS = 6

COUNT_FRAMES = """seconds => new Promise(resolve => {
  let frames = 0;
  new MutationObserver(() => frames++).observe(document.querySelector("#step"), {childList: true});
  setTimeout(() => resolve(frames / seconds), 1000 * seconds);
})"""

MOVE_SLIDER = """index => new Promise(resolve => {
  const [slider, caption] = ["figure input", "figure b"].map(selector => document.querySelector(selector));
  const start = performance.now();
  const finish = () => resolve(performance.now() - start);
  new MutationObserver(() => requestAnimationFrame(finish)).observe(caption, {childList: true});
  slider.value = index * slider.step;
  slider.dispatchEvent(new Event("input"));
})"""


def with_volume(url: str) -> dict[str, float]:
    """Asks for frames as the page does with its 3-D view open. Drawing them would need a GPU."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    times = [time.monotonic()]
    known: dict[str, int] = {}
    while times[-1] < times[0] + 2 * SECONDS:
        body = json.dumps({"browser": 1, "view": {"cells": 1 << 20}, **known}).encode()
        reply = opener.open(
            urllib.request.Request(url.replace("/?", "/status?"), body, {"Content-Type": "application/json"})
        ).read()
        status = json.loads(reply[4 : 4 + int.from_bytes(reply[:4], "little")])
        known["serial"] = status["serial"]
        if status["frame"]:
            known["frame"] = status["id"]
            cells = status["lengths"][-1]
            times.append(time.monotonic())
    return {"frames_with_volume": sum(at > times[-1] - SECONDS for at in times) / SECONDS, "cells": cells}


with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
    page = Chromium(profile)
    page.call("Page.navigate", url=sys.argv[1] + '#view={"solid": false}')
    eventually(lambda: page.evaluate("() => document.querySelectorAll('figure').length", 0), "the slices")
    page.evaluate(COUNT_FRAMES, SECONDS)
    frames = page.evaluate(COUNT_FRAMES, SECONDS)
    answers = [page.evaluate(MOVE_SLIDER, index) for index in range(10, 210, 10)]
    page.call("Page.navigate", url="about:blank")
    page.process.communicate()
print(
    json.dumps(
        {
            "frames": frames,
            "slider": statistics.median(answers),
            "slowest": max(answers),
            **with_volume(sys.argv[1]),
        }
    )
)
