"""Computes the results of an experiment, or of any set of runs, and words or exports them."""

from playground.results.changes import Changes, changes
from playground.results.exports import (
    changes_document,
    document,
    settings_csv,
    trials_csv,
    trials_xlsx,
)
from playground.results.measures import Measures, Weights, measure
from playground.results.study import (
    Study,
    Trial,
    experiments_in_words,
    in_words,
    study_of,
    study_of_runs,
)
from playground.results.summary import Results, results
from playground.results.table import changes_text, text

__all__ = [
    "Changes",
    "Measures",
    "Results",
    "Study",
    "Trial",
    "Weights",
    "changes",
    "changes_document",
    "changes_text",
    "document",
    "experiments_in_words",
    "in_words",
    "measure",
    "results",
    "settings_csv",
    "study_of",
    "study_of_runs",
    "text",
    "trials_csv",
    "trials_xlsx",
]
