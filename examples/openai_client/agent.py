"""A tool loop on the plain openai client, traced by OpenTelemetry's own instrumentation.

That records the model calls. The spans for the agent and its tools are written here, in the same
GenAI conventions. See docs/guides/own-agent.md.
"""

import json
import os

from openai import OpenAI
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

tracer = trace.get_tracer("census")


def population(town: str) -> int:
    """How many people live in a town."""
    return {"Arden": 48210, "Brill": 31975}[town]


def subtract(a: int, b: int) -> int:
    """a minus b."""
    return a - b


TOOLS = {"population": population, "subtract": subtract}


def schema(name: str, **types: str) -> dict:
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    function = {"name": name, "description": TOOLS[name].__doc__, "parameters": parameters}
    return {"type": "function", "function": function}


def use(call_id: str, name: str, arguments: str) -> str:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": arguments,
    }
    with tracer.start_as_current_span(f"execute_tool {name}", attributes=attributes) as span:
        result = str(TOOLS[name](**json.loads(arguments)))
        span.set_attribute("gen_ai.tool.call.result", result)
        return result


def solve(question: str) -> str:
    client = OpenAI()
    tools = [schema("population", town="string"), schema("subtract", a="integer", b="integer")]
    messages = [
        {"role": "system", "content": "Use the tools. Never guess."},
        {"role": "user", "content": question},
    ]
    for _ in range(10):
        response = client.chat.completions.create(model=os.environ["MODEL"], messages=messages, tools=tools)
        reply = response.choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = use(call.id, call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise RuntimeError("No answer after ten model calls.")


def main() -> None:
    # Without this, the instrumentation puts no message text in its spans.
    os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "span_only")
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    OpenAIInstrumentor().instrument()

    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "census"}
    with tracer.start_as_current_span("invoke_agent census", attributes=agent):
        print(solve("How many more people live in Arden than in Brill?"))
    provider.shutdown()


if __name__ == "__main__":
    main()
