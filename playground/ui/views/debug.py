"""A run's findings, a model's opinion, blame and its forks, and what the dialogs for those start with."""

from typing import Any, Literal, TypedDict

from playground import formatting
from playground.diagnosis import blame, explain, findings
from playground.diagnosis.reruns import Outcomes, Reruns
from playground.errors import UsageError
from playground.models.local.weights import BUILT_IN
from playground.service import edits, forks, resend
from playground.service.registry import MEMORIES
from playground.service.resend import tools_for
from playground.service.specs import read_spec
from playground.training.evaluation import trained_models
from playground.ui.chosen_model import OWN_LABEL, download_notice
from playground.ui.figures import Figure
from playground.ui.figures.blame import blame_figure
from storage import Store
from storage.findings import Evidence, Finding, Remedy
from storage.records import OWN_MODEL, Entry, ModelDetail, Run, ToolDetail, Trace

ACTIONS = {
    "put-back": "Put it back and fork",
    "resample": "Try this step again",
    "edit": "Edit and fork",
    "resume": "Resume",
}
MAX_MESSAGES, MAX_CHARACTERS = 60, 100_000
"""The editor offers this many of the last messages, both sent and left out, and texts up to this length."""


class FindingView(TypedDict):
    """A finding, with its label and the text of the button that acts on it."""

    kind: str
    step: int
    message: str
    remedy: Remedy
    evidence: tuple[Evidence, ...]
    recovered: bool
    put_back: tuple[int, ...]
    label: str
    action: str


class OpinionView(TypedDict):
    """A model's explanation of what went wrong in a run."""

    id: str
    model: str
    activity: str | Literal[False]
    error: str | None
    """Why the latest attempt gave no opinion. The other fields are then those of the last that gave one."""
    totals: str
    pieces: list[explain.Piece]


class BlameRefusal(TypedDict):
    """Says why blame cannot be run."""

    refusal: str


class BlameView(TypedDict):
    """The progress of a blame search, and what its reruns have shown so far."""

    forecast: str
    remote: bool
    """Whether the reruns call a server, which may need a key."""
    activity: str | None
    error: str | None
    message: str | None
    step: int | None
    figure: Figure | None


class RerunLink(TypedDict):
    id: str
    outcome: str
    badge: str


class RerunSide(TypedDict):
    """The reruns with the edit, or those without."""

    label: str
    text: str
    runs: list[RerunLink]
    waiting: int


class RerunsView(TypedDict):
    """The progress of a set of reruns, and how the reruns have come out so far."""

    title: str
    live: bool
    activity: str | None
    """What the rerun under way is waiting for, such as a download."""
    share: float
    sides: list[RerunSide]
    verdict: str
    error: str | None


class FamilyRow(TypedDict):
    """One run in a tree of forks."""

    id: str
    depth: int
    outcome: str
    badge: str
    mark: bool | None
    parent: str | None
    about: str
    answer: str


class ModelChoice(TypedDict):
    """One entry in a dialog's list of models."""

    model: str
    base_url: str | None
    label: str


class EditableMessage(TypedDict):
    """A message of a prompt, to edit if it was `sent` and to put back if it was not."""

    position: int
    sent: bool
    label: str
    step: int | None
    text: str | None
    """None if it is too long to edit."""


class ForkEditorView(TypedDict):
    """What the Edit and fork dialog opens with."""

    kind: str
    fields: dict[str, str]
    messages: list[EditableMessage]
    memory: str
    memories: dict[str, str]
    budget: int | None
    models: list[ModelChoice]
    own_agent: bool
    checked: bool
    """Whether its reruns would get a verdict."""


class ResendEditorView(TypedDict):
    """What the dialog that sends an imported call again opens with."""

    number: int
    temperature: float | None
    messages: list[EditableMessage]
    tools: list[str]
    inferred: bool
    models: list[ModelChoice]


class ResumeView(TypedDict):
    """What the Resume dialog opens with."""

    resumption: str | None
    """The run that has resumed this one already."""
    limits: dict[str, float]
    resamples: bool
    remote: bool


