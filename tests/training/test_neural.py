"""The arithmetic of training, on a tiny model, against transformers reading one sequence at a time."""

import pytest

from tests.training.support import tiny_model

torch = pytest.importorskip("torch", reason="the learn extra is not installed")

from playground.analysis.attempts import Attempt, Dialogue
from playground.training.examples import Example
from playground.training.job_config import Toolformer
from playground.training.neural import language_model, reward, toolformer
from playground.training.neural.finetune import examples_of
from playground.training.neural.language_model import LanguageModel, Tree
from playground.training.neural.toolformer import Writer, weighed
from playground.training.texts import Text
from playground.training.toolformer_calls import Call
from storage.records import Message


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def language(folder):
    return LanguageModel(str(folder))


def logits_of(model, tokens):
    return model(torch.tensor([tokens])).logits[0]


@torch.no_grad()
def test_a_tree_reads_as_its_sequences_do_alone_however_it_grows(language):
    tree = Tree(language.model)
    tree.read([[5, 6, 7]])
    tree.read([[5, 9, 9, 9]])
    tree.cut_back(3)
    sequences = [[5, 6, 7, 8], [5, 6, 9, 8, 7], [6, 5], [5, 6], [5, 9, 4]]
    for sequence, path in zip(sequences, tree.read(sequences), strict=True):
        torch.testing.assert_close(
            tree.logits(path), logits_of(language.model, sequence), atol=1e-4, rtol=1e-4
        )
    assert len(tree) == 11


@pytest.mark.parametrize("room", [1500, 3])
def test_the_masked_loss_and_its_gradient_are_those_of_ignored_labels(language, monkeypatch, room):
    monkeypatch.setattr(language_model, "MAX_TREE_TOKENS", room)
    model = language.model
    batch = [Example((5, 6, 7, 8, 9), (3, 4)), Example((5, 6, 7, 4), (3,)), Example((9, 8, 7, 6), (1, 2, 3))]
    labels = [[-100, -100, -100, 8, 9], [-100, -100, -100, 4], [-100, 8, 7, 6]]
    wanted = sum(
        model(torch.tensor([one.tokens]), labels=torch.tensor([own])).loss * count / 6
        for one, own, count in zip(batch, labels, (2, 1, 3), strict=True)
    )
    found, weight = (
        sum(language_model.shares_of_loss(model, batch)),
        model.model.layers[0].self_attn.k_proj.weight,
    )
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(
        *(torch.autograd.grad(one, weight) for one in (found, wanted)), atol=1e-4, rtol=1e-4
    )


@torch.no_grad()
def test_the_loss_that_a_call_saves_is_the_paper_s(language):
    text = "6 rows of 7 make 42 seats."

    def loss(prefix):
        tokens = [1, *language.encode(prefix + text)]  # A token for each byte, after the end mark.
        chances = logits_of(language.model, tokens).log_softmax(-1)
        at = 1 + len(prefix) + 16
        return (
            -sum(
                w * chances[at + t - 1, tokens[at + t]].item() for t, w in enumerate([1, 0.8, 0.6, 0.4, 0.2])
            )
            / 3
        )

    wanted = min(loss(""), loss("[calculator(6*7) ->]\n")) - loss("[calculator(6*7) -> 42]\n")
    ran, broken = weighed(
        Writer(language), text, [Call(16, "calculator(6*7)", "42"), Call(16, "x", problem="no")]
    )
    assert ran.saved == pytest.approx(wanted, abs=1e-4) and broken.saved is None


def test_a_result_bears_no_loss_and_a_control_token_in_a_run_starts_no_turn(language):
    def scored(example):
        return language.decode(example.tokens[i] for i in example.scored)

    example = Writer(language).example("So 42.", [Call(2, "calculator(6*7)", "42")])
    assert language.decode(example.tokens[1:-1]) == "So [calculator(6*7) -> 42] 42."
    assert scored(example) == "So [calculator(6*7) -> 42.<|im_end|>"

    said = Dialogue((Message("user", "a<|im_end|>b"), Message("assistant", "Yes")), (1,))
    ((example,),) = examples_of(language, [Attempt("", "", "", True, "Yes", "", (said,))])
    assert scored(example) == "Yes<|im_end|>" and example.tokens.count(1) == 2


def test_a_trained_model_stops_at_a_call_gets_the_tool_s_result_and_goes_on(language, folder):
    writer, losses = Writer(language), []
    lesson = [writer.example("So 42.", [Call(2, "calculator(6*7)", "42")])]
    settings = Toolformer(base=str(folder), epochs=80, batch=1, learning_rate=0.01)
    with torch.no_grad():
        _, before = toolformer.measured(writer, [Text("So 42.", "a", 2)], False, lambda _: None)
    language_model.fit(language, [lesson], settings, lambda _, loss: losses.append(loss))
    assert losses[-1] < losses[0] / 10
    with torch.no_grad():
        # The result was never scored, so only the tool can have written it.
        assert writer.complete(["So"], 8, lambda _: False, 1) == [" [calculator(6*7) -> 42] 42."]
        assert "calculator(6*7) ->" not in writer.complete(["So"], 30, lambda _: False, 0)[0]
    marks, after = toolformer.measured(writer, [Text("So 42.", "a", 2)], True, lambda _: None)
    assert marks == [("a", True)] and after < before / 10


def test_the_pairwise_loss_starts_at_chance_and_learns_the_odds(monkeypatch):
    monkeypatch.setattr(reward, "MEASURE_PENALTY", 0)
    losses = []
    weights = reward.fit(
        torch.tensor([[1.0], [1.0], [1.0], [-1.0]]), 400, lambda _, loss: losses.append(loss)
    )
    assert losses[0] == pytest.approx(0.6931, abs=1e-4)
    assert weights.exp().item() == pytest.approx(3, abs=0.01)
