"""Writes sessions as each coding agent logs them, for the benchmark and the tests.

Each writer has the same three methods, so one script of events gives a log in any format.
"""

import json
from datetime import UTC, datetime
from typing import Any

Record = dict[str, Any]
Call = tuple[str, Record, str]
"""A tool's name, its arguments and its result."""
START = 1_790_000_000
SENT, CACHED, WRITTEN = 1000, 600, 20
"""The tokens of every call. The cached ones are part of those sent."""


class Log:
    def __init__(self, session: str = "5e551011-aaaa") -> None:
        self.session, self.lines, self._count = session, list[Record](), 0
        self._begin()

    def _begin(self) -> None:
        pass

    def user(self, text: str) -> None:
        raise NotImplementedError

    def reply(self, text: str, *calls: Call) -> None:
        raise NotImplementedError

    def compact(self, summary: str) -> None:
        raise NotImplementedError

    def data(self) -> bytes:
        return "".join(json.dumps(line) + "\n" for line in self.lines).encode()

    def _id(self) -> str:
        self._count += 1
        return f"{self.session[:4]}-{self._count}"

    def _now(self) -> str:
        return datetime.fromtimestamp(START + len(self.lines), UTC).isoformat()


class ClaudeLog(Log):
    def _begin(self) -> None:
        self.last: str | None = None
        self.shared: Record = {"sessionId": self.session, "cwd": "/home/me/shop", "version": "2.1.0"}

    def add(self, type: str, **fields: Any) -> str:
        line = {"type": type, "parentUuid": self.last, "uuid": self._id(), "timestamp": self._now()}
        self.lines.append(line | self.shared | fields)
        self.last = line["uuid"]
        return str(self.last)

    def user(self, text: str, **fields: Any) -> None:
        self.add("user", message={"role": "user", "content": text}, **fields)

    def reply(self, text: str, *calls: Call, outcome: Record | None = None) -> None:
        usage = {"input_tokens": 100, "cache_creation_input_tokens": SENT - CACHED - 100}
        usage |= {"cache_read_input_tokens": CACHED, "output_tokens": 1}
        message = {"id": self._id(), "role": "assistant", "model": "claude-opus-4-6", "usage": usage}
        last = message | {"usage": usage | {"output_tokens": WRITTEN}}
        self.add(
            "assistant", message=(message if calls else last) | {"content": [{"type": "text", "text": text}]}
        )
        for name, arguments, result in calls:
            use = {"type": "tool_use", "id": self._id(), "name": name, "input": arguments}
            self.add("assistant", message=last | {"content": [use]})
            answer = {"type": "tool_result", "tool_use_id": use["id"], "content": result}
            self.add("user", message={"role": "user", "content": [answer]}, toolUseResult=outcome or result)

    def compact(self, summary: str, **metadata: Any) -> None:
        links = {"parentUuid": None, "logicalParentUuid": self.last}
        self.add("system", subtype="compact_boundary", compactMetadata=metadata, **links)
        self.user(summary, isCompactSummary=True)


