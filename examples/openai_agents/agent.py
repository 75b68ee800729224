"""Two agents and a hand-over on the OpenAI Agents SDK, streamed: python agent.py 'Refund order 12'"""

import asyncio
import os
import sys

from agents import Agent, Runner, function_tool

MODEL = os.environ.get("MODEL", "gpt-5-mini")
POLICY = "Look an order up first. Refund it only if it was returned. Answer in one sentence."
ORDERS = {
    12: "Order 12: a desk lamp, paid 40 dollars, returned on 3 May.",
    15: "Order 15: a kettle, paid 25 dollars, not returned.",
}


@function_tool
def look_up_order(order: int) -> str:
    """Says what was ordered, what was paid and whether it was returned."""
    return ORDERS.get(order, "Order not found")


@function_tool
def refund(order: int, dollars: int) -> str:
    """Pays money back for an order."""
    return f"Refunded {dollars} dollars for order {order}."


async def solve(task: str) -> str:
    clerk = Agent(name="clerk", instructions=POLICY, tools=[look_up_order, refund], model=MODEL)
    desk = Agent(name="desk", instructions="Pass refunds to the clerk.", handoffs=[clerk], model=MODEL)
    result = Runner.run_streamed(desk, task)
    async for _ in result.stream_events():
        pass
    return result.final_output


if __name__ == "__main__":
    print(asyncio.run(solve(sys.argv[1])))
