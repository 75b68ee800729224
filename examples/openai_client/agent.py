"""A shop's agent on the plain openai client: python agent.py 'Refund order 12'"""

import json
import os
import sys

from openai import OpenAI

MODEL = os.environ.get("MODEL", "gpt-5-mini")
POLICY = (
    "Step 1: call look_up_order, to learn what was paid. "
    "Step 2: only if the order was returned, call refund. Step 3: say briefly what happened."
)
ORDERS = {
    12: "Order 12: a desk lamp, paid 40 dollars, returned on 3 May.",
    15: "Order 15: a kettle, paid 25 dollars, not returned.",
}


def look_up_order(order: int) -> str:
    """Says what was ordered, what was paid and whether it was returned."""
    return ORDERS.get(order, "Order not found")


def refund(order: int, dollars: int) -> str:
    """Pays back the amount that look_up_order gave. Never call it first."""
    return f"Refunded {dollars} dollars for order {order}."


TOOLS = {"look_up_order": look_up_order, "refund": refund}


def schema(name: str, *arguments: str) -> dict:
    properties = {argument: {"type": "integer"} for argument in arguments}
    parameters = {"type": "object", "properties": properties, "required": list(arguments)}
    function = {"name": name, "description": TOOLS[name].__doc__, "parameters": parameters}
    return {"type": "function", "function": function}


def use_tool(call_id: str, name: str, arguments: str) -> dict:
    return {"role": "tool", "tool_call_id": call_id, "content": TOOLS[name](**json.loads(arguments))}


def solve(task: str) -> str:
    client = OpenAI()
    tools = [schema("look_up_order", "order"), schema("refund", "order", "dollars")]
    messages = [{"role": "system", "content": POLICY}, {"role": "user", "content": task}]
    for _ in range(10):
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.model_dump(exclude_none=True))
        messages += [use_tool(c.id, c.function.name, c.function.arguments) for c in reply.tool_calls]
    raise RuntimeError("No answer after ten model calls.")


if __name__ == "__main__":
    print(solve(sys.argv[1]))
