"""Has a local model read the fixed start of its prompt while the person is still choosing."""

from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from playground.errors import ModelFault, UsageError
from playground.jobs.threads import in_thread
from playground.models.local.model import LocalModel
from playground.models.local.weights import engine_missing
from playground.runtime.model import NoModel, Report, Request, Watch
from playground.runtime.spec import RunSpec
from playground.service.playground import Playground
from playground.service.registry import BUILT_IN_STRATEGIES, STRATEGIES, TOOLS
from playground.service.run_setup import used_by
from playground.service.specs import read_spec, resolve
from storage.records import ModelInfo

_PROMPT_SETTINGS = ("model", "strategy", "options", "tools", "mocks", "tweaks")
"""The settings that decide how the first prompt starts."""


class WarmUp:
    def __init__(self, playground: Playground) -> None:
        self._playground = playground
        self._settings: dict[str, Any] = {}

    def chosen(self, settings: dict[str, Any]) -> None:
        """Starts reading in the background if these settings are new. It never downloads."""
        settings = {name: settings[name] for name in _PROMPT_SETTINGS if name in settings}
        if settings != self._settings:
            self._settings = settings
            self._playground.submit(self._read(settings))

    async def _read(self, settings: dict[str, Any]) -> None:
        with suppress(UsageError):
            spec = read_spec(settings | {"task": "?"})
            if not spec.model.startswith("local:") or engine_missing():
                return
            model = self._playground.model(spec, spec.model)
            if isinstance(model, LocalModel) and model.weights.ready:
                request = await in_thread(lambda: first_request(spec))
                if request and settings == self._settings:
                    await model.read_ahead(request)


class _Listener(NoModel):
    """Stands in for a local model, keeps the first request, and ends the run."""

    request: Request | None = None

    async def prepare(self, report: Report) -> ModelInfo:
        return ModelInfo(small=True)

    async def reply(self, request: Request, watch: Watch) -> NoReturn:
        self.request = self.request or request
        raise ModelFault("Only the first request is wanted.")


def first_request(spec: RunSpec) -> Request | None:
    """Returns what a run would ask first, by starting it on a database that is then thrown away.

    It is None for a strategy of the user's own, whose code may act before it asks, and where starting could
    load other models.
    """
    listener = _Listener()
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        closing(Playground(Path(folder))) as scratch,
    ):
        spec = resolve(spec, scratch.store)
        uses = used_by(spec)
        embeds = any(TOOLS[name].embeds for name in (*spec.tools, *uses.tools) if name in TOOLS)
        strategies = (spec.strategy, *uses.strategies)
        ours = all(STRATEGIES[name] is BUILT_IN_STRATEGIES.get(name) for name in strategies)
        if embeds or uses.models or uses.memories or uses.rewards or not ours:
            return None
        scratch.wait(scratch.start(spec, model=listener))
    return listener.request
