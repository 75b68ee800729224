"""What a run has spent against its limits, and the rate limit that several runs can share."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from playground.errors import LimitReached
from playground.runtime.spec import Limits
from storage.records import Step, UserDetail


@dataclass
class Totals:
    """The sums over some steps. A run stores them in the columns of the same names."""

    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    new_tokens: int = 0
    estimated: bool = False
    cost: float | None = None
    uncounted_calls: int = 0
    unpriced_calls: int = 0
    user_tokens: int = 0
    user_cost: float | None = None

    @classmethod
    def of(cls, steps: Iterable[Step]) -> Self:
        totals = cls()
        for step in steps:
            totals.add(step)
        return totals

    def add(self, step: Step) -> None:
        self.start(step)
        self.bill(step)

    def start(self, step: Step) -> None:
        """Count a call when it starts, so that parallel branches cannot pass the limit together."""
        self.model_calls += step.kind == "model"
        self.tool_calls += step.kind == "tool"

    def bill(self, step: Step) -> None:
        self.uncounted_calls += step.uncounted
        self.unpriced_calls += step.unpriced
        if isinstance(step.detail, UserDetail) and (apart := step.detail.usage):
            self.user_tokens += apart.input_tokens + apart.output_tokens
            if apart.cost is not None:
                self.user_cost = (self.user_cost or 0) + apart.cost
        if (usage := step.usage) is None:
            return
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens
        self.new_tokens += 0 if step.reused else usage.input_tokens + usage.output_tokens
        self.estimated |= usage.estimated
        if usage.cost is not None:
            self.cost = (self.cost or 0) + usage.cost

    def check_limits(self, limits: Limits, prompt_tokens: int) -> None:
        """Refuse a model call that would pass a limit. `prompt_tokens` includes calls still under way."""
        if limits.model_calls is not None and self.model_calls >= limits.model_calls:
            calls = "1 model call" if limits.model_calls == 1 else f"{limits.model_calls:,} model calls"
            raise LimitReached(f"Stopped at the limit of {calls}.", "model_calls")
        spent = self.input_tokens + self.output_tokens
        if limits.tokens is not None and spent + prompt_tokens > limits.tokens:
            raise LimitReached(
                f"Stopped at the limit of {limits.tokens:,} tokens: {spent:,} were spent, "
                f"and going on would take at least {prompt_tokens:,} more.",
                "tokens",
                prompt_tokens,
            )
        self.check_cost(limits)

    def check_cost(self, limits: Limits) -> None:
        """Refuse a call once the cost limit is reached. It is the one limit that a simulated user shares."""
        if limits.cost is not None and (spent := (self.cost or 0) + (self.user_cost or 0)) >= limits.cost:
            raise LimitReached(
                f"Stopped at the cost limit of ${limits.cost:g}: ${spent:.4g} was spent.", "cost"
            )


class RateLimit:
    """Spaces model calls evenly, at so many a minute."""

    def __init__(self, per_minute: float) -> None:
        self._gap = 60 / per_minute
        self._free = 0.0

    async def wait(self) -> None:
        now = time.monotonic()
        wait, self._free = self._free - now, max(self._free, now) + self._gap
        await asyncio.sleep(max(wait, 0))