class CodexLog(Log):
    usage_first = False

    def _begin(self) -> None:
        self._calls = 0
        self.add(
            "session_meta", id=self.session, cwd="/home/me/shop", base_instructions={"text": "Write code."}
        )
        self.add("turn_context", model="gpt-5-codex")

    def add(self, line_type: str, **payload: Any) -> None:
        self.lines.append({"timestamp": self._now(), "type": line_type, "payload": payload})

    def say(self, role: str, text: str) -> None:
        self.add("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])

    def user(self, text: str) -> None:
        self.say("user", text)
        self.add("event_msg", type="user_message", message=text)

    def count_tokens(self) -> None:
        self._calls += 1
        last = {"input_tokens": SENT, "cached_input_tokens": CACHED, "output_tokens": WRITTEN}
        total = {name: count * self._calls for name, count in last.items()}
        for _ in range(2):
            self.add(
                "event_msg", type="token_count", info={"total_token_usage": total, "last_token_usage": last}
            )

    def reply(self, text: str, *calls: Call) -> None:
        if self.usage_first:
            self.count_tokens()
        self.say("assistant", text)
        ids = [self._id() for _ in calls]
        for id, (name, arguments, _) in zip(ids, calls, strict=True):
            self.add(
                "response_item", type="function_call", name=name, arguments=json.dumps(arguments), call_id=id
            )
        for id, (_, _, result) in zip(ids, calls, strict=True):
            self.add("response_item", type="function_call_output", call_id=id, output=result)
        if not self.usage_first:
            self.count_tokens()

    def compact(self, summary: str) -> None:
        kept = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": summary}]}
        self.add("compacted", message="", replacement_history=[kept])


class OldCodexLog(CodexLog):
    usage_first = True


class GeminiLog(Log):
    def _begin(self) -> None:
        self.lines.append({"sessionId": self.session, "projectHash": "ab12", "startTime": self._now()})

    def add(self, type: str, content: object, **fields: Any) -> Record:
        self.lines.append(
            {"id": self._id(), "timestamp": self._now(), "type": type, "content": content} | fields
        )
        return self.lines[-1]

    def user(self, text: str) -> None:
        self.add("user", [{"text": text}])

    def reply(self, text: str, *calls: Call) -> None:
        tokens = {"input": SENT, "cached": CACHED, "output": WRITTEN - 5, "thoughts": 5}
        message = self.add("gemini", text, tokens=tokens, model="gemini-2.5-pro")
        made = [
            {"id": self._id(), "name": name, "args": arguments, "status": "success", "timestamp": self._now()}
            | {"result": [{"functionResponse": {"name": name, "response": {"output": result}}}]}
            for name, arguments, result in calls
        ]
        self.lines += [{"$set": {"lastUpdated": self._now()}}, *[message | {"toolCalls": made}] * bool(made)]

    def compact(self, summary: str) -> None:
        text = f"<state_snapshot>{summary}</state_snapshot>"
        self.lines.append({"$set": {"messages": [{"id": self._id(), "type": "user", "content": text}]}})


class OpenHandsLog(Log):
    """The form from before the SDK. It records no usage for a reply that calls no tool."""

    def _begin(self) -> None:
        self._kept_from = 0

    def add(self, source: str, **fields: Any) -> None:
        self.lines.append({"id": len(self.lines), "timestamp": self._now(), "source": source} | fields)

    def user(self, text: str) -> None:
        self.add("user", action="message", args={"content": text})

    def reply(self, text: str, *calls: Call) -> None:
        if not calls:
            self.add("agent", action="message", args={"content": text})
        made = [
            {"id": self._id(), "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for name, given, _ in calls
        ]
        usage = {"prompt_tokens": SENT, "completion_tokens": WRITTEN, "cache_read_input_tokens": CACHED}
        choice = {"message": {"role": "assistant", "content": text, "tool_calls": made}}
        response = {"id": self._id(), "model": "claude-opus-4-6", "choices": [choice], "usage": usage}
        for call, (name, arguments, result) in zip(made, calls, strict=True):
            metadata = {"function_name": name, "tool_call_id": call["id"], "model_response": response}
            self.add("agent", action=name, args=arguments, tool_call_metadata=metadata)
            self.add("agent", observation=name, content=result, extras={}, tool_call_metadata=metadata)

    def compact(self, summary: str) -> None:
        ids = {"forgotten_events_start_id": self._kept_from, "forgotten_events_end_id": len(self.lines) - 1}
        self._kept_from = len(self.lines)
        self.add("agent", action="condensation", args=ids | {"summary": summary})


class OpenHandsSdkLog(Log):
    def _begin(self) -> None:
        self._calls = self._kept_from = 0

    def add(self, kind: str, source: str, **fields: Any) -> None:
        self.lines.append(
            {"id": self._id(), "timestamp": self._now(), "source": source, "kind": kind} | fields
        )

    def user(self, text: str, source: str = "user", **fields: Any) -> None:
        self.add("MessageEvent", source, llm_message={"content": [{"type": "text", "text": text}]}, **fields)

    def reply(self, text: str, *calls: Call) -> None:
        self._calls += 1
        usage = {"prompt_tokens": SENT, "cache_read_tokens": CACHED, "completion_tokens": WRITTEN}
        total = {name: count * self._calls for name, count in usage.items()}
        metrics = {"agent": {"model_name": "claude-opus-4-6", "accumulated_token_usage": total}}
        self.add(
            "ConversationStateUpdateEvent", "environment", key="stats", value={"usage_to_metrics": metrics}
        )
        response = {"llm_response_id": f"response-{self._calls}"}
        if not calls:
            self.user(text, "agent", **response)
        links = [{"tool_name": name, "tool_call_id": self._id()} for name, _, _ in calls]
        for link, (_, arguments, _) in zip(links, calls, strict=True):
            asked = {
                "thought": [{"type": "text", "text": text}],
                "tool_call": {"arguments": json.dumps(arguments)},
            }
            self.add("ActionEvent", "agent", **asked, **link, **response)
        for link, (_, _, result) in zip(links, calls, strict=True):
            seen = {"content": [{"type": "text", "text": result}]}
            self.add("ObservationEvent", "environment", observation=seen, **link)

    def compact(self, summary: str) -> None:
        ids, self._kept_from = [line["id"] for line in self.lines[self._kept_from :]], len(self.lines)
        self.add("Condensation", "environment", forgotten_event_ids=ids, summary=summary)


WRITERS: dict[str, type[Log]] = {
    "claude": ClaudeLog,
    "codex": CodexLog,
    "old-codex": OldCodexLog,
    "gemini": GeminiLog,
    "openhands": OpenHandsLog,
    "openhands-sdk": OpenHandsSdkLog,
}
