"""The figures and panels of an experiment's results."""

import pytest

from playground.results import results
from playground.ui.figures.results import frontier
from playground.ui.views.results import results_view
from tests.experiments.support import study


def test_the_frontier_holds_what_nothing_as_cheap_beats():
    assert frontier([(3, 0.9), (1, 0.4), (1, 0.5), (2, 0.5), (4, 0.8)]) == [(1, 0.5), (3, 0.9)]


@pytest.mark.parametrize("tab", ["success", "cost", "budget", "tasks", "differences"])
def test_each_tab_says_so_when_nothing_has_ended(tab):
    panel = results_view(results(study(a="-", b="-")), tab, 3)["panel"]
    assert panel["empty"] and not (panel.get("figure") or panel.get("pairs"))
