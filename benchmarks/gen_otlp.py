"""Send seeded, realistic agent traces (OTLP/HTTP protobuf, OpenInference attributes).

    python -m benchmarks.gen_otlp http://127.0.0.1:7860 --runs 200 --steps 10

A run is one AGENT root span plus, per step, one LLM span (the whole growing message
list, token counts) and one TOOL span (about 1 KB of output): 2 * steps + 1 spans.
The same arguments and --start give the same bytes.
"""

from __future__ import annotations

import argparse
import json
import random
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import httpx2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

Message = dict[str, Any]  # OpenAI chat format
Attributes = dict[str, str | int]

MS = 1_000_000
MODEL = "gpt-4o-mini"
JSON_TYPE = "application/json"
SYSTEM_PROMPT = (
    "You are an on-call engineering assistant. Investigate the problem with the tools, "
    "one call at a time. Quote evidence for each claim, never guess a figure, and finish "
    "with the cause and a proposed fix."
)
TOOLS = {"search_docs": "query", "read_file": "path", "query_logs": "filter", "run_sql": "sql"}
TOOL_SCHEMAS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": name.replace("_", " ").capitalize() + ".",
            "parameters": {
                "type": "object",
                "properties": {argument: {"type": "string"}},
                "required": [argument],
            },
        },
    }
    for name, argument in TOOLS.items()
]
words = str.split
NOUNS = words(
    "invoice order refund shipment customer session token cache index queue worker replica "
    "ledger payment webhook schema migration backup quota region tenant catalog coupon report "
    "certificate gateway partition snapshot subscription warehouse address currency contract"
)
VERBS = words(
    "rejected retried delayed duplicated archived updated skipped validated exported merged "
    "throttled restored reconciled flagged cancelled approved rebuilt expired"
)
ADJECTIVES = words(
    "stale pending nightly regional legacy primary failed partial oversized unsigned "
    "internal archived recurring manual empty shared"
)
PEOPLE = words("Amara Boris Chen Dalia Emeka Freya Goran Hana Imran Jonas Keiko Lucia")
SENTENCES = (
    "The {a} {n} was {v} after the {m} check took {k} ms.",
    "{p} noted that {k} {n} records were {v} while the {m} was {a}.",
    "Since release {d}.{e}, every {a} {n} is {v} before it reaches the {m} service.",
    "See ticket OPS-{k} for why the {n} is {v} when a {m} is {a}.",
    "Request {h} {v} the {n} on attempt {d}, leaving {e} {a} {m} entries.",
    "If the {m} stays {a} for {e} minutes, ask {p} whether the {n} can be {v}.",
)


@dataclass(frozen=True)
class Shape:
    """What each run looks like. Steps are numbered from 1; 0 switches an option off."""

    steps: int = 10
    tool_bytes: int = 1000
    window: int = 0  # keep only this many earlier steps in the prompt
    fail_every: int = 10  # in every Nth run the last tool call fails
    diverge_at: int = 0  # all runs are identical until this step's tool result
    raw_input: bool = True  # also send input.value, as the real instrumentors do


@dataclass
class Report:
    """What the server acknowledged."""

    spans: int = 0
    requests: int = 0
    wire_bytes: int = 0
    retries: int = 0
    seconds: float = 0.0


def prose(rng: random.Random, size: int) -> str:
    """Return whole sentences totalling at least `size` characters."""
    text = ""
    while len(text) < size:
        text += " " + rng.choice(SENTENCES).format(
            a=rng.choice(ADJECTIVES),
            n=rng.choice(NOUNS),
            m=rng.choice(NOUNS),
            v=rng.choice(VERBS),
            p=rng.choice(PEOPLE),
            k=rng.randrange(10, 9999),
            d=rng.randrange(1, 9),
            e=rng.randrange(2, 60),
            h=rng.randbytes(4).hex(),
        )
    return text.lstrip()


def key_values(attributes: Mapping[str, str | int]) -> list[KeyValue]:
    return [
        KeyValue(key=k, value=AnyValue(string_value=v) if isinstance(v, str) else AnyValue(int_value=v))
        for k, v in attributes.items()
    ]


