import pytest

from playground import RunSpec
from playground.errors import UsageError
from playground.service.edits import Edit
from storage.runs import Query
from tests.support import Script, in_turn

ADDING = in_turn("Action: calculator[1+1]", "Final Answer: 2")


def test_a_spec_is_validated_once_on_its_way_to_a_run_a_fork_or_a_replay(playground, monkeypatch):
    seen, validate = [], RunSpec.model_validate
    monkeypatch.setattr(playground, "check_reusable", lambda *_: None)  # That is a replay of its own.
    monkeypatch.setattr(RunSpec, "model_validate", lambda values: seen.append(values) or validate(values))
    first = playground.wait(playground.start(RunSpec(task="Add."), model=Script(ADDING)))
    assert (first.answer, len(seen)) == ("2", 1)
    fork = playground.wait(playground.fork(first.id, 2, Edit(output="3"), model=Script(ADDING)))
    assert (fork.answer, len(seen)) == ("2", 2)
    assert (playground.wait(playground.replay(first.id)).answer, len(seen)) == ("2", 3)


def test_a_spec_that_was_changed_without_validation_is_refused(playground):
    spec = RunSpec(task="Add.").model_copy(update={"temperature": 9.0})
    with pytest.raises(UsageError, match="temperature"):
        playground.start(spec, model=Script(ADDING))
    assert playground.store.runs.count(Query()) == 0
