"""A LangGraph graph of two nodes, traced by OpenInference. See docs/guides/own-agent.md."""

import os

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


@tool
def population(town: str) -> int:
    """How many people live in a town."""
    return {"Arden": 48210, "Brill": 31975}[town]


@tool
def subtract(a: int, b: int) -> int:
    """a minus b."""
    return a - b


def main() -> None:
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    LangChainInstrumentor().instrument(tracer_provider=provider)

    tools = [population, subtract]
    model = ChatOpenAI(model=os.environ["MODEL"], temperature=0).bind_tools(tools)

    def assistant(state: MessagesState) -> MessagesState:
        return {"messages": [model.invoke([("system", "Use the tools. Never guess."), *state["messages"]])]}

    graph = StateGraph(MessagesState)
    graph.add_node("assistant", assistant)
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "assistant")
    graph.add_conditional_edges("assistant", tools_condition)
    graph.add_edge("tools", "assistant")

    question = "How many more people live in Arden than in Brill?"
    state = graph.compile(name="census").invoke({"messages": [("user", question)]})
    print(state["messages"][-1].content)
    provider.shutdown()


if __name__ == "__main__":
    main()
