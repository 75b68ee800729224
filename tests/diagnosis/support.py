"""Short ways to script a run and to read its findings."""

import json

from playground.diagnosis.case import message_text
from playground.diagnosis.rules import KINDS, diagnose
from playground.traces.records import Span
from storage.records import Message, ToolCall
from tests.support import SmallScript
from tests.traces.support import call, made_of


def says(*replies):
    """A small model that gives these replies in order, for runs that ask one at a time. The last repeats."""
    left = list(replies)
    return SmallScript(lambda _: left.pop(0) if len(left) > 1 else left[0])


def act(action, thought="On."):
    return f"Thought: {thought}\nAction: {action}"


def answer(text, thought="I have it."):
    return f"Thought: {thought}\nFinal Answer: {text}"


def mock(name, *replies):
    return {
        "tools": [name, "calculator"],
        "mocks": [{"name": name, "parameters": ["key"], "replies": replies}],
    }


def checked(trace):
    """Its findings, once they are seen to keep what the page relies on."""
    findings, steps = diagnose(trace), {step.number: step for step in trace.steps}
    for finding in findings:
        assert finding.kind in KINDS
        assert finding.step in steps or (finding.step == 0 and not steps)
        assert finding.message[0].isupper() and not finding.message.startswith("Step ")
        assert bool(finding.put_back) == (finding.remedy == "put-back")
        if finding.put_back:
            (offered,) = steps[finding.step].detail.offered
            assert all(offered[0] <= position <= offered[1] for position in finding.put_back)
        for mark in finding.evidence:
            step = steps[mark.step]
            assert mark.text and mark.text in message_text(step.output) + getattr(
                step.detail, "arguments", ""
            )
    assert [finding.recovered for finding in findings] == sorted(finding.recovered for finding in findings)
    return findings


def outline(trace):
    return [(finding.kind, finding.step) for finding in checked(trace)]


def user(text):
    return Message("user", text)


def chat(*turns, task="Get us on the ferry.", system="You are a clerk.", tools=(), **more):
    """A turn is a reply, a user's message, or a tool's name, arguments and result."""
    history, spans = [Message("system", system), user(task)], []
    for i, turn in enumerate(turns):
        if isinstance(turn, Message):
            history.append(turn)
        elif isinstance(turn, str):
            spans.append(call(history, Message("assistant", turn), tools=tools))
            history.append(Message("assistant", turn))
        else:
            made = ToolCall(turn[0], json.dumps(turn[1]), f"c{i}")
            spans.append(call(history, reply := Message("assistant", "", (made,)), tools=tools))
            spans.append(Span("", made.name, "tool", input=made.arguments, output=turn[2], call_id=made.id))
            history += [reply, Message("tool", turn[2], call_id=made.id)]
    return made_of(*spans, **more)
