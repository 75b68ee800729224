"""The answers about a selection of runs: a search, its results, and its failure patterns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from playground import formatting
from playground.diagnosis.background import FindingsJob
from playground.diagnosis.findings import KINDS, catch_up, stored_findings, undiagnosed
from playground.diagnosis.patterns import count_failures, find_patterns
from playground.errors import UsageError
from playground.formatting import one_line, plural
from playground.logs import printable
from playground.mcp_server.answers import MAX_PAGE_CHARACTERS, Answer, runs_link
from playground.mcp_server.one_run import hidden_trace
from playground.results import Study, in_words, results, study_of_selection, text
from playground.results.failures import counts_text, placed_runs
from storage import Store
from storage.records import Run
from storage.runs import Query

RUNS_PER_PAGE = 15
MAX_FINDINGS_SECONDS = 15
"""Clients give up on a call after a minute or so. Findings are kept, so the next call carries on."""
MAX_LABELS, MAX_VALUES = 25, 4
_LIKE_A_SECRET = re.compile(r"(?<![^\s=])(?=[^\s=]*\d)[^\s=]{10,}")
"""Only such a word can be a secret that another part of its run names."""


def search(store: Store, query: Query, page: int) -> Answer:
    notice = _catch_up(store, query)
    total, offset = store.runs.count(query), (page - 1) * RUNS_PER_PAGE
    last = max(-(-total // RUNS_PER_PAGE), 1)
    if page > last:
        raise UsageError(f"There is no page {page}. The last is page {last}.")
    with store.db.hiding_secrets():
        runs = store.runs.find(replace(query, limit=RUNS_PER_PAGE, offset=offset))
    _work_out_findings(store, [run.id for run in runs if _went_wrong(run)])
    if runs:
        items = [f"Runs {offset + 1:,} to {offset + len(runs):,} of {total:,}."]
        items += (_run_entry(store, run) for run in runs)
    else:
        items = [_nothing_found(store)]
    if page == 1 and (labels := "; ".join(_labels(store, query if runs else Query(trials=True)))):
        room = MAX_PAGE_CHARACTERS - sum(len(item) + 1 for item in items) - 100
        items.append(one_line(f"Labels of {'these' if runs else 'all'} runs: {labels}", max(room, 1)))
    more = f"Page {page} of {last}. Call again with page={page + 1} for more. " * (page < last)
    return Answer(items, runs_link(query), f"{more}{notice}".strip())


def read_results(store: Store, query: Query, by: Sequence[str], pair_by: str) -> Answer:
    notice, study = _catch_up(store, query), _study(store, query, by, pair_by)
    lines = text(results(study)).splitlines() if study.trials else [_nothing_found(store)]
    return Answer(lines, _summary_link(store, query, by, pair_by), notice)


def read_patterns(store: Store, query: Query, by: Sequence[str], examples: int) -> Answer:
    notice, study = _catch_up(store, query), in_words(_study(store, query, by))
    in_time = _work_out_findings(store, undiagnosed(store, study.run_ids()))
    with store.db.hiding_secrets():
        found = find_patterns(store, study.run_ids())
    failed = len(found.unread) + sum(len(pattern.members) for pattern in found.found)
    items = [f"{failed:,} of {plural(len(study.trials), 'run')} failed."]
    counted = count_failures(found, placed_runs(study), len(study.settings))
    for pattern, counts in zip(found.found, counted, strict=True):
        named = (one.run_id + f" at step {one.step}" * bool(one.step) for one in pattern.members[::-1])
        shown = ", ".join(list(named)[:examples]) + ", …" * (len(pattern.members) > examples)
        labelled = f" ({pattern.model_labelled:,} model-labelled)" * bool(pattern.model_labelled)
        items.append(f"{plural(len(pattern.members), 'run')}{labelled}: {one_line(pattern.title)}. {shown}")
        if by:
            items[-1] += f"\n  {counts_text(study, counts)}"
    if found.unread:
        notice = f"Left out, for lack of findings: {plural(len(found.unread), 'failed run')}."
        notice += " Call again to include them." * (not in_time)
    return Answer(items if study.trials else [_nothing_found(store)], _summary_link(store, query, by), notice)


def _study(store: Store, query: Query, by: Sequence[str], pair_by: str = "") -> Study:
    with store.db.hiding_secrets():
        return study_of_selection(store, query, by, pair_by)


def _summary_link(store: Store, query: Query, by: Sequence[str], pair_by: str = "") -> dict[str, object]:
    """The page groups by one label, and counts experiments' runs only if it is told to."""
    has_trials = store.runs.count(query) > store.runs.count(replace(query, trials=False))
    view = {"view": "summary", "by": by[0] if by else "", "pair_by": pair_by, "hidden": "true" * has_trials}
    return runs_link(query) | view


