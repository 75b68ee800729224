"""Finds Chromium, and runs one for a run."""

import asyncio
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from playground.errors import ToolError
from playground.extras import extra_command, python
from playground.tools.browser import site
from playground.tools.browser.proxy import Proxy

if TYPE_CHECKING:
    from playwright.async_api import Browser

NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
CLOSE_SECONDS = 10
_FLAGS = (
    "--disable-gpu",
    # Chromium would tell Google of each form that it sees. The proxy refuses this address.
    f"--autofill-server-url=https://{site.HOST}/",
    # These would go around the proxy: UDP, under both names of WebRTC's flag, and looking up names.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
)
PROXY_LOOPBACK_TOO = "<-loopback>"
_DESKTOP = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS")


def find() -> str | None:
    """Returns the Chromium that `PLAYGROUND_CHROMIUM` names, or else the system's or Playwright's."""
    candidates = (os.environ.get("PLAYGROUND_CHROMIUM", ""), *NAMES)
    return next(filter(None, map(shutil.which, candidates)), None) or shutil.which(_playwright_chromium())


@cache
def _playwright_chromium() -> str:
    def ask() -> str:
        from playwright.sync_api import sync_playwright

        with sync_playwright() as playwright:
            return playwright.chromium.executable_path

    with ThreadPoolExecutor(1) as pool:  # Playwright's blocking API refuses a thread that has an event loop.
        return pool.submit(ask).result()


def missing() -> str:
    """Says how to install Playwright or Chromium, or returns nothing if both are there."""
    if not find_spec("playwright"):
        return f"Playwright is not installed. Run: {extra_command('browser')}"
    if not find():
        return (
            "No Chromium was found. Name one in PLAYGROUND_CHROMIUM, or run: "
            f"{python()} -m playwright install --no-shell chromium"
        )
    return ""


class Chromium:
    """A Chromium that starts when it is first wanted, and again if it has died."""

    def __init__(self) -> None:
        self._launch: asyncio.Task[Browser] | None = None
        self._started = AsyncExitStack()

    async def running(self) -> "Browser":
        launch = self._launch
        if not launch or (launch.done() and (launch.exception() or not launch.result().is_connected())):
            launch = self._launch = asyncio.create_task(self._start())
        # Stop must not cut a launch in half, which would leave processes that nothing closes.
        return await asyncio.shield(launch)

    async def close(self) -> None:
        if self._launch:
            await asyncio.gather(self._launch, return_exceptions=True)
        await self._started.aclose()

    async def _start(self) -> "Browser":
        from playwright.async_api import Error, async_playwright

        playwright = await self._started.enter_async_context(async_playwright())
        # Each profile has a proxy of its own. This one gets what Chromium asks for itself, such as updates.
        self._started.push_async_callback((proxy := Proxy(shut=True)).close)
        try:
            browser = await playwright.chromium.launch(
                executable_path=find(),
                args=_FLAGS,
                proxy={"server": await proxy.start(), "bypass": PROXY_LOOPBACK_TOO},
                # Chromium's sandbox cannot start as root.
                chromium_sandbox=sys.platform != "linux" or os.geteuid() != 0,
                env={name: value for name, value in os.environ.items() if name not in _DESKTOP},
                handle_sigint=False,
            )
        except Error as error:
            cause = "its sandbox is not available here" if "sandboxing failed" in error.message else ""
            raise ToolError(f"Chromium did not start: {cause or error.message.splitlines()[0]}") from None

        async def close() -> None:
            with suppress(Exception):  # Ctrl-C may have ended it, and the driver with it.
                await asyncio.wait_for(browser.close(), CLOSE_SECONDS)

        self._started.push_async_callback(close)
        return browser
