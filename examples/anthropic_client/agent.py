"""A shop's agent on the anthropic client's tool runner, streamed: python agent.py 'Refund order 12'"""

import os
import sys

from anthropic import Anthropic, beta_tool

MODEL = os.environ.get("MODEL", "claude-haiku-4-5")
POLICY = "Look an order up first. Refund it only if it was returned. Answer in one sentence."
ORDERS = {
    12: "Order 12: a desk lamp, paid 40 dollars, returned on 3 May.",
    15: "Order 15: a kettle, paid 25 dollars, not returned.",
}


@beta_tool
def look_up_order(order: int) -> str:
    """Says what was ordered, what was paid and whether it was returned."""
    return ORDERS.get(order, "Order not found")


@beta_tool
def refund(order: int, dollars: int) -> str:
    """Pays money back for an order."""
    return f"Refunded {dollars} dollars for order {order}."


def solve(task: str) -> str:
    runner = Anthropic().beta.messages.tool_runner(
        model=MODEL,
        max_tokens=1024,
        system=POLICY,
        messages=[{"role": "user", "content": task}],
        tools=[look_up_order, refund],
        stream=True,
    )
    return runner.until_done().content[-1].text


if __name__ == "__main__":
    print(solve(sys.argv[1]))
