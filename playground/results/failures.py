"""Places a study's runs for counting their failure patterns."""

from playground.diagnosis.patterns import Placed
from playground.results.study import Study


def placed_runs(study: Study, grouped: bool = True) -> list[Placed]:
    """Returns each run with its group and task. Unless `grouped`, all are in one group."""
    return [
        Placed(
            run_id, cell.setting * grouped, cell.task, measures.scored, cell.setting not in study.uncompared
        )
        for cell, run_id, measures in study.trials
    ]
