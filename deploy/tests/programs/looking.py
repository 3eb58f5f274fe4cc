"""Opens a page in Chromium, and waits until it has shown several steps: looking.py URL"""

import shutil
import sys

from playwright.sync_api import expect, sync_playwright

with sync_playwright() as playwright:
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])))
    page = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"]).new_page()
    page.goto(sys.argv[1], timeout=100_000)
    trend = page.locator("#histogram")
    expect(trend).to_contain_text("cells at step", timeout=60_000)
    for _ in range(3):
        expect(trend).not_to_have_text(trend.inner_text(), use_inner_text=True, timeout=60_000)
