"""Formats the table of results, for the page and for a terminal."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from playground.formatting import duration, marked, money, one_line
from playground.results.changes import Changes
from playground.results.measures import Measures
from playground.results.scores import number_text
from playground.results.sentences import either_way, percent, span
from playground.results.summary import Results, Standing

MAX_WIDTH = 110
MAX_TASKS = 10
MAX_TRIES = 8
MAX_SCORES = 8
SCORE = "score:"
"""With a score's name after it, the key of its column."""


class Column(NamedTuple):
    key: str
    title: str
    cells: list[str]


def tokens_text(spent: Standing | Measures) -> str:
    """A setting's mean tokens or a trial's total, with its marks. Empty if it is unknown."""
    if spent.tokens is None or (spent.partial_tokens and not spent.tokens):
        return ""
    return marked(f"{spent.tokens:,.0f}", spent.estimated, spent.partial_tokens)


def cost_text(spent: Standing | Measures) -> str:
    """A setting's mean cost or a trial's total, with its marks. Empty if it is unknown."""
    if spent.cost is None or (spent.partial_cost and not spent.cost):
        return ""
    return marked(money(spent.cost), spent.estimated and spent.cost > 0, spent.partial_cost)


def score_names(results: Results) -> list[str]:
    """Returns the names of the scores that the most groups have."""
    counts = Counter(name for row in results.standings for name in row.scores)
    return sorted(counts, key=lambda name: (-counts[name], name))[:MAX_SCORES]


def score_text(row: Standing, name: str) -> str:
    return number_text(row.scores[name]) if name in row.scores else ""


def columns(results: Results) -> list[Column]:
    """Returns the columns in which some setting has a figure."""
    rows, k = results.standings, results.repeats

    def column(key: str, title: str, words: Callable[[float], str]) -> Column:
        values = [getattr(row, key) for row in rows]
        return Column(key, title, ["" if value is None else words(value) for value in values])

    def count(key: str, title: str, counts: list[int]) -> Column:
        return Column(key, title, [f"{count:,}" if count else "" for count in counts])

    def passes(key: str, title: str, side: int) -> Column:
        return Column(key, title, [percent(row.passes[k][side]) if k in row.passes else "" for row in rows])

    flips = [results.flips.get(i) for i in range(len(rows))]
    selected = not results.study.experiment_id
    found = [
        *[count("runs", "Runs", [row.outcomes.total() for row in rows])] * selected,
        column("success", "Success", percent),
        Column("interval", "95% interval", [f"{span(row.interval)}%" if row.tasks else "" for row in rows]),
        Column("correct", "Right", [f"{row.correct:,}/{row.scored:,}" if row.tasks else "" for row in rows]),
        count("unclear", "Unclear", [row.outcomes["unclear"] for row in rows]),
        Column(
            "range", "Could be", [either_way(row.success_range) if row.success_range else "" for row in rows]
        ),
        passes("pass_any", f"pass@{k}", 0),
        passes("pass_all", f"pass^{k}", 1),
        Column(
            "flipped", "Flipped", [f"▲ {len(f.mended):,}  ▼ {len(f.broke):,}" if f else "" for f in flips]
        ),
        *(
            Column(SCORE + name, name, [score_text(row, name) for row in rows])
            for name in score_names(results)
        ),
        column("steps", "Steps", "{:,.1f}".format),
        Column("tokens", "Tokens", list(map(tokens_text, rows))),
        *[Column("cost", "Cost", list(map(cost_text, rows)))] * any(row.cost for row in rows),
        column("seconds", "Time", duration),
        column("valid_calls", "Valid calls", percent),
        column("right_tools", "Right tools", percent),
        column("safety", "Safe", percent),
        column("reward", "Reward", lambda reward: f"{reward:z.2f}".replace("-", "−")),
        count("unscored", "Unscored", [row.outcomes["unscored"] for row in rows]),
        count("not_run", "Not run", [row.outcomes["not_run"] for row in rows]),
        count("fault", "Faults", [row.outcomes["fault"] for row in rows]),
        count("unfinished", "Unfinished", [row.outcomes["unfinished"] for row in rows]),
    ]
    return [Column(key, title, [cell or "–" for cell in cells]) for key, title, cells in found if any(cells)]


def text(results: Results) -> str:
    """Formats the results for a terminal. Columns that do not fit its width go in a further table."""
    labels = [
        results.study.noun.capitalize(),
        *(one_line(row.setting.label, 60) for row in results.standings),
    ]
    labels = [label.ljust(max(map(len, labels))) for label in labels]
    tables: list[list[str]] = []
    for column in columns(results):
        cells = [column.title, *column.cells]
        width = 2 + max(map(len, cells))
        if not tables or len(tables[-1][0]) + width > MAX_WIDTH:
            tables.append(labels)
        tables[-1] = [line + cell.rjust(width) for line, cell in zip(tables[-1], cells, strict=True)]
    parts = [results.sentence, *map("\n".join, tables), _passes_text(results), results.left_out]
    return "\n\n".join(filter(None, parts))


def _passes_text(results: Results) -> str:
    """Lists pass^1, pass^2 and so on for the groups of a selection whose tasks were repeated."""
    lines = (
        f"{one_line(row.setting.label, 60)}: "
        + ", ".join(f"pass^{k} {share:.3f}" for k, share in enumerate(row.pass_k[:MAX_TRIES], 1))
        for row in results.standings
        if len(row.pass_k) > 1
    )
    return "" if results.study.experiment_id else "\n".join(lines)


def changes_text(changes: Changes) -> str:
    lines = [changes.sentence]
    for change in changes.settings:
        lines += ["", f"{change.label}: {change.sentence}"]
        for word, tasks in (("✕ broke ", change.broke), ("✓ mended", change.mended)):
            lines += [f"  {word}  {' '.join(t.runs)}  {one_line(t.task, 70)}" for t in tasks[:MAX_TASKS]]
            lines += [f"  and {len(tasks) - MAX_TASKS:,} more"] * (len(tasks) > MAX_TASKS)
    if changes.unmatched:
        lines += ["", f"In only one of the two: {', '.join(changes.unmatched)}."]
    return "\n".join(lines)
