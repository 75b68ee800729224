"""Reruns a run several times from one step, with an edit and without, to show whether the edit helps."""

from dataclasses import dataclass, replace

from playground.analysis.statistics import Interval, Tally, difference_interval
from playground.diagnosis import blame
from playground.errors import UsageError
from playground.jobs.lifecycle import BackgroundJob, JobFailed
from playground.service import forks
from playground.service.edits import RESAMPLING_TEMPERATURE, Edit, fork_of
from playground.service.playground import Playground
from playground.service.specs import read_spec
from storage.records import Run

TIMES, MAX_TIMES = 10, 100


@dataclass(frozen=True)
class Outcomes:
    """How the reruns of one kind came out."""

    right: int
    runs: int
    """Those with a verdict."""
    unclear: int
    interval: Interval | None
    trials: tuple[str, ...]

    @classmethod
    def of(cls, runs: list[Run]) -> "Outcomes":
        judged = list(filter(blame.counts, runs))
        tally = Tally(sum(bool(run.correct) for run in judged), len(judged))
        unclear, ids = sum(run.unclear for run in runs), tuple(run.id for run in runs)
        return cls(tally.hits, tally.runs, unclear, tally.interval if judged else None, ids)

    def __str__(self) -> str:
        if not self.interval:
            return f"{self.unclear} unclear" if self.unclear else "none was judged"
        unclear = f", and {self.unclear} unclear" if self.unclear else ""
        low, high = self.interval
        return f"{self.right} of {self.runs} right ({low:.0%} to {high:.0%}){unclear}"


@dataclass(frozen=True)
class RerunResult:
    step: int
    edited: Outcomes | None
    """None if there is no edit."""
    unedited: Outcomes
    message: str
    error: str | None
    effect: str = ""
    """The sentence of `message` that says whether the edit helps."""


class Reruns(BackgroundJob):
    """Makes the reruns in the background. The job's id is that of the run. Making one raises `UsageError`."""

    kind = "set of reruns"

    def __init__(
        self,
        playground: Playground,
        run_id: str,
        step: int,
        edit: Edit | None = None,
        times: int = TIMES,
        key: str | None = None,
        confirmed: bool = False,
    ) -> None:
        """`confirmed` is as for `Playground.fork`."""
        self._trace = trace = forks.load_ended(playground.store, run_id, "Rerun")
        super().__init__(trace.run.id)
        if not 2 <= times <= MAX_TIMES:
            raise UsageError(f"A step can be rerun 2 to {MAX_TIMES} times, not {times}.")
        if not read_spec(trace.run.spec).checked:
            raise UsageError(f"Reruns need a verdict. Give run {self.id} its right answer first.")
        self._playground, self._step, self.times, self._key = playground, step, times, key
        fork = fork_of(trace, step, edit or Edit())
        edited, self.about = fork.edits, fork.about
        self._edits = [edit or Edit()] * edited + [Edit()]
        self._made: list[list[Run]] = [[] for _ in self._edits]
        playground.check_rerun(trace, confirmed)
        self.activity = "Starting."

    def work(self) -> None:
        run = self._trace.run
        local = any((edit.model or run.spec["model"]).startswith("local:") for edit in self._edits)
        at_once = 1 if local or run.own_agent else blame.MAX_AT_ONCE
        for done in range(0, self.times, at_once):
            for edit, made in zip(self._edits, self._made, strict=True):
                self.activity = (
                    f"Rerunning from step {self._step}, with {sum(map(len, self._made))} done so far."
                )
                started = [self._start(edit) for _ in range(min(at_once, self.times - done))]
                made += (ended := blame.wait_for_runs(self._playground, started, self.should_stop))
                if self.should_stop():
                    return
                if fault := next((one for one in ended if not (one.unclear or blame.counts(one))), None):
                    raise JobFailed(f"A rerun could not be judged. {fault.error or fault.score_note}")

    def progress(self) -> str:
        return (self.activity and blame.rerun_activity(self._playground.store, self.id)) or super().progress()

    def result(self) -> RerunResult:
        """Returns the outcomes so far."""
        *others, unedited = map(Outcomes.of, self._made)
        edited, message = next(iter(others), None), f"From step {self._step}, unedited: {unedited}."
        effect = ""
        if edited:
            message = f"From step {self._step}, with the edit: {edited}. Without it: {unedited}."
        if edited and edited.runs and unedited.runs:
            low, high = difference_interval(
                Tally(unedited.right, unedited.runs), Tally(edited.right, edited.runs)
            )
            effect = "The edit helps." if low > 0 else "The edit harms." if high < 0 else ""
            effect = effect or "So few reruns cannot tell the two apart."
        return RerunResult(self._step, edited, unedited, f"{message} {effect}".strip(), self.error, effect)

    def _start(self, edit: Edit) -> str:
        """An own agent keeps its own temperature. Our strategies would repeat themselves at 0."""
        temperature = None if self._trace.run.own_agent else RESAMPLING_TEMPERATURE
        fork = replace(fork_of(self._trace, self._step, edit), temperature=temperature, trial=True)
        new_server = bool(edit.model or edit.base_url)
        key = self._key if new_server or not any(e.model or e.base_url for e in self._edits) else None
        continuation = forks.forked(self._trace, fork, "trial")
        return self._playground.carry_on(continuation, key, new_server=new_server, confirmed=True)
