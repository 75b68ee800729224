"""A LlamaIndex function-calling agent, traced by OpenInference. See docs/guides/own-agent.md."""

import asyncio
import os

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai_like import OpenAILike
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def population(town: str) -> int:
    """How many people live in a town."""
    return {"Arden": 48210, "Brill": 31975}[town]


def subtract(a: int, b: int) -> int:
    """a minus b."""
    return a - b


async def main() -> None:
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    LlamaIndexInstrumentor().instrument(tracer_provider=provider)

    model = OpenAILike(
        model=os.environ["MODEL"],
        api_base=os.environ["OPENAI_BASE_URL"],
        api_key=os.environ["OPENAI_API_KEY"],
        is_chat_model=True,
        is_function_calling_model=True,
        temperature=0,
    )
    agent = FunctionAgent(
        name="census",
        llm=model,
        tools=[population, subtract],
        system_prompt="Use the tools. Never guess.",
        # A streamed reply has no token counts unless the request asks for them.
        streaming=False,
    )
    print(await agent.run("How many more people live in Arden than in Brill?"))
    provider.shutdown()


if __name__ == "__main__":
    asyncio.run(main())
