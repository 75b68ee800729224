"""Applies a task set's checks to saved runs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from playground.analysis.threads import whole_thread
from playground.analysis.turns import turns_of
from playground.errors import UsageError
from playground.formatting import plural
from playground.jobs.lifecycle import cancel_on_stop
from playground.jobs.threads import in_thread
from playground.runtime.model import Model
from playground.runtime.runner import Scored
from playground.runtime.spec import NO_CHECKS, RunSpec
from playground.scoring import verdicts
from playground.scoring.judge import ask_judge
from playground.service.check_functions import FUNCTIONS
from playground.service.checks import Checker, checked_thread, columns_of, graded_by_file, is_wider
from playground.service.playground import Playground
from playground.service.specs import read_spec
from playground.service.verdicts import Review, ended_runs, save_verdict, with_bill
from storage import Store, secrets
from storage.experiments import Task, TaskSet
from storage.records import Run, Trace
from storage.records.checks import CheckResult


@dataclass(frozen=True)
class Checked:
    run: Run
    """As it is stored now. A person's mark or its file's verdict may differ from `scored`."""
    task: Task | None
    scored: Scored | None
    """None if the set has no task for the run, or there is nothing to check."""

    @property
    def outcome(self) -> str:
        if self.scored is None:
            return "unscored"
        return "unclear" if self.scored.verdict is None else "right" if self.scored.verdict else "wrong"


class TaskFinder:
    """Finds a run's task in a set: by the id that the run has, or else by what the user said."""

    def __init__(self, store: Store, tasks: TaskSet) -> None:
        self._store, self._tasks = store, tasks.tasks
        self._by_id = {task.id: task for task in tasks.tasks if not task.numbered}
        self._by_opening: dict[str, list[Task]] = defaultdict(list)
        for task in tasks.tasks:
            self._by_opening[_said(task)[0]].append(task)
        self._thread: tuple[str, list[Trace]] = ("", [])

    def thread_of(self, trace: Trace) -> list[Trace]:
        """Returns the runs of its conversation. The last one read is kept, for its other runs."""
        if not (trace.run.imported and trace.run.thread):
            return [trace]
        if self._thread[0] != trace.run.thread:
            self._thread = trace.run.thread, whole_thread(self._store, trace.run)
        return self._thread[1]

    def find(self, trace: Trace) -> tuple[Task | None, list[Trace]]:
        """Returns the task and, if that is a whole thread's, the runs of the thread."""
        run = trace.run
        if task := self._by_id.get(run.labels.get("task_id") or self._store.experiments.task_id_of(run.id)):
            return task, self._thread_for(task, trace)
        if is_wider(thread := self.thread_of(trace), trace):
            task = self._by_words(thread)
            if task and self._thread_for(task, trace):
                return task, thread
        if task := self._by_words([trace]):
            return task, self._thread_for(task, trace)
        return None, []

    def _thread_for(self, task: Task, trace: Trace) -> list[Trace]:
        talks = len(_said(task)) > 1 or task.settings.get("simulated_user")
        return self.thread_of(trace) if talks else []

    def _by_words(self, traces: list[Trace]) -> Task | None:
        said = [_plain(turn.user) for trace in traces for turn in turns_of(trace) if turn.user]
        user = traces[0].run.spec.get("simulated_user")
        if user and (played := [task for task in self._tasks if task.settings.get("simulated_user") == user]):
            return played[0] if len(played) == 1 else None
        alike = self._by_opening.get(said[0] if said else "") or self._by_opening.get(
            _plain(traces[0].run.task), []
        )
        if len(alike) > 1:
            alike = [task for task in alike if _said(task) == said[: len(_said(task))]]
            alike = [task for task in alike if len(_said(task)) == max(len(_said(one)) for one in alike)]
        if len(alike) != 1:
            return None
        # Many conversations open alike, so all of a task's turns must be the run's.
        turns = _said(alike[0])
        return alike[0] if len(turns) == 1 or all(map(str.__eq__, turns, said)) else None


def _said(task: Task) -> list[str]:
    return [_plain(text) for text in (*task.settings.get("earlier", ()), task.text)]


def _plain(text: str) -> str:
    return " ".join(text.split())