def _catch_up(store: Store, query: Query) -> str:
    """Brings the findings up to date for a search by words. Returns a notice if some are still missing."""
    unread = catch_up(store, hidden=False, seconds=MAX_FINDINGS_SECONDS) if query.search else 0
    return f"Call again to search the findings of {plural(unread, 'older run')} too." * bool(unread)


def _work_out_findings(store: Store, run_ids: Sequence[str]) -> bool:
    """Stores the findings that these runs lack. Returns False if time ran out."""
    if run_ids and not (job := FindingsJob(store, run_ids).start()).wait(MAX_FINDINGS_SECONDS):
        job.request_stop()
        return False
    return True


def _nothing_found(store: Store) -> str:
    if store.runs.count(Query(hidden=True), 1):
        return "No run matches."
    return f"{store.db.path} has no runs. If they are in another folder, set PLAYGROUND_HOME for this server."


def _went_wrong(run: Run) -> bool:
    return not run.correct and bool(run.correct is False or run.error or run.cause)


def _run_entry(store: Store, run: Run) -> str:
    """Describes a run in a few lines, so short that a page has room for `RUNS_PER_PAGE` of them."""
    with store.db.hiding_secrets():
        first = next((one for one in stored_findings(store, run) or () if not one.recovered), None)
    cause = run.error or formatting.reason(run)
    if first and _went_wrong(run):
        cause = f"step {first.step}, " * bool(first.step) + f"{KINDS.get(first.kind, '')}: {first.message}"
    texts = [run.name or formatting.task_title(run), formatting.labels_text(run), cause]
    if _LIKE_A_SECRET.search(" ".join(text[:1000] for text in texts)):
        texts = hidden_trace(store, run.id)[1].hide(texts)
    facts = [
        run.id,
        formatting.outcome(run)[1],
        f"{datetime.fromtimestamp(run.created):%Y-%m-%d %H:%M}",
        run.source or run.spec["strategy"],
        run.origin * (run.origin not in ("live", "import")),
        plural(run.model_calls, "model call"),
        run.model,
    ]
    lines = (
        f"  {title}: {one_line(printable(text), length)}"
        for title, text, length in zip(("task", "labels", "cause"), texts, (160, 140, 220), strict=True)
        if text
    )
    return "\n".join([one_line(printable(" · ".join(filter(None, facts))), 160), *lines])


def _labels(store: Store, query: Query) -> Iterator[str]:
    with store.db.hiding_secrets():
        facets = [facet for facet in store.runs.facets(query, MAX_VALUES) if facet.name != "task"]
    for facet in sorted(facets, key=lambda facet: (facet.setting, -facet.runs))[:MAX_LABELS]:
        values = ", ".join(f"{one_line(value, 40)} ({runs:,})" for value, runs in facet.values)
        if facet.score or facet.distinct > MAX_VALUES:
            values = "a score" if facet.score else f"{facet.distinct:,} values"
        yield printable(f"{facet.name}: {values}")
