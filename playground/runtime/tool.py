"""A tool is a typed function. Its schema and its validation both come from the signature."""

import asyncio
import copy
import inspect
import itertools
import json
from collections.abc import Awaitable, Callable, Iterator
from functools import cached_property, partial
from typing import Annotated, Any, Protocol, Self, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from playground.errors import InvalidArguments, ToolError
from playground.jobs.threads import in_thread
from playground.runtime.spec import RunSpec, Tweak, validation_message
from storage import Store
from storage.records import ToolSchema
from storage.secrets import hide_reversibly

T = TypeVar("T")
MAX_SECRET_CHARACTERS = 10_000
_GIVEN = object()
Given = Annotated[T, _GIVEN]
"""A parameter that the run fills in by its name, not the model. See playground/service/run_setup.py."""
Approve = Callable[[str], Awaitable[None]]


class Session(Protocol):
    """What a tool keeps open between the calls of one run, such as a browser."""

    async def close(self) -> None: ...


S = TypeVar("S", bound=Session)


class LiveCall(Protocol):
    """The call that is under way. A tool gets it in a parameter `call: Given[LiveCall]`."""

    deadline: asyncio.Timeout | None

    async def approve(self, action: str) -> None:
        """Asks a person, at most once a call. It returns only if the action may go ahead as it is."""

    def session(self, kind: type[S]) -> S:
        """Returns the run's one session of this class, which is closed however the run ends."""

    def keep_screenshot(self, url: str) -> None: ...


