"""Starts, stops, replays, forks and resumes runs on one database."""

from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from playground.config import data_folder
from playground.errors import OutdatedRun, ToolError, UsageError
from playground.models.catalog import make_model, split_name
from playground.models.local.engine import Engine
from playground.models.remote.endpoints import PRESETS, normalise_address
from playground.recorder.provider import OwnModel
from playground.runtime.limits import RateLimit
from playground.runtime.model import Model
from playground.runtime.pauses import Approvals
from playground.runtime.runner import Runner
from playground.runtime.spec import RunSpec
from playground.service import forks, run_setup
from playground.service.agents import Agents, UnconfirmedRerun, changing_calls, with_session
from playground.service.check_functions import FUNCTIONS
from playground.service.checks import tool_effects, with_checks
from playground.service.divergence import find_divergence
from playground.service.edits import Edit, fork_of
from playground.service.forks import Continuation
from playground.service.registry import declared_change
from playground.service.resend import Resend
from playground.service.run_setup import RunSetup
from playground.service.specs import complete_spec, read_spec, resolve, with_credentials
from playground.tools.schema_tools import recorded_tool
from playground.tools.web.network import Network
from storage import Store, secrets
from storage.labels import LabelSet
from storage.records import OWN_MODEL, Decision, Fork, Question, Run, RunTool, Trace


@dataclass(frozen=True)
class Trial:
    """Marks a run as part of an experiment. Such a run never waits for a person."""

    link: Callable[[str], None]
    """Called with the run's id in the transaction that stores it."""
    rate_limit: RateLimit | None = None