def finding_view(finding: Finding, run: Run) -> FindingView:
    again = "Put it back and send again" if finding.put_back else "Edit and send again"
    action = again if run.imported else ACTIONS[finding.remedy]
    return {
        "kind": finding.kind,
        "step": finding.step,
        "message": finding.message,
        "remedy": finding.remedy,
        "evidence": finding.evidence,
        "recovered": finding.recovered,
        "put_back": finding.put_back,
        "label": findings.KINDS[finding.kind],
        "action": action,
    }


def opinion_view(store: Store, trace: Trace) -> OpinionView | None:
    if not (asked := store.runs.children(trace.run.id, "explanation")):
        return None
    latest = asked[-1]
    run = next((run for run in reversed(asked) if run.live or not run.error), latest)
    return {
        "id": run.id,
        "model": run.model,
        "activity": run.live and (run.activity or f"Reading part {max(run.model_calls, 1)}…"),
        "error": latest.error,
        "totals": " · ".join(formatting.totals(run)[2:]),
        "pieces": explain.split_step_references(run.answer, {step.number for step in trace.steps})
        if run.answer and not run.error
        else [],
    }


def blame_view(
    store: Store, trace: Trace, repeats: int, search: blame.Search | None
) -> BlameView | BlameRefusal:
    try:
        blame.check(trace, repeats)
    except UsageError as refusal:
        return {"refusal": str(refusal)}
    # Read before the reruns are: a search that ends in between must still count as going on, or the page
    # would stop asking and keep an interim result.
    activity = (search.progress() or None) if search else None
    error = search.error if search else None
    trials = blame.scored(store, trace.run.id)
    found = blame.blame(trace, trials, repeats) if trials else None
    if found and not (activity or error or blame.is_complete(trace, trials, repeats)):
        error = "The search has not ended, so this may change. Press Blame to carry on."
    return {
        "forecast": f"{blame.forecast(trace, repeats)} {download_notice(trace.run.spec['model'])}".strip(),
        "remote": _is_remote(trace.run),
        "activity": activity,
        "error": error,
        "message": found.message if found else None,
        "step": found.step if found else None,
        "figure": blame_figure(found, [s.number for s in blame.cuts(trace)], bool(trace.run.correct))
        if found
        else None,
    }


def reruns_view(store: Store, job: Reruns) -> RerunsView:
    live, result = job.live, job.result()  # In this order, so that the last view has every rerun.
    trials = {run.id: run for run in store.runs.children(job.id, "trial")}

    def side(label: str, made: Outcomes) -> RerunSide:
        outcomes = ((id, *formatting.outcome(trials[id])) for id in made.trials if id in trials)
        return {
            "label": label,
            "text": str(made) if made.runs or made.unclear else "",
            "runs": [{"id": id, "outcome": outcome, "badge": badge} for id, outcome, badge in outcomes],
            "waiting": (job.times - len(made.trials)) * live,
        }

    sides = [side("Edited", result.edited)] if result.edited else []
    sides.append(side("Unedited", result.unedited))
    return {
        "title": f"Rerun ×{job.times} from step {result.step}" + f": {job.about}" * bool(result.edited),
        "live": live,
        "activity": blame.rerun_activity(store, job.id) if live else None,
        "share": 1 - sum(one["waiting"] for one in sides) / (job.times * len(sides)),
        "sides": sides,
        "verdict": "" if live else result.effect,
        "error": result.error,
    }


def family_view(store: Store, run_id: str) -> list[FamilyRow]:
    """List the tree of forks that a run belongs to, with children after their parent."""
    runs = store.runs.family(run_id)
    known = {run.id for run in runs}
    rows: list[FamilyRow] = []
    pending = [(run, 0) for run in reversed(runs) if run.parent_id not in known or run is runs[0]]
    while pending:
        run, depth = pending.pop()
        outcome, badge = formatting.outcome(run)
        rows.append(
            {
                "id": run.id,
                "depth": depth,
                "outcome": outcome,
                "badge": badge,
                "mark": run.mark,
                "parent": run.parent_id if depth else None,
                "about": _about(run),
                "answer": formatting.one_line(run.answer or run.error or "", 80),
            }
        )
        pending += [(child, depth + 1) for child in reversed(runs[1:]) if child.parent_id == run.id]
    return rows


def _about(run: Run) -> str:
    return formatting.lineage(run) or run.name or "The first run"


