"""OpenAI's Chat Completions."""

import time
from collections.abc import Callable, Iterator

from playground.models.remote.streams import DONE
from playground.parsing.loose_json import Record, count, first, record, records, string
from playground.recorder.apis.common import Api, Assembler, event, own_id
from storage.records import Message, Usage

_SAID_ONCE = ("role", "id", "type", "format", "signature", "finish_reason")


def _merge(whole: Record, delta: Record) -> None:
    """Adds a delta to what came before it. Texts and lists grow, and other values are replaced."""
    for key, value in delta.items():
        old = whole.get(key)
        if isinstance(value, dict):
            whole[key] = record(old)
            _merge(whole[key], value)
        elif isinstance(value, list):
            whole[key] = old if isinstance(old, list) else []
            whole[key] += value
        elif isinstance(value, str) and isinstance(old, str):
            repeated = key in _SAID_ONCE or (key == "name" and value == old)
            whole[key] = (old or value) if repeated else old + value
        elif value is not None or key not in whole:
            whole[key] = value


class ChatAssembler(Assembler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__(show)
        self._fields: Record = {}
        self._choices: dict[int, Record] = {}
        self._calls: dict[tuple[int, int | None], Record] = {}

    def take(self, event: Record) -> None:
        if event is DONE:
            self.ended = True
            return
        self._fields |= {key: value for key, value in event.items() if value and key != "obfuscation"}
        for part in records(event.get("choices")):
            index, delta = count(part, "index") or 0, record(first(part, "delta", "message"))
            choice = self._choices.setdefault(index, {"message": {"role": "assistant", "content": None}})
            _merge(choice, {key: value for key, value in part.items() if key not in ("delta", "message")})
            _merge(choice["message"], {key: value for key, value in delta.items() if key != "tool_calls"})
            for fragment in records(delta.get("tool_calls")):
                self._add_call(index, fragment)
            if not index:
                self.show(string(first(delta, "content", "reasoning_content", "reasoning")))

    def _add_call(self, choice: int, fragment: Record) -> None:
        """Some servers give every call the same index, or none, so a new id starts a new call too."""
        key = choice, count(fragment, "index")
        call = self._calls.get(key)
        if call is None or (
            first(fragment, "function.name") and first(fragment, "id") not in (None, call.get("id"))
        ):
            call = self._calls[key] = {"type": fragment.get("type") or "function"}
            self._choices[choice]["message"].setdefault("tool_calls", []).append(call)
        _merge(call, {name: value for name, value in fragment.items() if name != "index"})

    def body(self) -> Record:
        choices = [self._choices[index] | {"index": index} for index in sorted(self._choices)]
        return self._fields | {"object": "chat.completion", "choices": choices}


class ChatCompletions(Api):
    name, path, assembler = "chat", "/chat/completions", ChatAssembler

    def reply_items(self, body: Record) -> list[object] | None:
        choices = records(body.get("choices"))
        return (
            [{"role": "assistant", "content": None} | record(choices[0].get("message"))] if choices else None
        )

    def finish_reason(self, body: Record) -> str:
        return string(next(iter(records(body.get("choices"))), {}).get("finish_reason"))

    def response(self, fields: Record, message: Message, usage: Usage, cut_off: bool) -> Record:
        reply: Record = {"role": "assistant", "content": message.content or (None if message.calls else "")}
        functions = [{"name": call.name, "arguments": call.arguments or "{}"} for call in message.calls]
        finish = "length" if cut_off else "stop"
        if functions and fields.get("functions") and not fields.get("tools"):
            reply["function_call"], finish = functions[0], "function_call"
        elif functions:
            pairs = zip(message.calls, functions, strict=True)
            reply["tool_calls"] = [{"id": call.id, "type": "function", "function": f} for call, f in pairs]
            finish = "length" if cut_off else "tool_calls"
        return {
            "id": own_id("chatcmpl"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": string(fields.get("model")),
            "choices": [{"index": 0, "message": reply, "logprobs": None, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.input_tokens + usage.output_tokens,
            },
        }

    def events(self, fields: Record, body: Record) -> Iterator[bytes]:
        shared = {key: value for key, value in body.items() if key not in ("choices", "usage")}
        shared["object"] = "chat.completion.chunk"
        for index, choice in enumerate(records(body.get("choices"))):
            message = record(choice.get("message"))
            deltas = [{key: value for key, value in message.items() if key != "tool_calls"}]
            calls = enumerate(records(message.get("tool_calls")))
            deltas += [{"tool_calls": [call | {"index": place}]} for place, call in calls]
            parts: list[Record] = [{"delta": delta, "finish_reason": None} for delta in deltas]
            parts[0]["logprobs"] = choice.get("logprobs")
            for part in (*parts, {"delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}):
                yield event(shared | {"choices": [{"index": index} | part]}, named=False)
        if first(fields, "stream_options.include_usage") and body.get("usage"):
            yield event(shared | {"choices": [], "usage": body["usage"]}, named=False)
        yield b"data: [DONE]\n\n"
