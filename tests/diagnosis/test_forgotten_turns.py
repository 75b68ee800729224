import pytest

from playground.diagnosis.rules import diagnose
from playground.service.edits import Edit
from tests.support import Script, last_of, steps_of, text_of

EARLIER = ["Hello.", "My order number is 7519. Has it shipped?", "I have 2 cats.", "Is delivery free?"]
SETTINGS = {
    "tools": ["shop_get_order", "shop_cancel_order"],
    "memory": "window",
    "memory_options": {"turns": 4},
}


def clerk(without):
    def script(request):
        if "shipped?" in last_of(request):
            return "Action: shop_get_order[7519]"
        if "Please cancel" in last_of(request):
            return "Action: shop_cancel_order[7519]" if "7519" in text_of(request) else without
        return "Final Answer: Noted."

    return script


@pytest.mark.parametrize(
    ("without", "effect"),
    [
        ("Final Answer: What is your order number?", "asked for it again"),
        ("Action: shop_cancel_order[order_number]", "failed"),
        ("Action: shop_cancel_order[5403]", "used 5403 instead"),
    ],
)
def test_a_turn_that_memory_dropped_can_be_put_back(run, playground, without, effect):
    trace = run(clerk(without), "Please cancel my order.", earlier=EARLIER, **SETTINGS)
    (lost,) = [finding for finding in diagnose(trace) if finding.kind == "lost-fact"]
    assert "is 7519”, which the user said 3 turns earlier" in lost.message and effect in lost.message
    fork = playground.fork(
        trace.run.id, lost.step, Edit(put_back=lost.put_back), model=Script(clerk(without))
    )
    last = steps_of(playground.store.trace(playground.wait(fork, 120).id), "tool")[-1]
    assert last.output.content == "Order 7519 is cancelled."


def test_a_courteous_question_shows_no_lack(run):
    script = clerk("Final Answer: I cannot do that. Is there anything else about your order?")
    trace = run(script, "Please cancel my order.", earlier=EARLIER, **SETTINGS)
    assert not any("asked for it" in finding.message for finding in diagnose(trace))
