"""The command `label`."""

import json
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from playground.cli.filters import Outcome, Search, Since, Until, query_of
from playground.cli.options import Json, parse_labels, stored
from playground.cli.output import progress, say
from playground.errors import UsageError
from playground.formatting import labels_text, plural
from storage.labels import LabelSet, checked, parse_number
from storage.records import LabelValue
from storage.runs import Query


def label(
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="RUN... K=V...", help="Runs, and the labels to give them. K= removes one."),
    ] = None,
    score: Annotated[list[str] | None, Option(metavar="K=N", help="A score to give. Repeatable.")] = None,
    remove: Annotated[
        list[str] | None, Option(metavar="K", help="A label or score to remove. Repeatable.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="K=V", help="In place of ids: every run with this label. Repeatable."),
    ] = None,
    search: Search = "",
    since: Since = "",
    until: Until = "",
    outcome: Outcome = "",
    as_json: Json = False,
) -> None:
    """Give runs labels and scores, or remove them. With none to give, show those that the runs have."""
    values: dict[str, LabelValue | None] = dict(checked(name, None) for name in remove or ())
    values |= parse_labels([one for one in arguments or () if "=" in one], removable=True)
    for name, text in parse_labels(score).items():
        if (number := parse_number(text)) is None:
            raise UsageError(f"The score {name!r} is not a number.")
        values[name] = number
    store, names = stored(), [one for one in arguments or () if "=" not in one]
    query = query_of(store, search, where, since, until, outcome)
    if bool(names) == (query != Query()):
        raise UsageError("Name the runs either by their ids, or by a filter such as --where version=1.")
    ids = list(dict.fromkeys(store.runs.get(name).id for name in names)) or store.runs.ids(query)
    if not ids:
        raise UsageError("No run matches that filter.")
    if values:
        progress(f"Changed {store.labels.put(ids, values):,} of {plural(len(ids), 'run')}.")
    with store.db.hiding_secrets():
        runs = map(store.runs.read, ids)
        if as_json:
            print(json.dumps([{"id": run.id, **asdict(LabelSet.of(run))} for run in runs], indent=2))
        elif names or not values:
            for run in runs:
                say(f"{run.id}  {labels_text(run) or 'no labels'}")