def flatten(prefix: str, messages: Sequence[Message]) -> Attributes:
    """Spell messages out as OpenInference's indexed attributes."""
    flat: Attributes = {}
    for i, message in enumerate(messages):
        base = f"{prefix}.{i}.message"
        for key in ("role", "content", "tool_call_id"):
            if key in message:
                flat[f"{base}.{key}"] = message[key]
        for j, call in enumerate(message.get("tool_calls", ())):
            call_base = f"{base}.tool_calls.{j}.tool_call"
            flat[f"{call_base}.id"] = call["id"]
            flat[f"{call_base}.function.name"] = call["function"]["name"]
            flat[f"{call_base}.function.arguments"] = call["function"]["arguments"]
    return flat


def llm_attributes(prompt: Sequence[Message], reply: Message, raw_input: bool) -> Attributes:
    request = json.dumps({"model": MODEL, "messages": prompt, "tools": TOOL_SCHEMAS})
    response = json.dumps({"choices": [{"index": 0, "message": reply}]})
    tokens_in, tokens_out = len(request) // 4, len(response) // 4
    attributes: Attributes = {
        "openinference.span.kind": "LLM",
        "llm.provider": "openai",
        "llm.system": "openai",
        "llm.model_name": MODEL,
        "llm.invocation_parameters": json.dumps({"model": MODEL, "temperature": 0}),
        "llm.token_count.prompt": tokens_in,
        "llm.token_count.completion": tokens_out,
        "llm.token_count.total": tokens_in + tokens_out,
        "output.value": response,
        "output.mime_type": JSON_TYPE,
        **flatten("llm.input_messages", prompt),
        **flatten("llm.output_messages", [reply]),
    }
    for i, schema in enumerate(TOOL_SCHEMAS):
        attributes[f"llm.tools.{i}.tool.json_schema"] = json.dumps(schema)
    if raw_input:
        attributes |= {"input.value": request, "input.mime_type": JSON_TYPE}
    return attributes


def generate_run(seed: int, index: int, shape: Shape, start_ns: int) -> Iterator[Span]:
    """Yield one run's spans in the order they end, so the root comes last."""
    ids = random.Random(f"ids/{seed}/{index}")
    own = random.Random(f"text/{seed}/{index}")
    rng = random.Random(f"shared/{seed}") if shape.diverge_at else own
    trace_id, root_id = ids.randbytes(16), ids.randbytes(8)
    fails = shape.fail_every > 0 and (index + 1) % shape.fail_every == 0
    now = start_ns

    def span(name: str, start: int, attributes: Attributes, error: str = "", root: bool = False) -> Span:
        return Span(
            trace_id=trace_id,
            span_id=root_id if root else ids.randbytes(8),
            parent_span_id=b"" if root else root_id,
            name=name,
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=start,
            end_time_unix_nano=now,
            attributes=key_values(attributes),
            status=Status(code=Status.STATUS_CODE_ERROR if error else Status.STATUS_CODE_OK, message=error),
        )

    task = f"Why was the {rng.choice(ADJECTIVES)} {rng.choice(NOUNS)} {rng.choice(VERBS)} last night?"
    head: list[Message] = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": task}]
    history: list[Message] = []
    for step in range(1, shape.steps + 1):
        tool = rng.choice(list(TOOLS))
        arguments = json.dumps({TOOLS[tool]: f"{rng.choice(ADJECTIVES)} {rng.choice(NOUNS)}"})
        call_id = f"call_{rng.randbytes(6).hex()}"
        reply: Message = {
            "role": "assistant",
            "content": f"Step {step}: {prose(rng, 40)}",
            "tool_calls": [
                {"id": call_id, "type": "function", "function": {"name": tool, "arguments": arguments}}
            ],
        }
        prompt = head + (history[-2 * shape.window :] if shape.window else history)
        start, now = now, now + ids.randrange(400, 2500) * MS
        yield span("ChatCompletion", start, llm_attributes(prompt, reply, shape.raw_input))

        if step == shape.diverge_at:
            rng = own
        error = f"TimeoutError: {tool} gave no answer in 30 s" if fails and step == shape.steps else ""
        output = error or f"Result {step}: {prose(rng, shape.tool_bytes - 50)}"
        start, now = now, now + (30_000 if error else ids.randrange(20, 600)) * MS
        tool_span = span(
            tool,
            start,
            {
                "openinference.span.kind": "TOOL",
                "tool.name": tool,
                "tool.id": call_id,
                "input.value": arguments,
                "input.mime_type": JSON_TYPE,
                "output.value": output,
            },
            error,
        )
        if error:
            kind, _, detail = error.partition(": ")
            exception = key_values({"exception.type": kind, "exception.message": detail})
            tool_span.events.add(name="exception", time_unix_nano=now, attributes=exception)
        yield tool_span
        history += [reply, {"role": "tool", "tool_call_id": call_id, "content": output}]

    root: Attributes = {"openinference.span.kind": "AGENT", "input.value": task}
    if not fails:
        root["output.value"] = prose(rng, 200)
    name = "agent-run" if shape.diverge_at else f"agent-run-{index}"  # MLflow pairs spans by name
    yield span(name, start_ns, root, "Agent stopped" if fails else "", root=True)


