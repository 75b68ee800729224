"""One tab in a fresh profile. It carries out an action, waits for the page to settle, and reads it."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from playwright.async_api import BrowserContext, Dialog, Error, Page, Request, Response

from playground.config import ASSETS
from playground.errors import ToolError
from playground.runtime.tool import Approve
from playground.tools.browser.chromium import PROXY_LOOPBACK_TOO, Chromium
from playground.tools.browser.commands import Command
from playground.tools.browser.proxy import Proxy
from playground.tools.browser.reading import Control, Reading, screenshot
from playground.tools.browser.submissions import Submissions
from playground.tools.web.fetch import StatusError

SECONDS = 20
"""A page that takes longer to load or to be read is closed."""
ACTION_SECONDS = 8
QUIET_SECONDS, MAX_SETTLING_SECONDS = 0.3, 3
POLL_SECONDS = 0.05
MAX_NOTES = 4
PLACEHOLDER_SECONDS = 5
_PLACEHOLDER = re.compile(r"^\s*(loading|redirecting|please wait)([\w ]{0,30}(\.\.\.|…))?\s*$", re.I)
_FAILURES = {
    "ERR_CERT_": "its certificate is not trusted.",
    "ERR_SSL_PROTOCOL_ERROR": "it does not answer in HTTPS. Its address may start with http://",
}
_IS_BOX = "(node) => node.matches('input:enabled:is([type=checkbox], [type=radio])')"
_NEXT_TASKS = "new Promise((done) => setTimeout(done, 100))"


class Tab:
    def __init__(self, chromium: Chromium, allow_private: bool) -> None:
        self._chromium = chromium
        self._proxy = Proxy(allow_private)
        self._profile: BrowserContext | None = None
        self._page: Page | None = None
        self._popups: list[Page] = []
        self._follow_popup = False
        self._requests: set[Request] = set()
        self._last_traffic = 0.0
        self._failure = ""
        self._notes: dict[str, None] = {}
        self.submissions = Submissions()
        self.reading: Reading | None = None
        """The page as it was last read, or None if there is none that can be acted on."""
        self.response: Response | None = None
        """What brought a new page during the last action, if one came."""
        self.has_websocket = False

    async def open(self, url: str, approve: Approve | None) -> Reading:
        """Opens an address. With no `approve`, nothing that the page submits is sent."""
        page = await self._live_page()
        self.submissions.begin(bool(approve))
        return await self._perform(lambda: page.goto(url, wait_until="commit", timeout=0), approve)

    async def act(self, command: Command, approve: Approve | None) -> Reading:
        """Clicks, types or presses Enter."""
        assert self.reading
        reading, (number, control) = self.reading, self.reading.find(command)
        _check(command, number, control)

        async def action() -> None:
            element = await reading.element(number)
            if command.verb == "click" and await element.evaluate(_IS_BOX):
                await element.evaluate("(box) => box.click()")  # A styled one is hidden, or under its label.
            elif command.verb == "click":
                await element.click(no_wait_after=True)
            elif command.verb == "enter":
                await element.press("Enter", no_wait_after=True)
            elif control.kind == "select":
                options = await element.evaluate("(box) => [...box.options].map((one) => one.label)")
                await element.select_option(index=_option(options, command.text))
            else:
                await element.fill(command.text)

        self.submissions.begin(bool(approve), reading.actions, control.href)
        return await self._perform(action, approve, follow_popup=True)

    async def read(self, share: Callable[[Reading], float]) -> Reading:
        """Reads the page again, and scrolls down by a share of its height."""
        self.submissions.begin(False)
        reading = await self._perform(lambda: asyncio.sleep(0), None)
        assert self._page
        with suppress(Error, TimeoutError):
            scroll = "(share) => scrollTo(0, share * document.documentElement.scrollHeight)"
            await asyncio.wait_for(self._page.evaluate(scroll, share(reading)), ACTION_SECONDS)
        return reading

    async def screenshot(self) -> str:
        with suppress(Error, TimeoutError):
            if self._page and self.reading:
                return await asyncio.wait_for(screenshot(self._page, self.reading.text), ACTION_SECONDS)
        return ""

    def take_notes(self) -> list[str]:
        """Returns what has happened that the page's text does not show."""
        blocked, self.submissions.blocked = self.submissions.blocked, []
        notes = ["The form was sent."] * bool(self.submissions.sent) + [*self._notes][:MAX_NOTES]
        if blocked:
            notes.append(
                f"The page tried to send data to {urlsplit(blocked[0].url).hostname}. It was not sent."
            )
        self._notes, self.submissions.sent = {}, []
        return notes

    async def close(self) -> None:
        with suppress(Error, TimeoutError):
            if self._profile:
                await asyncio.wait_for(self._profile.close(), ACTION_SECONDS)
        await self.disconnect()

    async def disconnect(self) -> None:
        await self._proxy.close()

    async def _perform(
        self, action: Callable[[], Awaitable[object]], approve: Approve | None, follow_popup: bool = False
    ) -> Reading:
        self.response, self._failure, self._follow_popup = None, "", follow_popup
        await self._close_popups()
        try:
            problem = await self._settle(action, approve)
            if follow_popup and self._popups:  # It takes the old page's place, so there is only ever one.
                await self._use(self._popups.pop())
                await self._settle(lambda: asyncio.sleep(0), None)
            if problem and not self._failure:  # The numbers stay those that the model was shown.
                raise ToolError(problem)
            if not self._failure and (self.response or self._requests):
                await self._outlast_placeholder()
            async with asyncio.timeout(SECONDS):
                await self._close_popups()
                return await self._read()
        except TimeoutError:
            await self._drop_page()
            raise ToolError(f"The page did not respond within {SECONDS:g} seconds, and was closed.") from None
        except Error as error:
            await self._drop_page()
            raise ToolError(f"The page cannot be read: {_cause(error)}") from None

    async def _settle(self, action: Callable[[], Awaitable[object]], approve: Approve | None) -> str:
        """Does an action and waits for what it sets off, asking about a submission. Returns any problem."""
        work = asyncio.create_task(self._attempt(action))
        try:
            while await asyncio.wait_for(self._until_held_or_quiet(work), SECONDS):
                assert approve
                await self.submissions.ask(approve)
            return work.result()
        finally:
            work.cancel()
            if self.response:  # Even if this fails, the page that was read is gone.
                self.reading = None
            self.submissions.end()

    async def _outlast_placeholder(self) -> None:
        """Waits a little for a page that only says "Loading…", since a timer shows in no request."""
        assert self._page
        placeholder = self._page.get_by_text(_PLACEHOLDER).locator("visible=true").first
        with suppress(Error):
            if await asyncio.wait_for(placeholder.count(), SECONDS):
                await placeholder.wait_for(state="hidden", timeout=PLACEHOLDER_SECONDS * 1000)
                await self._settle(lambda: asyncio.sleep(0), None)

    async def _attempt(self, action: Callable[[], Awaitable[object]]) -> str:
        assert self._page
        try:
            await action()
        except Error as error:
            # A navigation is aborted by a download, or by a submission that was not sent. Both leave a note.
            if "ERR_ABORTED" not in error.message and "Download is starting" not in error.message:
                return f"That did not work: {_cause(error)}"
        with suppress(Error):  # A navigation ends these.
            await self._page.evaluate(_NEXT_TASKS)
        return ""

    async def _until_held_or_quiet(self, work: asyncio.Task[str]) -> bool:
        """Returns whether a submission waits. Traffic that never ends is waited for only a short while."""
        loaded = time.monotonic()
        while not self.submissions.held:
            await asyncio.sleep(POLL_SECONDS)
            now = time.monotonic()
            quiet = not self._requests and now - self._last_traffic > QUIET_SECONDS
            if not work.done() or any(map(self._loads_a_page, self._requests)):
                loaded = now
            elif quiet or now - loaded > MAX_SETTLING_SECONDS:
                break
        return bool(self.submissions.held)

    async def _read(self) -> Reading:
        assert self._page
        page, self.reading = self._page, None
        if self._failure or not page.url.startswith(("http://", "https://")):
            raise ToolError(self._failure or "That did not lead to a web page.")
        await page.wait_for_load_state("domcontentloaded", timeout=0)
        self.reading = await Reading.of(page)
        if self.response and self.response.status >= 400:
            self._note(str(StatusError("The site", self.response.status)))
        if any(request.resource_type in ("xhr", "fetch") for request in self._requests):
            self._note("The page may still be loading. To look again: read")
        return self.reading

    async def _live_page(self) -> Page:
        browser = await self._chromium.running()
        if not self._profile or self._profile.browser is not browser:
            await self._proxy.close()
            profile = await browser.new_context(
                proxy={"server": await self._proxy.start(), "bypass": PROXY_LOOPBACK_TOO},
                viewport={"width": 1024, "height": 640},
                accept_downloads=False,
                service_workers="block",
            )
            profile.set_default_timeout(ACTION_SECONDS * 1000)
            await profile.add_init_script(path=ASSETS / "browser" / "restrict.js")
            await profile.route("**/*", self.submissions.route)
            profile.on("request", self._started)
            profile.on("response", self._answered)
            profile.on("requestfinished", self._ended)
            profile.on("requestfailed", self._ended)
            profile.on("dialog", self._dismiss)
            self._profile, self._page = profile, None
        if not self._page or self._page.is_closed():
            await self._use(await self._profile.new_page())
        assert self._page
        return self._page

    async def _use(self, page: Page) -> None:
        self._page = page
        page.on("popup", lambda popup: self._popups.append(popup))
        page.on("download", lambda _: self._note("That is a download, which is not allowed."))
        page.on("filechooser", lambda _: self._note("The page asked for a file, which is not allowed."))
        page.on("websocket", lambda _: setattr(self, "has_websocket", True))
        devtools = await page.context.new_cdp_session(page)
        devtools.on("Page.frameRequestedNavigation", self.submissions.navigation_requested)
        await asyncio.wait_for(devtools.send("Page.enable"), SECONDS)

    async def _drop_page(self) -> None:
        """Closes the page, which ends a script that never would. The profile keeps its cookies."""
        self._page = self.reading = None
        self._requests.clear()
        await self._close_popups()

    async def _close_popups(self) -> None:
        self._popups.clear()
        for page in self._profile.pages if self._profile else ():
            if page is not self._page:
                with suppress(Error, TimeoutError):
                    await asyncio.wait_for(page.close(), ACTION_SECONDS)

    def _started(self, request: Request) -> None:
        self._requests.add(request)
        self._last_traffic = time.monotonic()

    def _answered(self, response: Response) -> None:
        if self._loads_a_page(response.request):
            self.response, self._failure, self.has_websocket = response, "", False
            self.submissions.page_changed()
            self._requests &= {response.request}  # The old page's requests may never be reported as ended.

    def _ended(self, request: Request) -> None:
        self._requests.discard(request)
        self._last_traffic = time.monotonic()
        if not (request.failure and self._loads_a_page(request)):
            return
        if "ERR_ABORTED" in request.failure:
            self.response = None if self.response and self.response.request is request else self.response
        else:
            host = urlsplit(request.url).hostname or ""
            cause = next(
                (said for code, said in _FAILURES.items() if code in request.failure), request.failure
            )
            self._failure = self._proxy.failures.get(host, f"{host} cannot be reached: {cause}")

    async def _dismiss(self, dialog: Dialog) -> None:
        leaving = dialog.type == "beforeunload"
        if not leaving:
            self._note(f"A dialog was dismissed. It said: {dialog.message[:150]}")
        with suppress(Error):
            await (dialog.accept() if leaving else dialog.dismiss())

    def _note(self, text: str) -> None:
        self._notes[text] = None

    def _loads_a_page(self, request: Request) -> bool:
        """Whether a request is for the tab's next page, and not for a frame or an unwanted popup."""
        if not request.is_navigation_request():
            return False
        try:
            return not request.frame.parent_frame and (self._follow_popup or request.frame.page is self._page)
        except Error:  # The first request of a popup has no frame yet.
            return self._follow_popup


def _check(command: Command, number: int, control: Control) -> None:
    if control.kind == "file":
        raise ToolError("Files cannot be uploaded.")
    if control.href and not control.href.startswith(("http://", "https://", "javascript:")):
        raise ToolError(f"Only http:// and https:// links can be opened. That one is {control.href[:200]}")
    if command.verb == "type" and control.kind not in ("field", "select"):
        raise ToolError(f"Number {number} is a {control.kind}, which takes no text. You can click it.")


def _option(options: list[str], wanted: str) -> int:
    for index, option in enumerate(options):
        if option.casefold().split() == wanted.casefold().split():
            return index
    raise ToolError(f"There is no such option. Type one of: {', '.join(options)}")


def _cause(error: Error) -> str:
    if error.name == "TimeoutError":
        return "it is disabled, hidden or covered, or the page is busy."
    return error.message.splitlines()[0].split(": ", 1)[-1]
