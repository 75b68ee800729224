"""Applies a task's checks to a run. Live, recorded and imported runs all get their verdict here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from playground.analysis.threads import whole_thread
from playground.analysis.turns import turns_of
from playground.errors import UsageError
from playground.models.local.model import LocalModel
from playground.runtime.model import Model, Report
from playground.runtime.runner import Scored
from playground.runtime.spec import RunSpec
from playground.runtime.tool_effects import Effect
from playground.scoring import verdicts
from playground.scoring.calls import Call, ToolEffects, calls_of, check_calls, check_forbidden, last_step
from playground.scoring.rubric import Exchange, blamed_step, check_rubric, rubric_title
from playground.service.check_functions import FUNCTIONS
from playground.service.run_json import trace_document
from playground.service.run_setup import RunSetup
from playground.service.specs import read_spec
from storage import Store
from storage.records import OWN_MODEL, Run, Trace
from storage.records.checks import CheckResult

VERDICT_COLUMNS = ("verdict", "score", "score_note", "score_source", "checks")


def tool_effects(store: Store, run: Run) -> ToolEffects:
    corrections: dict[str, Effect] = {
        name: store.tool_effects.get(name) for name in store.tool_effects.names()
    }
    return ToolEffects(run, corrections)


def graded_by_file(run: Run) -> bool:
    """Whether its verdict or score came with its file, or was sent. That stands, whatever the checks find."""
    in_file = run.imported and not run.score_source and (run.verdict is not None or bool(run.score_note))
    return in_file or run.score_source == "program"


def checked_thread(store: Store, run: Run) -> list[Trace]:
    """Returns the runs of its thread if its stored checks are on that, and otherwise none."""
    return whole_thread(store, run) if any(result.of_thread for result in run.checks) else []


def is_wider(thread: Sequence[Trace], trace: Trace) -> bool:
    """Whether a thread holds other runs than this one."""
    return any(one.run.id != trace.run.id for one in thread)


@dataclass(frozen=True)
class Checker:
    """The checks in a run's spec, ready to be applied to it."""

    store: Store
    trace: Trace
    spec: RunSpec
    thread: Sequence[Trace] = ()
    """All the runs of its conversation, if the checks are on that."""
    judged: dict[str, CheckResult] = field(default_factory=dict)
    """The judge's results on that conversation, by rubric. Its runs share them, so it is judged once."""

    def by_rules(self, answer: Scored, others: Sequence[CheckResult] | None = None) -> Scored:
        """Returns the verdict, and calls no model and none of the user's code.

        `others` are the results of the rubric and the functions. By default, the stored ones are kept.
        """
        trace, spec = self.trace, self.spec
        if others is None:
            others = [result for result in trace.run.checks if result.kind in ("rubric", "function")]
        calls = calls_of(trace, self.thread)
        results = [
            *check_calls(spec, self._of_agent(), calls, tool_effects(self.store, trace.run)),
            *check_forbidden(spec.forbidden, trace.steps, calls),
            *others,
        ]
        if not self._ends_thread:  # A later run could still have made the call.
            results = [replace(one, step=None) if one.problem == "missing-call" else one for one in results]
        finished = (trace if self._ends_thread else self.thread[-1]).run.status == "finished"
        scored = verdicts.verdict(spec, results, finished, answer)
        if not is_wider(self.thread, trace):
            return scored
        checks = scored.checks or (verdicts.answer_result(spec, answer),)
        return replace(scored, checks=tuple(replace(result, of_thread=True) for result in checks))

    async def in_full(self, answer: Scored, judge: Model | None, judge_ready: bool = False) -> Scored:
        """Returns the verdict from every check. The judge's tokens and cost join those of `answer`."""
        run, spec, others = self.trace.run, self.spec, []
        last = last_step(self._of_agent()) if self._ends_thread else None
        ended = run.status == "finished" or run.end_reason in ("limit", "agent") or run.imported
        skipped = "It was not checked, because the run was cut short."
        document = self._document() if spec.check_functions and ended else None
        for name in spec.check_functions:
            numbers = {step.number for step in self.trace.steps}
            result = (
                await FUNCTIONS.check(name, document, numbers)
                if document
                else CheckResult("function", name, None, skipped)
            )
            others.append(replace(result, step=result.step or last) if result.passed is False else result)
        if spec.judge_rubric and judge and ended:
            result, bill = await self.by_judge(judge, judge_ready)
            others.append(result)
            costs = [one.judge_cost for one in (answer, bill) if one.judge_tokens]
            cost = None if None in costs or not costs else sum(filter(None, costs))
            answer = replace(answer, judge_tokens=answer.judge_tokens + bill.judge_tokens, judge_cost=cost)
        elif spec.judge_rubric:
            why = "Its rubric needs a judge. Name one with --judge." if ended else skipped
            kept = (result for result in run.checks if result.kind == "rubric")
            others.append(next(kept, CheckResult("rubric", rubric_title(spec.judge_rubric), None, why)))
        return self.by_rules(answer, others)

    async def by_judge(self, judge: Model, ready: bool) -> tuple[CheckResult, Scored]:
        """Returns the result of the rubric, and the judge's tokens and cost."""
        rubric, exchanges, bill = self.spec.judge_rubric or "", self._exchanges(), Scored()
        if rubric not in self.judged:
            self.judged[rubric], bill = await check_rubric(judge, ready, rubric, exchanges)
        result = self.judged[rubric]
        prefix, step = blamed_step(result.reason, exchanges)
        blamed = result.passed is False and prefix == self._prefixes().get(self.trace.run.id)
        return replace(result, step=step if blamed else None), bill

    @property
    def _ends_thread(self) -> bool:
        return not self.thread or self.thread[-1].run.id == self.trace.run.id

    def _prefixes(self) -> dict[str, str]:
        traces = self.thread or [self.trace]
        return {trace.run.id: f"{place}:" * (len(traces) > 1) for place, trace in enumerate(traces, 1)}

    def _of_agent(self) -> Trace:
        """The run without the steps of a simulated user."""
        return replace(self.trace, steps=tuple(step for turn in turns_of(self.trace) for step in turn.steps))

    def _exchanges(self) -> list[Exchange]:
        found, prefixes = [], self._prefixes()
        for trace in self.thread or [self.trace]:
            calls = calls_of(trace)
            for turn in turns_of(trace):
                numbers = {step.number for step in turn.steps}
                own: list[Call] = [call for call in calls if call.step in numbers]
                said = [
                    (step.number, step.output.content)
                    for step in turn.steps
                    if step.kind == "model" and step.output and step.output.calls and step.output.content
                ]
                last = last_step(replace(trace, steps=turn.steps))
                found.append(Exchange(turn.user, own, said, turn.reply, last, prefixes[trace.run.id]))
        return found

    def _document(self) -> dict[str, Any]:
        """What a check function gets: the run as `show --json` prints it, with its calls."""
        calls = [
            {"step": call.step, "name": call.name, "arguments": call.arguments or {}, "result": call.result}
            | {"ok": call.status in ("done", "no result")}
            for call in calls_of(self.trace, self.thread)
        ]
        return trace_document(self.trace) | {"calls": calls}