class Tool:
    """A function that a model may call, with its limits.

    The model reads the function's docstring, and people read its first line. A parameter named `ctx` is given
    the Context, and is not part of the schema.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        seconds: float = 30,
        characters: int = 20_000,
        irreversible: bool = False,
        changes: bool | None = None,
        untrusted: bool = False,
        network: bool = False,
        embeds: bool = False,
        asks_model: bool | None = None,
        sources: tuple[str, ...] = (),
        for_sources: "Callable[[Tool, RunSpec, Store], Tool] | None" = None,
        runs_code: bool = False,
        writes_memory: bool = False,
        narration: str = "",
        policy: str = "",
        missing: Callable[[], str] = str,
    ) -> None:
        self.function = function
        self.name = function.__name__
        self.description = inspect.getdoc(function) or self.name
        self.seconds = seconds
        self.characters = characters
        self.irreversible = irreversible
        """Whether a call waits for a person's approval."""
        self.changes = True if irreversible and changes is None else changes
        """Whether it changes things or only reads. None leaves that to be guessed from its name."""
        self.untrusted = untrusted
        """Whether a stranger may have written its output, which is then marked as data."""
        self.network = network
        self.embeds = embeds
        """Whether it needs the embedding model, which is then loaded before the run starts."""
        self.sources = sources
        """The fields of a spec that hold the user's data for it to read, such as `documents`."""
        self.for_sources = for_sources
        """Makes the tool for a run in which one of those fields is set."""
        self.runs_code = runs_code
        """Its result is the output of a program or a query that the model wrote."""
        self.writes_memory = writes_memory
        """It adds to long-term memory."""
        self.narration = narration
        """A sentence that tells of a call in Present. `{}` stands for the first argument."""
        self.policy = policy
        """Rules that are added to the system prompt of an agent with this tool. Tools may share them."""
        self.missing = missing
        """Says how to install an optional extra that it needs, or returns nothing if none is missing."""
        self.tweak = Tweak()
        self.given: dict[str, Any] = {}
        signature = inspect.signature(function).parameters
        self._supplied = [
            name
            for name, p in signature.items()
            if name == "ctx" or _GIVEN in getattr(p.annotation, "__metadata__", ())
        ]
        self._signature = {name: p for name, p in signature.items() if name not in self._supplied}
        self.parameters = list(self._signature)
        self.asks_model = "ctx" in signature if asks_model is None else asks_model
        """Whether it calls the model. One that does not can be tried without a model."""

    def copy_with(self, **changes: Any) -> Self:
        """Return a copy for one run, with these attributes changed."""
        _ = self._json_schema  # Made once, here, and not again for each copy.
        tool = copy.copy(self)
        vars(tool).update(changes)
        return tool

    def for_call(self, live: LiveCall) -> Self:
        """Returns the tool with the call under way among what it is given, if it takes that."""
        return self.copy_with(given=self.given | {"call": live}) if "call" in self._supplied else self

    def tweaked(self, spec: RunSpec) -> Self:
        """Returns the tool with the changes that a spec makes to it, if any."""
        if not (tweak := spec.tweaks.get(self.name)):
            return self
        return self.copy_with(tweak=tweak, description=(tweak.description or "").strip() or self.description)

    @property
    def summary(self) -> str:
        return self.description.splitlines()[0]

    @property
    def caption(self) -> str:
        """The summary, and what people should know before they pick it."""
        return self.summary + " Uses the network." * self.network + " Needs approval." * self.irreversible

    @property
    def schema(self) -> ToolSchema:
        return ToolSchema(self.name, self.description, self._json_schema)

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        # Aliases let a parameter have a name that pydantic keeps for itself, such as `json` or `schema`.
        fields: dict[str, Any] = {
            f"field_{name}": (
                hints.get(name, str),
                Field(... if p.default is p.empty else p.default, alias=name),
            )
            for name, p in self._signature.items()
        }
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        return create_model(self.name, __config__=config, **fields)

    @cached_property
    def _json_schema(self) -> dict[str, Any]:
        parameters = self._arguments.model_json_schema()
        for schema in (parameters, *parameters["properties"].values()):
            schema.pop("title", None)
        return parameters

    def validate(self, arguments: str) -> dict[str, Any]:
        try:
            values = self._arguments.model_validate_json(arguments.strip() or "{}")
        except ValidationError as error:
            if error.errors()[0]["type"] == "json_invalid":
                raise self._not_json(arguments) from None
            raise self._wrong(validation_message(error)) from None
        return {name: getattr(values, f"field_{name}") for name in self.parameters}

    async def run(self, ctx: object, arguments: str) -> str:
        """Validate, call within the time limit, and return text within the size limit."""
        supply = self.given | {"ctx": ctx}
        values = self.validate(arguments) | {name: supply[name] for name in self._supplied if name in supply}
        deadline = asyncio.timeout(self.seconds)
        if live := self.given.get("call"):
            live.deadline = deadline
        try:
            async with deadline:
                call = partial(self.function, **values)
                result = await (call() if inspect.iscoroutinefunction(self.function) else in_thread(call))
                if inspect.isawaitable(result):  # As from an async function under a plain decorator.
                    result = await result
                if isinstance(result, Iterator):
                    result = await in_thread(partial(list, itertools.islice(result, self.characters)))
            text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)
        except ToolError as error:
            raise ToolError(self._limited(str(error))) from None
        except Exception as error:
            if deadline.expired():
                raise ToolError(f"{self.name} took longer than {self.seconds:g} seconds.") from None
            raise ToolError(
                self._limited(f"{self.name} failed with {type(error).__name__}: {error}")
            ) from error
        return self._limited(text)

    def _not_json(self, arguments: str) -> ToolError:
        return InvalidArguments(
            f"The arguments for {self.name} are not valid JSON, or were cut off: {arguments[:200]}"
        )

    def _wrong(self, problem: str) -> ToolError:
        takes = ", ".join(self.parameters) or "no arguments"
        return InvalidArguments(f"Wrong arguments for {self.name}: {problem} It takes: {takes}.")

    def _limited(self, text: str) -> str:
        # Secrets are hidden before the cut, which could leave a part of one that is no longer recognised.
        reach = 2 * self.characters + MAX_SECRET_CHARACTERS
        text = hide_reversibly(text[:reach]) + text[reach:]
        if len(text) <= self.characters:
            return text
        return f"{text[: self.characters]}\n[cut: {len(text) - self.characters:,} more characters]"
