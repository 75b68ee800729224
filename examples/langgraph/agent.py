"""A shop's agent as a LangGraph graph of two nodes: python agent.py 'Refund order 12'"""

import os
import sys

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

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
    tools = [look_up_order, refund]
    model = ChatOpenAI(model=MODEL).bind_tools(tools)

    def assistant(state: MessagesState) -> MessagesState:
        return {"messages": [model.invoke([("system", POLICY), *state["messages"]])]}

    graph = StateGraph(MessagesState)
    graph.add_node("assistant", assistant)
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "assistant")
    graph.add_conditional_edges("assistant", tools_condition)
    graph.add_edge("tools", "assistant")
    return graph.compile(name="shop").invoke({"messages": [("user", task)]})["messages"][-1].content


if __name__ == "__main__":
    print(solve(sys.argv[1]))
