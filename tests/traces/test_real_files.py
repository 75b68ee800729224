"""Real files of spans and recordings, against figures that were worked out apart from our readers."""

import json
import os
from pathlib import Path

import pytest

from playground.analysis.turns import turns_of
from tests.traces.files import traces

LOGS = Path(os.environ.get("PLAYGROUND_TEST_DATA", "missing"), "logs")
pytestmark = pytest.mark.skipif(not LOGS.is_dir(), reason="PLAYGROUND_TEST_DATA has no logs.")


@pytest.mark.parametrize("folder", ["jaeger", "mlflow", "otel-python", "har"])
def test_real_files_give_their_expected_figures(store, folder):
    figures = json.loads((LOGS / "expected.json").read_bytes())
    paths = sorted((LOGS / folder).iterdir())
    assert paths
    for path in paths:
        (trace,) = traces(store, path.read_bytes())
        run, expected = trace.run, figures[f"{folder}/{path.name}"]
        found = {
            **{
                name: getattr(run, name)
                for name in ("model_calls", "tool_calls", "input_tokens", "output_tokens")
            },
            "cached_read_tokens": sum(step.usage.cached_tokens or 0 for step in trace.steps if step.usage),
            "user_turns": len(turns_of(trace)),
            "first_user": run.task[:40],
            "last_assistant": run.answer.strip()[:40],
        }
        assert found == {name: found[name] if expected[name] is None else expected[name] for name in found}, (
            path
        )