def generate(runs: int, shape: Shape, seed: int, start_ns: int) -> Iterator[Span]:
    for index in range(runs):
        yield from generate_run(seed, index, shape, start_ns + index * 1000 * MS)


def encode(
    spans: Iterable[Span], project: str, max_spans: int = 512, max_bytes: int = 4_000_000
) -> Iterator[tuple[bytes, int]]:
    """Yield (request body, span count). 512 is the OpenTelemetry SDK's default batch."""

    def pack(batch: list[Span]) -> tuple[bytes, int]:
        request = ExportTraceServiceRequest()
        resource = request.resource_spans.add()
        names = {"service.name": project, "openinference.project.name": project}
        resource.resource.attributes.extend(key_values(names))
        resource.scope_spans.add().spans.extend(batch)
        return request.SerializeToString(), len(batch)

    batch: list[Span] = []
    size = 0
    for span in spans:
        if batch and (len(batch) == max_spans or size + span.ByteSize() > max_bytes):
            yield pack(batch)
            batch, size = [], 0
        batch.append(span)
        size += span.ByteSize()
    if batch:
        yield pack(batch)


def send(
    url: str, bodies: Iterable[tuple[bytes, int]], headers: Mapping[str, str], max_seconds: float
) -> Report:
    """Post the bodies in turn, retrying on 429 and 503 until the time limit."""
    endpoint = url.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    report = Report()
    with httpx2.Client(
        headers={"content-type": "application/x-protobuf", **headers}, trust_env=False
    ) as client:
        started = time.monotonic()
        for body, count in bodies:
            while True:
                left = max_seconds - (time.monotonic() - started)
                if left <= 0:
                    raise TimeoutError(f"time limit reached after {report.spans} spans")
                response = client.post(endpoint, content=body, timeout=left)
                if response.status_code not in (429, 503):
                    break
                report.retries += 1
                time.sleep(0.5)
            response.raise_for_status()
            report.spans += count
            report.requests += 1
            report.wire_bytes += len(body)
        report.seconds = round(time.monotonic() - started, 3)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("url", help="server address, with or without /v1/traces")
    add("--runs", type=int, default=1)
    add("--steps", type=int, default=10)
    add("--seed", type=int, default=0, help="also fixes the ids: change it to send new runs")
    add("--project", default="default")
    add("--tool-bytes", type=int, default=1000, help="approximate size of a tool result")
    add("--window", type=int, default=0, help="keep only the last N steps in each prompt")
    add("--fail-every", type=int, default=10, help="every Nth run fails (0: none)")
    add("--diverge-at", type=int, default=0, help="runs first differ at this step's tool result")
    add("--no-raw-input", action="store_true", help="omit input.value on LLM spans")
    add("--start", type=int, help="Unix time of the first run (default: 10 minutes ago)")
    add(
        "--header", action="append", default=[], metavar="NAME=VALUE", help="MLflow: x-mlflow-experiment-id=0"
    )
    add("--max-seconds", type=float, default=200)
    args = parser.parse_args()
    if any("=" not in header for header in args.header):
        parser.error("--header takes NAME=VALUE")

    shape = Shape(
        args.steps, args.tool_bytes, args.window, args.fail_every, args.diverge_at, not args.no_raw_input
    )
    start = int(time.time()) - 600 if args.start is None else args.start
    # Built in full first, so that the report times the server and not the generator.
    bodies = list(encode(generate(args.runs, shape, args.seed, start * 1000 * MS), args.project))
    try:
        report = send(args.url, bodies, dict(h.split("=", 1) for h in args.header), args.max_seconds)
    except (httpx2.HTTPError, TimeoutError) as error:
        sys.exit(f"error: {error}")
    print(json.dumps(asdict(report)))


if __name__ == "__main__":
    main()
