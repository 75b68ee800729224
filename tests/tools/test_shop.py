import json

import pytest

from playground import datasets
from playground.runtime.simulated_user import PROMPT
from playground.runtime.user_messages import END
from playground.service.edits import Edit
from playground.tools import shop
from storage.records import Message, ToolCall
from tests.support import Script, SmallScript, in_turn, results, steps_of, text_of

TOOLS = [tool.name for tool in shop.TOOLS]


def outputs(trace):
    return [step.output.content for step in steps_of(trace, "tool")]


def test_each_run_and_fork_has_its_own_shop(run, playground):
    actions = ["shop_cancel_order[4172]", "shop_find_orders[ada  moss]", "shop_refund_order[4172]"]
    script = in_turn(*(f"Action: {action}" for action in actions), "Final Answer: Done.")
    first, second = (run(script, tools=TOOLS) for _ in range(2))
    assert outputs(first) == outputs(second) and "lantern, cancelled" in outputs(first)[1]
    assert "already cancelled" in outputs(first)[2]

    def fork(step, **edit):
        run_id = playground.fork(first.run.id, step, Edit(**edit), model=Script(script))
        return outputs(playground.store.trace(playground.wait(run_id, 120).id))

    assert fork(4) == outputs(first)
    assert fork(2, arguments='{"order": 2958}')[2] == "Order 4172 is refunded: 45 crowns."


@pytest.mark.parametrize("strategy", ["react", "function-calling"])
def test_the_policy_is_told_once_and_a_small_model_sees_how_to_ask(run, strategy):
    run(model := SmallScript(lambda request: "Final Answer: Hi."), tools=TOOLS, strategy=strategy)
    assert text_of(model.requests[0]).count(shop.POLICY) == 1
    assert "Final Answer: What is your order number?" in text_of(model.requests[0])


@pytest.mark.parametrize("task", datasets.bundled()["shop"].tasks, ids=lambda task: task.id)
def test_a_conversation_is_passed_by_its_expected_calls_and_failed_by_another(run, task):
    def agent(wanted):
        def script(request):
            if request.messages[0].content.startswith(PROMPT):
                return END if len(request.messages) > 2 else "Hello."
            if not request.tools:
                return "Verdict: right"
            if left := wanted[len(results(request)) :]:
                call = ToolCall(left[0]["name"], json.dumps(left[0]["arguments"]), f"c{len(left)}")
                return Message("assistant", calls=(call,))
            return task.settings["expected"] or "Done."

        return run(script, strategy="function-calling", forbidden=task.forbidden, **task.settings).run

    wanted = task.settings["expected_calls"]
    assert agent(wanted).correct is True
    assert agent([*wanted, {"name": "shop_refund_order", "arguments": {"order": 6031}}]).correct is False
