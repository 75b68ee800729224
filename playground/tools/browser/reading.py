"""A page as text with numbered links and controls, and as a small screenshot."""

import base64
import io
from contextlib import suppress
from dataclasses import dataclass, field

from playwright.async_api import ElementHandle, Error, Frame, JSHandle, Page
from pydantic import BaseModel

from playground.config import ASSETS
from playground.errors import ToolError
from playground.jobs.threads import in_thread
from playground.tools.browser.commands import Command
from storage.records import digest, storable
from storage.secrets import hide

MAX_CHARACTERS = 500_000
MAX_FRAMES = 10
SCREENSHOT_PIXELS = (640, 400)


class Control(BaseModel):
    """A link or a control, as `assets/browser/read.js` describes it."""

    kind: str
    label: str
    href: str


class _FrameText(BaseModel):
    text: str
    controls: list[Control]
    actions: list[str]


@dataclass
class Reading:
    """A page as it was last read. The model's numbers refer to this, however the page has changed since."""

    url: str
    text: str = ""
    actions: set[str] = field(default_factory=set)
    """The addresses that its forms are sent to."""
    _controls: list[tuple[Control, JSHandle, int]] = field(default_factory=list)

    @classmethod
    async def of(cls, page: Page) -> "Reading":
        reading = cls(page.url)
        await reading._add(page.main_frame)
        for frame in [frame for frame in page.frames[1:] if frame.url.startswith(("http", "about:"))][
            :MAX_FRAMES
        ]:
            with suppress(Error):  # A frame may go away at any time.
                if await (await frame.frame_element()).is_visible():
                    await reading._add(frame)
        if len(reading.text) > MAX_CHARACTERS:
            reading.text = f"{reading.text[:MAX_CHARACTERS]}\nThe rest of the page is too long to read."
        return reading

    @property
    def digest(self) -> str:
        return digest(self.url, self.text)

    def find(self, command: Command) -> tuple[int, Control]:
        """Returns the link or control that a command means, with its number."""
        controls = {number: entry[0] for number, entry in enumerate(self._controls, 1)}
        if command.number in controls:
            return command.number, controls[command.number]
        if command.verb != "click" or not command.text:
            raise ToolError(f"The page has no link or control with the number {command.number}.")
        words = command.text.casefold()
        named = [(n, one) for n, one in controls.items() if one.label.casefold() == words]
        named = named or [(n, one) for n, one in controls.items() if f"{n} {one.label}".casefold() == words]
        if len({one.href or n for n, one in named}) != 1:
            raise ToolError(f"{'Several links are' if named else 'No link is'} called that. Click a number.")
        return named[0]

    async def element(self, number: int) -> ElementHandle:
        _, found, index = self._controls[number - 1]
        element = (await found.evaluate_handle("(found, i) => found.elements[i]", index)).as_element()
        if not element:
            raise ToolError(f"Number {number} is no longer on the page.")
        return element

    async def _add(self, frame: Frame) -> None:
        script = (ASSETS / "browser" / "read.js").read_text(encoding="utf-8")
        found = await frame.evaluate_handle(script, [len(self._controls) + 1, MAX_CHARACTERS])
        read = _FrameText.model_validate(await found.evaluate("(found) => found.page"))
        if read.text:
            self.text += "\n\nIn a frame:\n" * bool(frame.parent_frame) + storable(read.text)
        self.actions.update(read.actions)
        self._controls += [(control, found, index) for index, control in enumerate(read.controls)]


async def screenshot(page: Page, text: str) -> str:
    """Returns a data: URL, or nothing if the page's text holds a secret, which an image could not hide."""
    if hide(text) != text:
        return ""
    whole = await page.screenshot(type="jpeg", quality=90, timeout=0)

    def shrink() -> str:
        from PIL import Image

        small = io.BytesIO()
        Image.open(io.BytesIO(whole)).resize(SCREENSHOT_PIXELS).save(small, "WEBP", quality=55)
        return f"data:image/webp;base64,{base64.b64encode(small.getvalue()).decode()}"

    return await in_thread(shrink)
