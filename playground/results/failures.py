"""Places a study's runs for counting their failure patterns, and writes the counts."""

from collections.abc import Sequence

from playground.diagnosis.patterns import Count, Placed
from playground.formatting import one_line
from playground.results.study import Study


def placed_runs(study: Study, grouped: bool = True) -> list[Placed]:
    """Returns each run with its group and task. Unless `grouped`, all are in one group."""
    return [
        Placed(
            run_id, cell.setting * grouped, cell.task, measures.scored, cell.setting not in study.uncompared
        )
        for cell, run_id, measures in study.trials
    ]


def counts_text(study: Study, counts: Sequence[Count]) -> str:
    """Writes a pattern's count in each group on one line."""
    return " · ".join(
        f"{one_line(setting.label, 60)}: {count.runs:,} of {count.out_of:,} {count.change}".strip()
        for setting, count in zip(study.settings, counts, strict=True)
    )