class CheckJob(Review):
    """Gives runs the checks of their tasks, or with no set applies their own, and stores the results.

    Making one raises `UsageError` for a check that cannot work, or if no run has a task.
    """

    kind, verb = "checking", "Checking"

    def __init__(
        self, playground: Playground, run_ids: Iterable[str], tasks: TaskSet | None, judge: Model | None
    ) -> None:
        store = playground.store
        super().__init__(store, [run.id for run in ended_runs(store, run_ids)], "")
        self._playground, self._judge = playground, judge
        self._finder = TaskFinder(store, tasks) if tasks else None
        self._only_task = tasks.tasks[0] if tasks and len(tasks.tasks) == 1 else None
        self.results: list[Checked] = []
        self._judged: dict[str, dict[str, CheckResult]] = defaultdict(dict)
        for task in tasks.tasks if tasks else ():
            try:
                FUNCTIONS.applied(read_spec(task.settings))
            except UsageError as error:
                raise UsageError(f"Task {task.id}: {error}") from None
        # A lone task that is none of the runs' own was picked for them all.
        if (
            self._only_task
            and self._finder
            and any(self._finder.find(store.trace(id))[0] for id in self._run_ids)
        ):
            self._only_task = None

    def work(self) -> None:
        self._playground.submit(cancel_on_stop(self._check_all(), self.should_stop)).result()

    def summary(self) -> str:
        outcomes = [result.outcome for result in self.results]
        counts = [
            f"{count:,} {word}" for word in ("right", "wrong", "unclear") if (count := outcomes.count(word))
        ]
        checked = plural(len(outcomes) - outcomes.count("unscored"), "run")
        said = f"Checked {checked}{': ' * bool(counts)}{', '.join(counts)}."
        if skipped := outcomes.count("unscored"):
            said += f" {plural(skipped, 'run')} had no task with checks."
        if kept := sum(
            one.scored is not None and one.run.correct != one.scored.verdict for one in self.results
        ):
            said += f" {plural(kept, 'run')} kept another verdict, from a person or an imported file."
        return said

    async def _check_all(self) -> None:
        try:
            if self._judge:
                await self._judge.prepare(self.show_activity)
                self.activity = None
            for run_id in self._run_ids:
                self.results.append(await self._check(await in_thread(partial(self._store.trace, run_id))))
                self.done += 1
        finally:
            if self._judge:
                await self._judge.close()

    async def _check(self, trace: Trace) -> Checked:
        run, task, thread, given = trace.run, None, list[Trace](), dict[str, Any]()
        if self._finder:
            task, thread = (
                (self._only_task, self._finder.thread_of(trace))
                if self._only_task
                else self._finder.find(trace)
            )
            if not task:
                return Checked(run, None, None)
            given = {name: task.settings.get(name, blank) for name, blank in NO_CHECKS.items()}
            given["forbidden"] = task.forbidden
        else:
            thread = checked_thread(self._store, run)
        spec = FUNCTIONS.applied(read_spec(run.spec | given))
        if not spec.checked:
            return Checked(run, task, None)
        stored = run.spec | spec.model_dump(mode="json", include=set(NO_CHECKS))
        # With no judge at hand, its verdict on the same rubric is kept.
        same_rubric = run.spec.get("judge_rubric") == spec.judge_rubric
        trace = replace(trace, run=replace(run, spec=stored, checks=run.checks if same_rubric else ()))
        answer = await self._answer(spec, thread[-1].run if thread else run)
        judged = self._judged[thread[-1].run.id] if thread else {}
        scored = await Checker(self._store, trace, spec, thread, judged).in_full(answer, self._judge, True)
        columns = columns_of(run, scored) | with_bill(run, scored)
        if graded_by_file(run):  # What its file expected explains its verdict, so that is not dropped.
            stored |= {
                name: run.spec.get(name) for name in ("expected", "expected_calls") if stored[name] is None
            }
            if spec.expected_calls is None:
                columns["checks"] += tuple(
                    one for one in run.checks if one.kind in ("call", "changes", "order")
                )
        self._record(run, saved := save_verdict(self._store, run, columns | {"spec": stored}))
        return Checked(saved, task, scored)

    async def _answer(self, spec: RunSpec, run: Run) -> Scored:
        if not spec.scored:
            return Scored()
        if run.answer is None:
            return Scored(False if run.status == "finished" else None, "It gave no answer.")
        if not (spec.scoring and spec.scoring.scorer == "judge"):
            return await verdicts.score(spec, secrets.reveal(run.answer, in_json=False))
        if not self._judge:
            return Scored(None, "Its answer needs a judge. Name one with --judge.")
        return await ask_judge(self._judge, True, spec, run.answer)
