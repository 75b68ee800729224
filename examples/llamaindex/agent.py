"""A shop's agent on LlamaIndex, streamed: python agent.py 'Refund order 12'"""

import asyncio
import os
import sys

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai_like import OpenAILike

MODEL = os.environ.get("MODEL", "gpt-5-mini")
POLICY = "Look an order up first. Refund it only if it was returned. Answer in one sentence."
ORDERS = {
    12: "Order 12: a desk lamp, paid 40 dollars, returned on 3 May.",
    15: "Order 15: a kettle, paid 25 dollars, not returned.",
}


def look_up_order(order: int) -> str:
    """Says what was ordered, what was paid and whether it was returned."""
    return ORDERS.get(order, "Order not found")


def refund(order: int, dollars: int) -> str:
    """Pays money back for an order."""
    return f"Refunded {dollars} dollars for order {order}."


async def solve(task: str) -> str:
    model = OpenAILike(
        model=MODEL,
        is_chat_model=True,
        is_function_calling_model=True,
        # A streamed reply has no token counts unless the request asks for them.
        additional_kwargs={"stream_options": {"include_usage": True}},
    )
    agent = FunctionAgent(name="shop", llm=model, tools=[look_up_order, refund], system_prompt=POLICY)
    return str(await agent.run(task))


if __name__ == "__main__":
    print(asyncio.run(solve(sys.argv[1])))
