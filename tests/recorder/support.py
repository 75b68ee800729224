"""A provider for the three APIs, and a way to run programs against it."""

import itertools
import json
import shlex
import sys
import textwrap
from pathlib import Path

from playground.runtime.spec import RunSpec
from playground.service.edits import Edit
from tests.loopback import plain

HERE = Path(__file__).parent
SHOP = shlex.join([sys.executable, "-S", str(HERE / "shop_agent.py")])
KEY = "sk-proj-Zk3vQ81mXw7Lp2Rt9YbN4cHs"
APIS = ["chat", "responses", "anthropic"]
_ids = itertools.count()


def last_text(body):
    if isinstance(items := body.get("messages") or body["input"], str):
        return items
    last = items[-1]
    content = last.get("content") or last["output"]
    return content if isinstance(content, str) else content[-1].get("content") or content[-1]["text"]


def shopkeeper(body):
    """Looks the order up, refunds it if it was found, and says what happened."""
    last = last_text(body)
    if last.startswith(("Refund order", "Look at")):
        return answer(body, call="get_order")
    wanted = "Look at" not in json.dumps(body)
    return answer(body, call="refund_order") if "lamp" in last and wanted else answer(body, f"Result: {last}")


def answer(body, text="", call=None, arguments=None, thinking=False):
    """A whole response in the API of this request, which reads 100 tokens and writes 10."""
    id, arguments = next(_ids), arguments or {"id": 12}
    written = {"name": call, "arguments": json.dumps(arguments)}
    usage = {"input_tokens": 100, "output_tokens": 10}
    if "input" in body:
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        item = {"type": "function_call", "call_id": f"call_{id}"} | written if call else said
        return plain({"id": f"resp_{id}", "status": "completed", "output": [item], "usage": usage})
    if "system" in body or "thread" in body:
        used = {"type": "tool_use", "id": f"toolu_{id}", "name": call, "input": arguments}
        content = [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}] * thinking
        content.append(used if call else {"type": "text", "text": text})
        reason = "tool_use" if call else "end_turn"
        said = {"id": f"msg_{id}", "role": "assistant", "content": content}
        return plain(said | {"stop_reason": reason, "usage": usage})
    calls = {"tool_calls": [{"id": f"call_{id}", "type": "function", "function": written}]} if call else {}
    choice = {"message": {"role": "assistant", "content": text or None} | calls, "finish_reason": "stop"}
    return plain({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})


class Programs:
    """Runs programs on a playground, and returns their traces."""

    def __init__(self, playground, folder):
        self.playground, self._folder = playground, folder

    def write(self, code):
        """Returns the command of a program that has `post`, `ask` and the usual modules."""
        file = self._folder / f"program{next(_ids)}.py"
        opening = f"""
            import json, os, subprocess, sys, threading, time, urllib.request
            sys.path.insert(0, {str(HERE)!r})
            from shop_agent import post
            def ask(*texts, **fields):
                roles = ["system"] * (len(texts) - 1) + ["user"]
                messages = [{{"role": role, "content": text}} for role, text in zip(roles, texts)]
                return post("/chat/completions", {{"messages": messages, **fields}})["choices"][0]["message"]
        """
        file.write_text(textwrap.dedent(opening) + textwrap.dedent(code))
        return shlex.join([sys.executable, "-S", str(file)])

    def start(self, command=f"{SHOP} {{task}}", task="Refund order 12", stand_in=None, **settings):
        agent = self.playground.agents.add(command, "shop", settings.pop("answer_from", "reply"))
        self.playground.agents.allow_server(settings.get("base_url"))
        return self.playground.start(RunSpec(task=task, strategy=agent.strategy, **settings), model=stand_in)

    def ended(self, run_id):
        assert not self.playground.wait(run_id, 120).live
        trace = self.playground.store.trace(run_id)
        assert not trace.run.traceback, trace.run.traceback
        return trace

    def run(self, *arguments, **settings):
        return self.ended(self.start(*arguments, **settings))

    def replay(self, trace):
        return self.ended(self.playground.replay(trace.run.id, confirmed=True))

    def fork(self, trace, step, **edit):
        return self.ended(self.playground.fork(trace.run.id, step, Edit(**edit), confirmed=True))


def outline(trace):
    return [step.name if step.kind == "tool" else step.kind for step in trace.steps]


def flags(trace, kind):
    return [(step.number, flag.message) for step in trace.steps for flag in step.flags if flag.kind == kind]
