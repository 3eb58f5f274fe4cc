"""A browser for the benchmarks of the page."""

import itertools
import json
import os
import subprocess
from typing import Any


class Chromium:
    """Drives Chromium over its debugging pipe. Under Playwright, it would copy every frame for the network log."""

    def __init__(self, profile: str) -> None:
        quiet = [
            f"--disable-{what}"
            for what in ("gpu", "background-networking", "component-update", "sync", "quic")
        ]
        options = [
            "--headless",
            "--no-first-run",
            "--remote-debugging-pipe",
            f"--user-data-dir={profile}",
            *quiet,
        ]
        options += ["--no-sandbox"] * (os.geteuid() == 0)
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "-", *options]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank", width=1280, height=720, newWindow=True)
        self.session = self.call("Target.attachToTarget", flatten=True, **target)

    def call(self, method: str, **parameters: object) -> Any:
        assert self.process.stdin and self.process.stdout
        request = {"id": 1, "method": method, "params": parameters, **self.session}
        print(json.dumps(request), end="\0", file=self.process.stdin, flush=True)
        while True:
            reply = json.loads("".join(itertools.takewhile("\0".__ne__, iter(self.read, ""))))
            if "id" in reply:
                return reply["result"]

    def read(self) -> str:
        assert self.process.stdout
        return self.process.stdout.read(1)

    def evaluate(self, function: str, argument: int) -> float:
        reply = self.call("Runtime.evaluate", expression=f"({function})({argument})", awaitPromise=True)
        return float(reply["result"]["value"])
