"""Runs one tool loop through each API, whole and streamed, with the providers' own clients."""

import json

import anthropic
import openai

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
ORDER = "Order 12: a lamp"
gpt, claude = openai.OpenAI(), anthropic.Anthropic()


def chat(task, streams):
    tools = [{"type": "function", "function": {"name": "get_order", "parameters": SCHEMA}}]
    asked = {"model": "gpt", "messages": [{"role": "user", "content": task}], "tools": tools}
    while True:
        if streams:
            with gpt.chat.completions.stream(**asked, stream_options={"include_usage": True}) as stream:
                whole = stream.get_final_completion()
        else:
            whole = gpt.chat.completions.create(**asked)
        assert whole.usage.prompt_tokens
        if not (reply := whole.choices[0].message).tool_calls:
            return reply.content
        assert json.loads(reply.tool_calls[0].function.arguments) == {"id": 12}
        asked["messages"] += [
            reply,
            {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": ORDER},
        ]


def responses(task, streams):
    tools = [{"type": "function", "name": "get_order", "parameters": SCHEMA}]
    asked = {"model": "gpt", "input": task, "tools": tools}
    while True:
        if streams:
            with gpt.responses.stream(**asked) as stream:
                reply = stream.get_final_response()
        else:
            reply = gpt.responses.create(**asked)
        if (call := reply.output[-1]).type != "function_call":
            return reply.output_text
        assert json.loads(call.arguments) == {"id": 12}
        asked["previous_response_id"] = reply.id
        asked["input"] = [{"type": "function_call_output", "call_id": call.call_id, "output": ORDER}]


def messages(task, streams):
    tools = [{"name": "get_order", "input_schema": SCHEMA}]
    asked = {
        "model": "claude",
        "max_tokens": 99,
        "system": "Be brief.",
        "messages": [{"role": "user", "content": task}],
        "tools": tools,
    }
    while True:
        if streams:
            with claude.messages.stream(**asked) as stream:
                reply = stream.get_final_message()
        else:
            reply = claude.messages.create(**asked)
        if reply.stop_reason != "tool_use":
            return reply.content[-1].text
        assert reply.content[-1].input == {"id": 12}
        result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": ORDER}
        asked["messages"] += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": [result]},
        ]


for api in (chat, responses, messages):
    for streams in (False, True):
        print(api(f"Look at order 12, through {api.__name__}, {streams}.", streams))
