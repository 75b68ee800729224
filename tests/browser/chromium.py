"""Find a Chromium for the browser tests. Run as a module, it installs one if there is none."""

import os
import subprocess
import sys
from pathlib import Path

from playground.tools.browser.chromium import find

MISSING = "No Chromium was found and none could be installed. Install one, or name it in PLAYGROUND_CHROMIUM."


def install():
    if find():
        return
    subprocess.run([sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"], check=False)
    if not find() and Path("/etc/debian_version").exists() and os.geteuid() == 0:
        subprocess.run(["apt-get", "update", "-qq"], check=False)
        subprocess.run(["apt-get", "install", "-y", "--no-install-recommends", "chromium"], check=False)
    if not find():
        print(f"{MISSING} The browser tests will be skipped.")


if __name__ == "__main__":
    install()
