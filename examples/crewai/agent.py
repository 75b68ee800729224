"""A CrewAI researcher and writer, traced by OpenInference. See docs/guides/own-agent.md."""

import os

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from openinference.instrumentation.crewai import CrewAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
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
    # The first records crews, agents and tools; only the second records the model calls.
    CrewAIInstrumentor().instrument(tracer_provider=provider)
    OpenAIInstrumentor().instrument(tracer_provider=provider)

    model = LLM(model=os.environ["MODEL"], provider="openai", temperature=0)
    researcher = Agent(
        role="Researcher",
        goal="Find exact figures",
        backstory="You use the tools and never guess.",
        tools=[population, subtract],
        llm=model,
    )
    writer = Agent(role="Writer", goal="Report findings", backstory="You write plainly.", llm=model)
    research = Task(description="{question}", expected_output="The figures.", agent=researcher)
    report = Task(description="Report what was found.", expected_output="One sentence.", agent=writer)

    crew = Crew(name="census", agents=[researcher, writer], tasks=[research, report], tracing=False)
    print(crew.kickoff(inputs={"question": "How many more people live in Arden than in Brill?"}))
    provider.shutdown()


if __name__ == "__main__":
    main()
