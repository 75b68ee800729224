"""Find a Chromium for the browser tests. Run as a script, it installs one if there is none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
MISSING = "No Chromium was found and none could be installed. Install one, or name it in PLAYGROUND_CHROMIUM."


def find(playwright):
    candidates = (os.environ.get("PLAYGROUND_CHROMIUM", ""), *NAMES, playwright.chromium.executable_path)
    return next(filter(None, map(shutil.which, candidates)), None)


def install():
    with sync_playwright() as playwright:
        if find(playwright):
            return
        subprocess.run([sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"], check=False)
        if not find(playwright) and Path("/etc/debian_version").exists() and os.geteuid() == 0:
            subprocess.run(["apt-get", "update", "-qq"], check=False)
            subprocess.run(["apt-get", "install", "-y", "--no-install-recommends", "chromium"], check=False)
        if not find(playwright):
            print(f"{MISSING} The browser tests will be skipped.")


if __name__ == "__main__":
    install()
