"""Carries out commands on a tab, and keeps the history from which a fork finds the same page again."""

import asyncio
from dataclasses import dataclass, replace

from playground.errors import ToolError
from playground.runtime.tool import Approve
from playground.tools.browser.commands import Command
from playground.tools.browser.reading import Reading
from playground.tools.browser.tab import Tab
from playground.tools.web.read_page import split
from storage.records import decode, encode

MAX_HISTORY = 20
MAX_REDONE = 20
_FROM_A_FORM = "it was the reply to a form, which is not sent again."


@dataclass(frozen=True)
class Visit:
    url: str
    digest: str
    """Of the page as the model last read it."""
    form: str = ""
    """The method of the form whose reply it is, if it is one. Opening it would submit that again."""
    actions: tuple[tuple[Command, str], ...] = ()
    """What was typed and clicked on it and submitted nothing, each with the digest of the page before."""


History = tuple[Visit, ...]


class Navigator:
    """The history is part of the run's state. If the tab is not where that says, it is brought there."""

    def __init__(self, tab: Tab) -> None:
        self.tab = tab
        self.turn = asyncio.Lock()
        """Calls in one reply run at once, and take the tab in their order."""
        self._history: History = ()
        self._searches: set[str] = set()
        """The addresses of the forms that this tab was allowed to send by GET."""

    @property
    def state(self) -> str:
        return encode(self._history, History)

    async def run(self, command: Command, state: str | None, approve: Approve) -> str:
        """Carries out a command from the stored `state`, and returns the page."""
        if state and state != self.state:
            self._history, self.tab.reading = decode(state, History), None
        try:
            opening = await self._run(command, approve)
        except ToolError as error:
            raise ToolError("\n".join([*self.tab.take_notes(), str(error)])) from None
        assert self.tab.reading
        page = _part(self.tab.reading, command.number if command.verb == "read" else 1)
        return "\n".join(filter(None, [opening, *self.tab.take_notes(), page]))

    async def _run(self, command: Command, approve: Approve) -> str:
        if command.verb == "open":
            self._record(await self.tab.open(command.text, approve))
            return ""
        if not self._history:
            raise ToolError("No page is open. Begin with: open URL")
        if command.verb == "back":
            return await self._back()
        changed = not self.tab.reading and not await self._restore()
        if command.verb == "read":
            self._record(await self.tab.read(lambda page: (command.number - 1) / len(_parts(page))))
        elif changed:
            assert self.tab.reading
            raise ToolError(
                "The browser cannot get back to the same page, so nothing was done. It now reads:\n"
                + _part(self.tab.reading, 1)
            )
        else:
            self._record(await self.tab.act(command, approve), command)
        return "The browser cannot get back to the same page. It now reads:" * changed

    async def _back(self) -> str:
        if len(self._history) < 2:
            raise ToolError("There is no earlier page.")
        *earlier, target, left = self._history
        if target.form and target.url not in self._searches:
            self._history = (*earlier, left)
            further = " Go back again to skip it." * bool(earlier)
            raise ToolError(f"The browser cannot go back to {target.url[:300]}: {_FROM_A_FORM}{further}")
        self._history = (*earlier, target)
        await self._restore()
        # Without this, a third return to one page would look like a loop, and end the run.
        return f"Went back from {left.url[:300]}"

    async def _restore(self) -> bool:
        """Opens the last page again and redoes what was done on it. Returns whether it reads the same."""
        *earlier, visit = self._history
        if visit.form and visit.url not in self._searches:
            raise ToolError(
                f"The browser cannot get back to {visit.url[:300]}: {_FROM_A_FORM} Open a page, or go back."
            )
        reading, redone = await self.tab.open(visit.url, None), []
        for command, before in visit.actions:
            if reading.digest != before:  # The number could now be another control's.
                break
            reading = await self.tab.act(command, None)
            redone.append((command, before))
        self._history = (*earlier, Visit(reading.url, reading.digest, visit.form, tuple(redone)))
        return reading.digest == visit.digest

    def _record(self, reading: Reading, action: Command | None = None) -> None:
        response, sent = self.tab.response, self.tab.submissions.sent
        last = self._history[-1] if self._history else None
        if last and not response and last.url.partition("#")[0] == reading.url.partition("#")[0]:
            # A click on a page with a WebSocket may have sent something unseen.
            harmless = action and not sent and not (self.tab.has_websocket and action.verb != "type")
            actions = (*last.actions, (action, last.digest)) if action and harmless else last.actions
            visit = replace(last, digest=reading.digest, actions=actions[:MAX_REDONE])
            self._history = (*self._history[:-1], visit)
            return
        request = response.request if response else None
        form = request.method if request and (request.method != "GET" or request in sent) else ""
        if form == "GET":
            self._searches.add(reading.url)
        self._history = (*self._history, Visit(reading.url, reading.digest, form))[-MAX_HISTORY:]


def _parts(reading: Reading) -> list[str]:
    return split(reading.text) or ["The page has no text."]


def _part(reading: Reading, number: int) -> str:
    parts = _parts(reading)
    if not 1 <= number <= len(parts):
        raise ToolError(f"There is no part {number}: the page has parts 1 to {len(parts)}.")
    place = f" (part {number} of {len(parts)})" * (len(parts) > 1)
    more = f"\nFor more: read {number + 1}" * (number < len(parts))
    return f"{reading.url[:300]}{place}\n{parts[number - 1]}{more}"