def editor_view(
    store: Store, trace: Trace, number: int, *chosen: dict[str, Any], own_url: str | None = None
) -> ForkEditorView | ResendEditorView:
    """Build the dialog that edits a step. `chosen` are specs whose models are offered first.

    `own_url` is where this server sends the calls of an agent that keeps its own model.
    """
    if trace.run.imported:
        step, call = resend.call_for(trace, number)
        tools, inferred = tools_for(trace, step)
        return {
            "number": step.number,
            "temperature": call.sampling.temperature,
            "messages": _prompt(trace, call),
            "tools": [tool.name for tool in tools],
            "inferred": inferred,
            "models": model_choices(store, *chosen),
        }
    step = edits.step_of(trace, number)
    spec = edits.in_force(trace.run.spec, trace.run.forks, step.id)
    fields = {"plan": edits.plan_as_lines(trace, step)}
    messages: list[EditableMessage] = []
    if isinstance(detail := step.detail, ToolDetail):
        fields |= {"output": step.output.content if step.output else "", "arguments": detail.arguments}
        if trace.run.own_agent:  # Its program picks them from the reply, which is the step to edit.
            del fields["arguments"]
    if step.kind == "user":
        fields["output"] = step.output.content if step.output else step.partial
    if isinstance(detail, ModelDetail):
        if fields["plan"] is None:
            fields["output"] = edits.reply_text(step.output) if step.output else step.partial
        messages = _prompt(trace, detail)
    models = model_choices(store, spec, *chosen)
    if spec["model"] == OWN_MODEL:
        models.insert(0, own_model_choice(spec["base_url"]))
    elif trace.run.own_agent:
        models.insert(1, own_model_choice(own_url))
    return {
        "kind": step.kind,
        # One that is too long to edit can still be replaced.
        "fields": {
            name: text * (len(text) <= MAX_CHARACTERS) for name, text in fields.items() if text is not None
        },
        "messages": messages,
        "memory": spec["memory"],
        "memories": {name: m.label for name, m in MEMORIES.items() if not m.tools or name == spec["memory"]},
        "budget": spec["budget"],
        "models": models,
        "own_agent": trace.run.own_agent,
        "checked": read_spec(trace.run.spec).checked,
    }


def resume_view(store: Store, trace: Trace) -> ResumeView:
    run = trace.run
    limits = {name: limit for name, limit in forks.suggested_limits(run).items() if limit}
    return {
        "resumption": store.runs.resumption(run.id),
        "limits": limits,
        "resamples": run.end_reason == "agent",
        "remote": _is_remote(run),
    }


def _is_remote(run: Run) -> bool:
    return not run.spec["model"].startswith(("local:", "script:", OWN_MODEL))


def own_model_choice(base_url: str | None) -> ModelChoice:
    return {"model": OWN_MODEL, "base_url": base_url, "label": OWN_LABEL}


def model_choices(store: Store, *chosen: dict[str, Any] | None) -> list[ModelChoice]:
    """List the models of these specs, then those of all runs, then the built-in and fine-tuned ones."""
    first = [(spec["model"], spec.get("base_url")) for spec in chosen if spec]
    used = [pair for pair in store.runs.models() if not pair[0].startswith("script:")]
    at_hand = {f"local:{hub_id}": f"Built-in · {label}" for hub_id, (label, _) in BUILT_IN.items()}
    at_hand |= trained_models(store)
    pairs = dict.fromkeys([*first, *used, *((name, None) for name in at_hand)])
    return [
        {"model": name, "base_url": url, "label": at_hand.get(name, f"{name} at {url}" if url else name)}
        for name, url in pairs
        if name != OWN_MODEL
    ]


def _prompt(trace: Trace, detail: ModelDetail) -> list[EditableMessage]:
    seen = [pair for pair in edits.prompt_of(trace, detail) if pair[0].part != "example"]
    messages = []
    for wanted in (False, True):
        entries = [entry for entry, sent in seen if sent == wanted]
        messages += [_message(e, wanted) for e in (*entries[:2], *entries[2:][-MAX_MESSAGES:])]
    return messages


def _message(entry: Entry, sent: bool) -> EditableMessage:
    message = entry.message
    text = message.content if sent else edits.reply_text(message)[:300]
    return {
        "position": entry.position,
        "sent": sent,
        "label": entry.part if entry.part in ("task", "summary", "memory") else message.tool or message.role,
        "step": entry.step,
        "text": text if len(text) <= MAX_CHARACTERS else None,
    }
