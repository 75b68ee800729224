"""The command `diff`."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument

from playground.analysis.diff.steps import align_steps
from playground.cli.options import Json, opened
from playground.cli.output import say
from playground.service.diff_text import changed_settings, diff_lines, differing_parts, first_difference
from playground.service.resend import narrow_to_resent_call
from playground.service.run_json import run_document
from storage.records import Trace


def print_diff(traces: Sequence[Trace], as_json: bool) -> None:
    rows = align_steps(traces)
    if not as_json:
        say("\n".join(diff_lines(traces, rows)))
        return
    first = first_difference(rows)
    document = {
        **_sides([run_document(trace.run) for trace in traces]),
        "first_difference": first and _sides(first.numbers),
        "settings": {name: _sides(pair) for name, pair in changed_settings(traces).items()},
        "rows": [_sides(row.numbers) | {"state": row.state, "in": differing_parts(row)} for row in rows],
    }
    print(json.dumps(document, indent=2))


def _sides(pair: Sequence[Any]) -> dict[str, Any]:
    return dict(zip("ab", pair, strict=True))


def diff(
    a: Annotated[str, Argument(metavar="A", help="A run's id, or the start of it.")],
    b: Annotated[str, Argument(metavar="B", help="The run to compare it with.")],
    as_json: Json = False,
) -> None:
    """Line up two runs, and show where they differ."""
    with opened() as playground, playground.store.db.hiding_secrets():
        print_diff(narrow_to_resent_call([playground.store.trace(a), playground.store.trace(b)]), as_json)
