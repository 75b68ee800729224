"""Reads the expected actions in a benchmark's record."""

from playground.errors import UsageError
from playground.parsing.expected_calls import ARGUMENT_KEYS, NAME_KEYS, parse_expected_calls
from playground.parsing.loose_json import Record, first, parsed, record, records
from playground.runtime.spec import MAX_EXPECTED_CALLS, ExpectedCall
from playground.runtime.tool_effects import guess_effect

_ACTIONS = (
    *("expected_calls", "expected calls", "expected_actions", "expected_tool_calls"),
    *("info.task.actions", "task.actions", "evaluation_criteria.actions", "task.evaluation_criteria.actions"),
)


def expected_actions(holder: Record) -> tuple[ExpectedCall, ...] | None:
    """Returns the record's expected actions, or None if it has none that can be read.

    Reads and hand-overs are optional: benchmarks list one way to the goal, and grade only what changed.
    """
    listed = parsed(first(holder, *_ACTIONS))
    if listed is None and (checks := records(first(holder, "reward_info.action_checks"))):
        listed = [check.get("action") for check in checks]
    if not isinstance(listed, list) or len(listed) > MAX_EXPECTED_CALLS:
        return None
    own = [_plain(item) for item in listed if record(item).get("requestor") != "user"]
    try:
        calls = parse_expected_calls(own) or ()
    except UsageError:  # The run is still worth having, and the record is kept as it came.
        return None
    return tuple(
        call.model_copy(update={"optional": True})
        if guess_effect(call.name) in ("reads", "hands over")
        else call
        for call in calls
    )


def _plain(action: object) -> object:
    """Drops what a benchmark keeps beside a call, and the arguments that it says not to compare."""
    if not isinstance(action, dict):
        return action
    call = {key: value for key, value in action.items() if key in (*NAME_KEYS, *ARGUMENT_KEYS, "optional")}
    if isinstance(compared := action.get("compare_args"), list):
        call["arguments"] = {k: v for k, v in record(call.get("arguments")).items() if k in compared}
    return call
