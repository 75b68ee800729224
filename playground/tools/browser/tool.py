"""The tool itself, and the browsers of one run."""

from typing import TYPE_CHECKING

from playground.errors import ToolError
from playground.runtime.context import Context
from playground.runtime.tool import Given, LiveCall, Tool
from playground.tools.browser import chromium
from playground.tools.browser.commands import parse
from playground.tools.web.network import Network

if TYPE_CHECKING:
    from playground.tools.browser.navigation import Navigator

MAX_PROFILES = 8
_HISTORY, _LATEST = "browser:", "browser"


class Browsers:
    """A run's Chromium, with a profile for each conversation, so that parallel agents share nothing."""

    def __init__(self) -> None:
        self._chromium = chromium.Chromium()
        self._navigators: dict[str, Navigator] = {}
        """The one that was used last comes last."""

    def navigator(self, conversation: str, network: Network) -> "Navigator":
        from playground.tools.browser.navigation import Navigator
        from playground.tools.browser.tab import Tab

        found = self._navigators.pop(conversation, None)
        self._navigators[conversation] = found or Navigator(Tab(self._chromium, network.allow_private))
        return self._navigators[conversation]

    async def close_oldest(self) -> None:
        """Keeps the number of profiles down. A conversation that comes back is restored as a fork is."""
        for name in list(self._navigators)[:-MAX_PROFILES]:
            if name in self._navigators and not self._navigators[name].turn.locked():
                await self._navigators.pop(name).tab.close()

    async def close(self) -> None:
        try:
            await self._chromium.close()
        finally:
            for navigator in self._navigators.values():
                await navigator.tab.disconnect()


async def browser(command: str, ctx: Context, *, network: Given[Network], call: Given[LiveCall]) -> str:
    """Uses a web browser, and shows the page with its links and controls numbered.

    The command is one of: open URL, click NUMBER, type NUMBER TEXT, enter NUMBER, read PART, back.
    Type also picks an option in a select box, and enter presses Enter in a field.
    """
    browsers, chat = call.session(Browsers), ctx.caller
    assert chat
    navigator, key = browsers.navigator(chat.id, network), _HISTORY + chat.id
    async with navigator.turn:
        await browsers.close_oldest()
        # A copy of a conversation, as in a tree search, goes on from the page that the original had reached.
        copied = any(entry.message.tool == browser.__name__ for turn in chat.turns for entry in turn)
        state = ctx.state.get(key) or (ctx.state.get(ctx.state.get(_LATEST, "")) if copied else None)
        try:
            page = await navigator.run(parse(command), state, call.approve)
        except ToolError:
            call.keep_screenshot(await navigator.tab.screenshot())
            raise
        finally:
            ctx.change(key, navigator.state)
            ctx.change(_LATEST, key)
        call.keep_screenshot(await navigator.tab.screenshot())
        return page


TOOL = Tool(
    browser,
    seconds=120,
    characters=4000,
    network=True,
    untrusted=True,
    asks_model=False,
    missing=chromium.missing,
    narration="It tells the browser: {}",
)
