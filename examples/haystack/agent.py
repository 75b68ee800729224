"""A shop's agent on Haystack: python agent.py 'Refund order 12'"""

import os
import sys

from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import tool

MODEL = os.environ.get("MODEL", "gpt-5-mini")
POLICY = "Look an order up first. Refund it only if it was returned. Answer in one sentence."
ORDERS = {
    12: "Order 12: a desk lamp, paid 40 dollars, returned on 3 May.",
    15: "Order 15: a kettle, paid 25 dollars, not returned.",
}


@tool
def look_up_order(order: int) -> str:
    """Says what was ordered, what was paid and whether it was returned."""
    return ORDERS.get(order, "Order not found")


@tool
def refund(order: int, dollars: int) -> str:
    """Pays money back for an order."""
    return f"Refunded {dollars} dollars for order {order}."


def solve(task: str) -> str:
    model = OpenAIChatGenerator(model=MODEL)
    agent = Agent(chat_generator=model, tools=[look_up_order, refund], system_prompt=POLICY)
    return agent.run(messages=[ChatMessage.from_user(task)])["last_message"].text


if __name__ == "__main__":
    print(solve(sys.argv[1]))
