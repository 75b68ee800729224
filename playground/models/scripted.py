"""A scripted stand-in for a model, for tests. Its label says that it is not a real model."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from playground.errors import ModelFault, UsageError
from playground.models import token_counts
from playground.parsing import loose_json, tagged_calls
from playground.parsing.text_files import read_text
from playground.runtime.model import Reply, Report, Request, Watch
from playground.runtime.spec import validation_message
from storage.records import Message, ModelInfo, ToolSchema, Usage, Wire

LABEL = "Scripted, not a real model"


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    match: str
    reply: str | dict[str, Any] | list[Any]
    """Anything but text is replied as JSON."""
    delay: float = Field(0, ge=0)

    def matches(self, text: str) -> bool:
        """Whether the text holds `match`, either literally or as a regular expression."""
        try:
            return self.match in text or bool(re.search(self.match, text))
        except re.error:
            return False


class ScriptedModel:
    """Replies with a function of the request, so parallel branches may ask in any order."""

    def __init__(self, script: Callable[[Request], Awaitable[str | Message]], name: str = "function") -> None:
        self._script = script
        self.name = f"script:{name}"
        self.label = f"{LABEL} · {Path(name).name}"
        self._counts: dict[str, int] = {}

    @classmethod
    def from_file(cls, file: str) -> Self:
        text = read_text(Path(file), label=f"the script {file}")
        try:
            rules = TypeAdapter(list[Rule]).validate_python(loose_json.loads(text))
        except ValueError as error:
            problem = validation_message(error) if isinstance(error, ValidationError) else f"{error}."
            raise UsageError(f'{file} is not a JSON list of {{"match", "reply"}}: {problem}') from None

        async def script(request: Request) -> str:
            last = request.messages[-1].text
            if not (rule := next((rule for rule in rules if rule.matches(last)), None)):
                raise ModelFault(f"No rule in the script {file} matches the last message: {last[:200]!r}")
            await asyncio.sleep(rule.delay)
            return rule.reply if isinstance(rule.reply, str) else json.dumps(rule.reply)

        return cls(script, file)

    async def prepare(self, report: Report) -> ModelInfo:
        return ModelInfo()

    def count(self, message: Message) -> int:
        if message.digest not in self._counts:
            self._counts[message.digest] = token_counts.message_tokens(message)
        return self._counts[message.digest]

    def count_overhead(self, tools: tuple[ToolSchema, ...]) -> int:
        return token_counts.tool_tokens(tools)

    async def reply(self, request: Request, watch: Watch) -> Reply:
        watch.sending(Wire("script"))
        reply = await self._script(request)
        message = Message("assistant", reply) if isinstance(reply, str) else reply
        if request.tools:
            message = tagged_calls.recover(message, request.sampling.seed, request.tools)
        size = self.count_overhead(request.tools) + sum(map(self.count, request.messages))
        return Reply(message, Usage(size, self.count(message), estimated=True))

    async def close(self) -> None:
        """There is nothing to close."""
