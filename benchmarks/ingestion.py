"""Taking in OTLP, beside MLflow on the same machine and the same bytes.

    python -m venv .venv-mlflow && .venv-mlflow/bin/pip install mlflow
    python -m benchmarks.ingestion --mlflow .venv-mlflow

Each measurement starts a new server on an empty database. Without --mlflow, only ours is measured.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import median

from benchmarks.gen_otlp import Shape, encode, generate
from benchmarks.servers import OURS, TIMEOUT_SECONDS, Bodies, Product, first_trace, mlflow_in, serving
from playground.runtime.spec import RunSpec
from playground.service.playground import Playground
from playground.traces.exporters import export
from playground.traces.otlp import wire


@cache
def load(runs: int, steps: int, seed: int) -> Bodies:
    return list(encode(generate(runs, Shape(steps), seed, time.time_ns() - 600 * 10**9), "default"))


def speeds(product: Product) -> dict[str, float]:
    """Times ingestion and opening a run. A first small run warms the server up, and is the one opened."""
    first, alone, watched = load(1, 10, 0), load(200, 10, 1), load(200, 10, 2)
    trace_id = first_trace(first[0][0])
    with serving(product) as server, ThreadPoolExecutor(1) as pool:
        server.ingest(first)
        idle = [server.seconds_to_open(trace_id) for _ in range(21)][1:]
        spent = server.processor_seconds()
        seconds = server.ingest(alone)
        spent = server.processor_seconds() - spent
        taking, busy = pool.submit(server.ingest, watched), []
        while not taking.done():
            busy.append(server.seconds_to_open(trace_id))
            time.sleep(0.05)
        taking.result()
    return {
        "seconds": seconds,
        "spent": spent,
        "idle": median(idle),
        "busy": median(busy),
        "worst": max(busy),
    }


def sizes(product: Product) -> dict[str, float]:
    with serving(product) as server:
        empty = server.settled_size()
        seconds = server.ingest(load(1, 200, 0))
        return {"long": seconds, "empty": empty, "serving": server.size(), "settled": server.settled_size()}


def accepts_export(mlflow: Product) -> str:
    """Posts a run of our own as `export` writes it, and again as protobuf, and reads it back."""
    rules = [("Observation", "Final Answer: 4"), ("", "Action: calculator[2+2]")]
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Playground(Path(folder))) as playground,
        serving(mlflow) as server,
    ):
        script = Path(folder) / "script.json"
        script.write_text(json.dumps([{"match": match, "reply": reply} for match, reply in rules]))
        spec = RunSpec(task="What is 2+2?", model=f"script:{script}", strategy="react", tools=("calculator",))
        verdicts = []
        for form in ("json", "x-protobuf"):
            run = playground.wait(playground.start(spec), TIMEOUT_SECONDS)
            text = export(playground.store, "otlp", [run.id])
            request = wire.from_json(json.loads(text))
            body = text if form == "json" else request.SerializeToString()
            headers = mlflow.headers | {"content-type": f"application/{form}"}
            server.client.post("/v1/traces", content=body, headers=headers).raise_for_status()
            page = server.client.get(mlflow.run_page + first_trace(request.SerializeToString()))
            trace = page.raise_for_status().json()["trace"]
            sent = len(request.resource_spans[0].scope_spans[0].spans)
            state = trace["trace_info"]["state"]
            verdicts.append(f"as {form.removeprefix('x-')}, {len(trace['spans'])} of {sent} spans, {state}")
    return "; ".join(verdicts)


ROWS = {
    "seconds": ("`--runs 200 --steps 10`, until committed", 1, "{:.2f} s"),
    "spent": ("the processor time that took", 1, "{:.2f} s"),
    "idle": ("opening a run of 21 spans, idle", 1e3, "{:.0f} ms"),
    "busy": ("the same during ingestion, median", 1e3, "{:.0f} ms"),
    "worst": ("the same during ingestion, slowest", 1e3, "{:.0f} ms"),
    "long": ("`--steps 200`, until committed", 1, "{:.2f} s"),
    "serving": ("`--steps 200`, on disk straight afterwards", 1e-6, "{:.2f} MB"),
    "settled": ("the same after a checkpoint", 1e-6, "{:.2f} MB"),
    "empty": ("of which the empty database", 1e-6, "{:.2f} MB"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mlflow", type=Path, metavar="FOLDER", help="a virtual environment with MLflow")
    parser.add_argument("--repeats", type=int, default=3, help="each figure is the median of so many")
    arguments = parser.parse_args()
    products = [OURS, *([mlflow_in(arguments.mlflow)] if arguments.mlflow else [])]
    # In turn, so that a change in the machine's load falls on both.
    rounds = [[speeds(product) | sizes(product) for product in products] for _ in range(arguments.repeats)]
    figures = [{key: median(one[key] for one in own) for key in ROWS} for own in zip(*rounds, strict=True)]
    print("| |", " | ".join(product.name for product in products), "|")
    print("|---" * (len(products) + 1) + "|")
    for key, (label, scale, form) in ROWS.items():
        print(f"| {label} |", " | ".join(form.format(own[key] * scale) for own in figures), "|")
    if arguments.mlflow:
        ratios = ", ".join(f"{theirs['seconds'] / ours['seconds']:.1f}" for ours, theirs in rounds)
        ratio = figures[1]["seconds"] / figures[0]["seconds"]
        print(f"\nWe commit the 4,200 spans {ratio:.1f} times as fast (by round: {ratios}).", flush=True)
        print(f"MLflow gives back our export: {accepts_export(products[1])}.")


if __name__ == "__main__":
    main()