class Playground:
    """The store, the runner and the local engine of one process, and the ways to start a run on them."""

    def __init__(
        self,
        folder: Path | None = None,
        *,
        attended: bool = False,
        allow_irreversible: bool = False,
        allow_private: bool = False,
    ) -> None:
        """`attended` says that a person is there to answer a run that waits."""
        self.store = Store((folder or data_folder()) / "runs.db")
        self.engine = Engine()
        self.agents = Agents(self.store.db.path.parent)
        """The user's own agents that this process may start."""
        self._attended = attended
        self._approvals: Approvals = "allow" if allow_irreversible else "ask" if attended else "refuse"
        self.network = Network.from_environment(allow_private)
        self._runner = Runner()
        self._keys: dict[str, str] = {}
        """API keys, by the address that each was given for. They are held in memory only."""

    def start(
        self, spec: RunSpec, key: str | None = None, model: Model | None = None, trial: Trial | None = None
    ) -> str:
        """Begin a run in the background and return its id. `model` stands in for the one the spec names."""
        spec = resolve(FUNCTIONS.applied(self.agents.with_program(spec)), self.store)
        if spec.step_mode and not self._attended:
            raise UsageError("Step mode needs someone to press Next: use the page, or a terminal.")
        if key:
            self.key_for(spec.model, spec.base_url, key)
        return self.launch(run_setup.live_run(self.store, self.network, spec, self.model, model), trial)

    def check(self, spec: RunSpec) -> None:
        """Raise the `UsageError` that starting this spec would, and start nothing."""
        spec = complete_spec(self.agents.with_program(spec))
        with_session(run_setup.live_run(self.store, self.network, spec, self.model), self.store, self.agents)

    def replay(self, run_id: str, confirmed: bool = False) -> str:
        """Run a stored run's strategy again on its recorded replies and results, as a new run."""
        source = forks.load_ended(self.store, run_id, "Replay")
        self.check_rerun(source, confirmed, replay=True)
        return self.launch(run_setup.replay_run(self.store, source))

    def follow_up(
        self,
        run_id: str,
        task: str,
        expected: str | None = None,
        key: str | None = None,
        model: Model | None = None,
        confirmed: bool = False,
    ) -> str:
        """Ask a finished run one more question, as a new run that reuses its steps."""
        continuation = forks.followed_up(self.store.trace(run_id), task, expected)
        return self.carry_on(continuation, key, model, confirmed=confirmed)

    def edit_turn(
        self, run_id: str, index: int, text: str, model: Model | None = None, confirmed: bool = False
    ) -> str:
        """Start a fork in which the user says `text` in the turn with this index, which is then its last."""
        source = forks.load_ended(self.store, run_id, "Fork")
        continuation = forks.with_raised_limits(forks.with_edited_turn(source, index, text))
        return self.carry_on(continuation, model=model, confirmed=confirmed)

    def fork(
        self,
        run_id: str,
        step: int,
        edit: Edit | None = None,
        key: str | None = None,
        model: Model | None = None,
        confirmed: bool = False,
    ) -> str:
        """Start a run that reuses what came before a step and makes the rest anew. Returns its id.

        Of an imported run, only that one call is sent again. `confirmed` is as for `check_rerun`.
        """
        edit = edit or Edit()
        if (run := self.store.runs.get(run_id)).imported:
            again = Resend(self.store.trace(run.id), step, edit)
            model = model or self.model(again.spec, again.spec.model, key)
            own = {"origin": "resend", "parent_id": run.id, "forks": (again.fork,)}
            return self.launch(run_setup.side_run(self.store, again.spec, model, again.solve, **own))
        source = forks.load_ended(self.store, run_id, "Fork")
        continuation = forks.with_raised_limits(forks.forked(source, fork_of(source, step, edit)))
        return self.carry_on(continuation, key, model, bool(edit.model or edit.base_url), confirmed)

    def resume(
        self,
        run_id: str,
        limits: dict[str, float] | None = None,
        key: str | None = None,
        model: Model | None = None,
        confirmed: bool = False,
        base_url: str | None = None,
    ) -> str:
        """Start a run that reuses every finished step of one that did not finish. Returns its id.

        `base_url` sends the calls of an own agent to another server.
        """
        source = forks.load_ended(self.store, run_id, "Resume")
        continuation = forks.resumed(self.store, source, limits or {})
        if base_url and source.run.spec["model"] == OWN_MODEL:
            continuation = replace(continuation, spec=continuation.spec | {"base_url": base_url})
        return self.carry_on(continuation, key, model, confirmed=confirmed)

    def carry_on(
        self,
        continuation: Continuation,
        key: str | None = None,
        model: Model | None = None,
        new_server: bool = False,
        confirmed: bool = False,
    ) -> str:
        """Start a fork, a resumption or a follow-up, and return its id.

        `key` is for the parent's server, which a cut ahead of a change of model does not use. With
        `new_server`, it is for the one that the fork picks.
        """
        if not new_server:
            self.key_for(continuation.parent.spec["model"], continuation.parent.spec["base_url"], key)
        forks.check_tools(continuation)
        self.check_rerun(continuation.record.trace, confirmed)
        if continuation.origin != "trial":  # Blame checks once for all its reruns.
            source = continuation.record.trace
            self.check_reusable(
                source, None if continuation.forks == source.run.forks else continuation.forks[-1]
            )
        stepping = continuation.spec.get("step_mode", False) and continuation.origin in (
            "resume",
            "follow-up",
        )
        watched = stepping and self._attended
        spec = complete_spec(read_spec(with_credentials(continuation.spec) | {"step_mode": watched}))
        if new_server:
            self.key_for(spec.model, spec.base_url, key)
        return self.launch(
            run_setup.live_run(self.store, self.network, spec, self.model, model, continuation)
        )

    def check_rerun(self, trace: Trace, confirmed: bool = False, replay: bool = False) -> None:
        """Raise `UsageError` if an own agent's run cannot be run again here. Any other run passes.

        That is `UnconfirmedRerun` if its tools may change things, unless the person has `confirmed` that.
        """
        if (run := trace.run).own_agent:
            self.agents.find(run.spec["strategy"], str(run.spec["options"].get("command", "")))
            if not (confirmed or self._approvals == "allow") and (
                calls := changing_calls(trace, replay, tool_effects(self.store, run))
            ):
                raise UnconfirmedRerun(run.id, calls)

    def check_reusable(self, trace: Trace, fork: Fork | None = None) -> None:
        """Raise `OutdatedRun` if a run's steps, or those up to a fork's cut, can no longer be reused."""
        if trace.run.own_agent:  # Only running its program would tell.
            return
        if difference := self._runner.submit(find_divergence(self.store, trace, fork)).result():
            raise OutdatedRun(trace.run.id, difference)

    def decide(self, run_id: str, question: Question, decision: Decision) -> None:
        """Answer a waiting run. Arguments that the tool could not take are refused here, not in the run."""
        run = self.store.runs.get(run_id)
        actions = ["approve", "refuse", *["skip"] * question.doubt] if question.tool else ["next", "continue"]
        if decision.action not in actions:
            raise UsageError(f"Step {question.step} is not waiting for {decision.action!r}.")
        if decision.action == "approve" and decision.arguments:
            try:
                for tool in run.tools:
                    if tool.schema.name == question.tool:
                        recorded_tool(tool).validate(decision.arguments)
            except ToolError as error:
                raise UsageError(str(error)) from None
        self.store.runs.decide(run.id, question, decision)

    def wait(self, run_id: str, seconds: float | None = None) -> Run:
        """Wait until the run ends, or for at most so many seconds, and return it as it then is."""
        self._runner.wait(run_id, seconds)
        return self.store.runs.get(run_id)

    def has_ended(self, run_id: str, seconds: float) -> bool:
        """Wait at most so many seconds for a run of this process, and return whether it has ended."""
        return self._runner.wait(run_id, seconds)

    def submit(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        """Starts background work that may call models, beside the runs."""
        return self._runner.submit(work)

    def stop(self, run_id: str) -> None:
        self.store.runs.request_stop(run_id)

    def close(self) -> None:
        """Stop this process's runs, and its local engine."""
        self._runner.close(self.engine.unload)

    def key_for(self, model: str, base_url: str | None, given: str | None) -> str | None:
        """Return the key for this model's address, and remember one that is `given` now."""
        prefix, _ = split_name(model)
        if prefix not in PRESETS:
            return None
        where = normalise_address(prefix, base_url)
        if given and given.strip():
            secrets.register(given)
            self._keys[where] = given.strip()
        return self._keys.get(where)

    def model(self, spec: RunSpec, name: str, key: str | None = None) -> Model:
        """Make a model for a run. The run's base URL also holds for other models of the same provider."""
        if name == OWN_MODEL:
            return OwnModel()
        base_url = spec.base_url if split_name(name)[0] == split_name(spec.model)[0] else None
        return make_model(name, base_url, self.key_for(name, base_url, key), self.engine)

    def launch(self, setup: RunSetup, trial: Trial | None = None) -> str:
        """Store a run that has been set up, hand it to the runner, and return its id."""
        secrets.register_environment()  # A tools file may have loaded more, as from a .env file.
        setup = with_checks(with_session(setup, self.store, self.agents), self.store, self.model)
        run, spec = setup.run, setup.spec
        tools = tuple(
            RunTool(tool.schema, tool.untrusted, declared_change(tool))
            for tool in setup.job.resources.tools.values()
        )
        with self.store.db.transaction():
            if run.origin == "resume" and run.parent_id:  # Another process may have got there first.
                forks.check_not_resumed(self.store, run.parent_id)
            if run.parent_id and self.store.runs.has(run.parent_id):
                run = replace(
                    run, **vars(LabelSet.of(self.store.runs.read(run.parent_id)).inherited(run.origin))
                )
            self.store.runs.add(replace(run, tools=tools, origin="trial" if trial else run.origin))
            if trial:
                trial.link(run.id)
        unasked = setup.fork_settings.rehearsal or (trial and self._approvals == "ask")
        approvals: Approvals = "refuse" if unasked else self._approvals
        rate_limit = trial.rate_limit if trial else None
        journal = setup.journal(
            self.store,
            run.id,
            spec.all_limits,
            setup.record,
            approvals,
            spec.step_mode,
            self._attended,
            setup.fork_settings,
            rate_limit,
        )
        self._runner.start(journal, setup.job)
        return run.id