def columns_of(run: Run, scored: Scored) -> dict[str, Any]:
    """Returns the columns in which to store a verdict. A file's own verdict is left as it is."""
    return {name: getattr(scored, name) for name in (("checks",) if graded_by_file(run) else VERDICT_COLUMNS)}


def checked_import(store: Store, trace: Trace) -> Trace:
    """Applies the expected calls that came with an imported run."""
    if trace.run.spec.get("expected_calls") is None:
        return trace
    spec, answer = read_spec(trace.run.spec), trace.run.answer
    scored = verdicts.compare(spec, answer) if spec.scored and answer is not None else Scored()
    found = columns_of(trace.run, Checker(store, trace, spec).by_rules(scored))
    return replace(trace, run=replace(trace.run, **found))


def judge_name(spec: RunSpec) -> str:
    """Returns the model that judges a rubric. Raises `UsageError` if there is none."""
    if (name := (spec.scoring and spec.scoring.model) or spec.model) == OWN_MODEL:
        raise UsageError(
            "The agent's own model cannot judge the column 'judge rubric'. "
            "Name one with --judge openai:NAME, or under Judge on the Experiments tab."
        )
    return name


def with_checks(setup: RunSetup, store: Store, make_model: Callable[[RunSpec, str], Model]) -> RunSetup:
    """Has a run reset the user's state before it starts, and be checked once it has ended."""
    run, spec, job = setup.run, setup.spec, setup.job
    if run.origin == "replay" or not run.repeatable:
        return setup
    judge = None
    if spec.judge_rubric:
        own = judge_name(spec) == spec.model and not setup.fork_settings.model
        judge = job.model if own else make_model(spec, judge_name(spec))

    async def prepare(report: Report) -> None:
        await job.prepare(report)
        if isinstance(judge, LocalModel):  # Checking has nowhere to show a download.
            await judge.weights.fetch(report)
        # Our own reruns reuse their earlier calls, whose effects a reset would undo.
        if run.own_agent or not setup.record:
            await FUNCTIONS.reset_state()

    async def check(outcome: Mapping[str, Any], answer: Scored) -> Scored:
        trace = store.trace(run.id)
        checker = Checker(store, replace(trace, run=replace(trace.run, **outcome)), spec)
        return await checker.in_full(answer, judge, judge is job.model)

    return replace(setup, job=replace(job, prepare=prepare, check=check if spec.checks_actions else None))
