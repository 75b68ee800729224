"""A shop's clerk and a writer as a CrewAI crew: python agent.py 'Refund order 12'"""

import os
import sys

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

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
    model = LLM(model=MODEL, provider="openai")
    tools = [look_up_order, refund]
    clerk = Agent(role="Clerk", goal="Settle refunds", backstory=POLICY, tools=tools, llm=model)
    writer = Agent(role="Writer", goal="Answer the customer", backstory="You write plainly.", llm=model)
    settle = Task(description="{task}", expected_output="What was done.", agent=clerk)
    report = Task(description="Tell the customer.", expected_output="One sentence.", agent=writer)
    crew = Crew(name="shop", agents=[clerk, writer], tasks=[settle, report], tracing=False)
    return str(crew.kickoff(inputs={"task": task}))


if __name__ == "__main__":
    print(solve(sys.argv[1]))
