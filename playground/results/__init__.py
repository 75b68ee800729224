"""Computes the results of an experiment, or of any selection of runs, and words or exports them."""

from playground.results.changes import Changes, changes
from playground.results.exports import (
    changes_document,
    document,
    file_contents,
    settings_csv,
    summary_document,
    trials_csv,
    trials_xlsx,
)
from playground.results.groups import study_of_runs, study_of_selection
from playground.results.measures import Measures, Weights, measure
from playground.results.study import (
    Study,
    Trial,
    experiments_in_words,
    in_words,
    study_of,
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
    "file_contents",
    "in_words",
    "measure",
    "results",
    "settings_csv",
    "study_of",
    "study_of_runs",
    "study_of_selection",
    "summary_document",
    "text",
    "trials_csv",
    "trials_xlsx",
]
