"""Present: what is told, in which words, and that nothing shows before its time."""

import itertools
import json
import re

import pytest

from playground import add_tool
from playground.analysis.playback import answer_sources
from playground.analysis.runs import without_folded_spans
from playground.analysis.threads import ThreadPlayback
from playground.samples import recordings
from playground.service.registry import STRATEGIES
from playground.traces.import_file import import_file
from playground.ui.views.playback import playback_view, scene_view
from playground.ui.views.text import markdown_pieces
from tests.strategies.support import OPTIONS, reader
from tests.support import AWKWARD, in_turn, is_worker, part_of
from tests.traces.support import forgetful_run, request_of

SUM = in_turn("Thought: I add.\nAction: calculator[40+2]", "Thought: Done.\nFinal Answer: 42")


def shown(playback, index):
    return json.dumps([playback_view(playback)["moments"][: index + 1], scene_view(playback, index)])


def recording(name):
    return next(trace for trace in recordings() if trace.run.name.startswith(name))


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_word_of_a_step_and_no_bar_shows_before_its_time(run, strategy):
    serials = itertools.count(100)

    @add_tool
    def read(page: int) -> str:
        """Reads a page."""
        return f"zq{next(serials)} end of page 9"

    def script(request):
        reply = reader(request)
        if is_worker(request) or part_of(request) in ("reasoner", "writer", "proposer"):
            return re.sub(r"Nothing|On|way|pages", lambda _: f"zq{next(serials)}", reply)
        return reply

    settings = {"options": OPTIONS.get(strategy, {}), "limits": {"model_calls": 200}}
    playback = ThreadPlayback(run(script, strategy=strategy, tools=["read"], **settings))
    told = playback.parts[0][0].told
    assert playback.trace.run.status == "finished"
    assert {step.id for step in playback.trace.steps if step.kind != "span"} <= {step.id for step in told}
    for index in sorted({0, 1, len(told) // 3, len(told) // 2, len(told) - 1, len(told)}):
        said = " ".join(step.output.content for step in told[:index] if step.kind in ("model", "tool"))
        assert set(re.findall(r"zq\d{3}", shown(playback, index))) <= set(re.findall(r"zq\d{3}", said))
        (figure,) = scene_view(playback, index)["budget"]
        bars = sorted(figure["data"][0]["x"]) if figure else []
        assert bars == sorted(step.number for step in told[:index] if step.kind == "model")
    assert scene_view(playback, len(told) + 1)["picture"]


def test_a_plan_waits_for_its_parts_and_its_answer():
    playback = ThreadPlayback(recording("A plan"))
    planned = next(i for i, step in enumerate(playback.parts[0][0].told, 1) if step.kind == "plan")
    boxes = scene_view(playback, planned)["picture"]["data"][0]["text"]
    assert len(boxes) == 4
    assert all("waiting" in box for box in boxes)
    answer = [
        scene_view(playback, len(playback.told) + end)["picture"]["data"][0]["text"][-1] for end in (0, 1)
    ]
    assert ["18120" in box.replace(",", "") for box in answer] == [False, True]


def test_captions_are_sentences_and_totals_grow(run):
    view = playback_view(ThreadPlayback(run(SUM, expected="41")))
    assert [(moment["caption"], moment["totals"][:26]) for moment in view["moments"]] == [
        ("The agent is given its task.", ""),
        ("The model decides to use calculator.", "1 model call · 0 tool call"),
        ("The calculator works out 40+2.", "1 model call · 1 tool call"),
        ("The model reaches its answer.", "2 model calls · 1 tool cal"),
    ]
    assert (view["ending"]["sentence"], view["ending"]["expected"]) == ("The agent's answer is wrong.", "41")


def test_a_stopped_run_ends_on_its_cause(run):
    ending = playback_view(ThreadPlayback(run(SUM, limits={"model_calls": 1})))["ending"]
    assert ending["sentence"] == "The run was stopped before it answered."
    assert ending["why"].startswith("Stopped at the")


def test_an_imported_run_keeps_its_top_spans_answer_for_the_end(playground):
    *_, done = import_file(playground.store, "run.pb", request_of(*forgetful_run()).SerializeToString())
    playback = ThreadPlayback(without_folded_spans(playground.store.trace(done.result.stored[0])))
    assert [step.kind for step in playback.parts[0][0].told] == ["model", "tool", "model", "tool", "model"]
    assert ["950 pass" in shown(playback, index) for index in range(6)] == [False] * 5 + [True]
    assert not playback_view(playback)["askable"]


@pytest.mark.parametrize(
    ("name", "figures"), [("A plan", ["12,640", "5,480", "18120"]), ("Full history", ["64", "39", "25"])]
)
def test_sources_are_the_passages_that_the_answer_was_worked_out_from(name, figures):
    passages = [source.passage for source in answer_sources(recording(name))]
    assert len(passages) == len(figures)
    assert all(any(figure in passage for passage in passages) for figure in figures)


def test_an_answer_has_lists_tables_and_emphasis():
    pieces = markdown_pieces("**A** and *b*\n\n3. x\n4. y\n\n| h |\n|---|\n| `c` |")
    tags = "p strong em ol li li table thead tr th tbody tr td code"
    assert [piece["open"] for piece in pieces if "open" in piece] == tags.split()
    assert {"open": "ol", "start": 3} in pieces


@pytest.mark.parametrize(
    "text",
    [
        AWKWARD.replace("**b**", ""),
        "![x](http://example.com/x.png) [y](javascript:alert(1)) <http://example.com>",
        "4210*15*0.9 and (1+2)*(3+4)*5 and 2**3**2",
        "1987.",
    ],
)
def test_tags_links_images_and_sums_stay_as_they_were_written(text):
    pieces = markdown_pieces(text)
    assert {piece["open"] for piece in pieces if "open" in piece} <= {"p"}
    assert "".join(piece.get("text", "") for piece in pieces) == text
