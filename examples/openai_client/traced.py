"""Runs agent.py with OpenTelemetry's own instrumentation, which sends its spans to the playground.

That records the model calls. The spans for the agent and its tools are written here, in the same GenAI
conventions.
"""

import os
import sys

import agent
from agent import use_tool
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

tracer = trace.get_tracer("shop")


def use_tool_in_span(call_id: str, name: str, arguments: str) -> dict:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": arguments,
    }
    with tracer.start_as_current_span(f"execute_tool {name}", attributes=attributes) as span:
        result = use_tool(call_id, name, arguments)
        span.set_attribute("gen_ai.tool.call.result", result["content"])
        return result


if __name__ == "__main__":
    # Without this, the instrumentation puts no message text in its spans.
    os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "span_only")
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    OpenAIInstrumentor().instrument()
    agent.use_tool = use_tool_in_span

    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "shop"}
    with tracer.start_as_current_span("invoke_agent shop", attributes=attributes):
        print(agent.solve(sys.argv[1]))
    provider.shutdown()
