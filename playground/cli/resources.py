"""The commands `list` and `upload`, for the things that a run can use."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from playground import datasets
from playground.cli.options import Assume, Json, McpConfig, ToolsFiles, add_tools, opened
from playground.cli.output import print_choices, print_uploads, progress
from playground.loaders.review import Review, parse_answers
from playground.service import registry, teams, uploads


class Resource(StrEnum):
    strategies = "strategies"
    memories = "memories"
    tools = "tools"
    teams = "teams"
    tasks = "tasks"


def list_(
    what: Resource, tools_file: ToolsFiles = None, mcp_config: McpConfig = None, as_json: Json = False
) -> None:
    """List the strategies, memories, tools, teams or task sets."""
    add_tools(tools_file, mcp_config)
    if what == Resource.teams:
        with opened() as playground:
            known = teams.all_teams(playground.store)
        found = {name: ", ".join(role.name for role in team.roles) for name, team in known.items()}
    elif what == Resource.tasks:
        with opened() as playground:
            sets = datasets.all_sets(playground.store)
        found = {name: f"{len(one.tasks):,} tasks. {one.about}".strip() for name, one in sets.items()}
    else:
        found = {name: entry.caption for name, entry in getattr(registry, what.upper()).items()}
    print_choices([{"name": name, "description": text} for name, text in found.items()], as_json)


def upload(
    files: Annotated[list[Path], Argument(metavar="FILE...", dir_okay=False)],
    set_name: Annotated[
        str | None,
        Option("--set", help="The set that documents and images go into. Unset, each file is a table."),
    ] = None,
    assume: Assume = None,
    as_json: Json = False,
) -> None:
    """Keep your files for run --documents SET or --table FILE."""
    answers = parse_answers(assume or [])
    with opened() as playground:
        existing = [one.name for one in playground.store.uploads.all(set_name or "")]
        for file, name in uploads.names_for(files, existing).items():
            data, review = uploads.read_file(file), Review(answers)
            for activity, _ in uploads.upload(playground.store, set_name, name, data, review):
                progress(activity)
            if taken := review.questions.get("same-name"):
                progress(f"{taken.text} Chosen: {taken.options[str(taken.answer)]}.")
        print_uploads(playground.store.uploads.all(), as_json)
