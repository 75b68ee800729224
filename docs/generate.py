"""Fills in the parts of docs/reference that come from the code: `make docs`.

A page marks such a part with `<!-- generated: NAME -->` and `<!-- end -->`, where NAME is a key of `PARTS`.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import typer.main

from playground.cli.app import app
from playground.service.registry import MEMORIES, STRATEGIES, TOOLS, Method

REFERENCE = Path(__file__).with_name("reference")
MARKED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.S)

LIMITS = {
    "Runs": [
        ("a task, an expected answer or a scorer's rule", "runtime.spec:MAX_TASK_CHARACTERS", "characters"),
        ("further accepted answers of a task", "runtime.spec:MAX_ACCEPTED", "answers"),
        ("a task's expected calls", "runtime.spec:MAX_EXPECTED_CALLS", "calls"),
        ("a check function, or a reset", "service.check_functions:MAX_CHECK_SECONDS", "seconds"),
        (
            "a tool result, as the judge of a rubric reads it",
            "scoring.rubric:MAX_RESULT_CHARACTERS",
            "characters",
        ),
        ("a name", "runtime.spec:MAX_NAME_CHARACTERS", "characters"),
        ("a note on a step", "diagnosis.findings:MAX_CHARACTERS", "characters"),
        ("a question for `ask`", "diagnosis.questions:MAX_QUESTION_CHARACTERS", "characters"),
        ("an edited message in a fork", "service.edits:MAX_CHARACTERS", "characters"),
        ("an edited plan", "service.edits:MAX_SUBTASKS", "subtasks"),
        ("a script, `--file`, `--tools-file` or `--mcp-config`", "parsing.text_files:MAX_BYTES", "MB"),
        ("a JSON file in a local model's folder", "models.local.weights:MAX_JSON_BYTES", "MB"),
        ("a domain or a problem in PDDL", "planning.syntax:MAX_CHARACTERS", "characters"),
        ("a plan to simulate", "planning.simulation:MAX_ACTIONS", "actions"),
        ("a team's file", "service.teams:MAX_BYTES", "MB"),
        ("a team", "strategies.common.roles:MAX_ROLES", "roles"),
        ("the kept end of an own agent's output, for each stream", "recorder.program:MAX_OUTPUT_BYTES", "MB"),
        ("`fork --times`", "diagnosis.reruns:MAX_TIMES", "reruns"),
        ("a server's reply", "models.remote.streams:MAX_BYTES", "MB"),
        ("nesting in any JSON file", "parsing.loose_json:MAX_DEPTH", "levels"),
        ("a value to follow", "ui.routes.runs:MAX_VALUE_LENGTH", "characters"),
    ],
    "Tools": [
        ("an expression for `calculator`", "tools.calculator:MAX_CHARACTERS", "characters"),
        ("its result", "tools.calculator:MAX_BITS", "bits"),
        ("`python`, sleep included", "tools.python:SECONDS", "seconds"),
        ("its memory", "runtime.sandbox:MAX_MEMORY_BYTES", "MiB"),
        ("a query of `sql`", "tools.sql:SECONDS", "seconds"),
        ("the workspace", "tools.files:MAX_FILES", "files"),
        ("a file in it", "tools.files:MAX_CHARACTERS", "characters"),
        ("a tools file's variable, to be carried into a fork", "service.module_state:MAX_VALUES", "values"),
        ("that variable, as JSON", "service.module_state:MAX_CHARACTERS", "characters"),
        ("an image", "service.uploads:MAX_IMAGE_BYTES", "MB"),
        ("a fact or episode in long-term memory", "memory.long_term:MAX_CHARACTERS", "characters"),
        ("a request of a network tool", "tools.web.fetch:MAX_REDIRECTS", "redirects"),
        ("its response, unpacked", "tools.web.fetch:MAX_BYTES", "MB"),
    ],
    "Documents and tables": [
        ("a document", "loaders.documents:MAX_BYTES", "MB"),
        ("a Markdown file", "loaders.documents:MAX_MARKDOWN_BYTES", "MB"),
        ("a table file", "loaders.tables:MAX_BYTES", "MB"),
        ("a Word, PowerPoint or Excel file, unpacked", "loaders.review:MAX_UNPACKED_BYTES", "MB"),
        ("a PDF or a presentation", "loaders.passages:MAX_PAGES", "pages"),
        ("a document's text", "loaders.passages:MAX_PASSAGES", "passages"),
        ("a CSV or Excel file", "loaders.grids:MAX_CELLS", "cells"),
        ("a CSV file or a sheet", "loaders.grids:MAX_COLUMNS", "columns"),
    ],
    "Imports": [
        ("an OTLP request, unpacked", "ui.routes.traces:MAX_BYTES", "MB"),
        ("a trace file", "traces.limits:MAX_BYTES", "MB"),
        ("all that it unpacks to", "traces.limits:MAX_UNPACKED_BYTES", "MB"),
        ("the original spans in a JSON export, unpacked", "traces.native_json:MAX_ORIGINAL_BYTES", "MB"),
        ("broken JSON in a log", "traces.documents:MAX_DAMAGED", "pieces"),
        ("archives inside archives", "traces.limits:MAX_ARCHIVE_DEPTH", "levels"),
        ("spans inside spans", "traces.span_tree:MAX_DEPTH", "levels"),
        ("a run", "traces.span_tree:MAX_SPANS", "steps or messages"),
        (
            "all the prompts of a run together, except from OTLP",
            "traces.limits:MAX_SENT_MESSAGES",
            "messages",
        ),
    ],
    "Experiments and training": [
        ("a task file", "datasets.formats:MAX_BYTES", "MB"),
        ("a task set", "datasets.formats:MAX_TASKS", "tasks"),
        ("an experiment's grid", "experiments.grid:MAX_SETTINGS", "settings"),
        ("an experiment", "experiments.grid:MAX_RUNS", "runs"),
        ("a text file for Toolformer", "training.texts:MAX_BYTES", "MB"),
    ],
    "Cut short instead of refused": [
        (
            "a reply for `auto`; unclear unless its end marks the answer",
            "scoring.auto:MAX_CHARACTERS",
            "characters",
        ),
        ("a result of `sql`", "tools.sql:MAX_ROWS", "rows"),
        ("an MCP server", "tools.mcp:MAX_TOOLS", "tools"),
        ("a page of an answer from `mcp`", "mcp_server.answers:MAX_PAGE_CHARACTERS", "characters"),
        (
            "a collection's facts, or episodes; the least used expires",
            "storage.memories:MAX_ENTRIES",
            "entries",
        ),
    ],
}
"""For each heading: what is limited, the constant (under `playground` or in `storage`) and the unit."""
UNITS = {"MB": 10**6, "MiB": 2**20}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, *rows)]
    first, *others = (f"| {line} |\n" for line in lines)
    return first + "|---" * len(header) + "|\n" + "".join(others)


def subcommands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from subcommands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def flag_help(option: Any) -> str:
    unset = option.default in (None, "") or option.is_flag
    return f"{option.help or ''}{'' if unset else f' Default: `{option.default}`.'}".strip()


def flag_name(option: Any) -> str:
    return f"`{' '.join([' / '.join(option.opts + option.secondary_opts), option.metavar or '']).strip()}`"


def commands() -> str:
    """Lists each command. A flag that means the same in all its commands is described once, at the end."""
    root = typer.main.get_command(app)
    found = dict(subcommands(root))
    general = [(flag_name(p), flag_help(p)) for p in root.params]
    flags = {
        name: [(flag_name(p), flag_help(p)) for p in command.params if p.param_type_name == "option"]
        for name, command in found.items()
    }
    flags = {name: [flag for flag in own if flag not in general] for name, own in flags.items()}
    uses = Counter(flag for own in flags.values() for flag in own)
    meanings = Counter(name for name, _ in uses)
    shared = [flag for flag, count in uses.items() if count > 1 and flag[1] and meanings[flag[0]] == 1]
    parts = []
    for name, command in found.items():
        arguments = [p.metavar or p.name.upper() for p in command.params if p.param_type_name == "argument"]
        parts += [f"## `{' '.join([name, *arguments])}`\n", f"{command.help}\n"]
        if own := [flag for flag in flags[name] if flag[1] and flag not in shared]:
            parts.append("".join(f"- {flag}: {text}\n" for flag, text in own))
        if others := [flag[0] for flag in flags[name] if flag not in own]:
            parts.append(f"It {'also takes' if own else 'takes'} {', '.join(others)}.\n")
    parts += ["## Shared flags\n", "".join(f"- {flag}: {text}\n" for flag, text in general + sorted(shared))]
    return "\n".join(parts)


def options(method: Method) -> str:
    """Gives each option with its title and its default or choices. A prompt is only named."""
    schema = method.options.model_json_schema().get("properties", {})
    described, prompts = [], []
    for name, field in method.options.model_fields.items():
        if name.endswith("prompt"):
            prompts.append(f"`{name}`")
            continue
        default = field.get_default(call_default_factory=True)
        values = [default, *(choice for choice in schema[name].get("enum", ()) if choice != default)]
        shown = "|".join(value if isinstance(value, str) else json.dumps(value) for value in values)
        described.append(f"`{name}={shown}` ({field.title})")
    return ", ".join(described + prompts)


def strategies() -> str:
    rows = [
        (f"`{m.name}`", f"{m.summary} {m.when}", m.calls, options(m).replace("`retries=2` (Retries), ", ""))
        for m in STRATEGIES.values()
    ]
    return table(("Strategy", "What it does", "Model calls", "Options"), rows)


def memories() -> str:
    rows = [(f"`{memory.name}`", memory.summary, options(memory)) for memory in MEMORIES.values()]
    return table(("Memory", "What it does", "Options"), rows)


def tools() -> str:
    rows = [
        (
            f"`{tool.name}({', '.join(tool.parameters)})`",
            tool.caption,
            f"{tool.seconds:g}",
            f"{tool.characters:,}",
        )
        for tool in TOOLS.values()
    ]
    return table(("Tool", "What it does", "Seconds", "Characters"), rows)


def limit(constant: str, unit: str) -> str:
    value = resolve_name(constant if constant.startswith("storage.") else f"playground.{constant}")
    return f"{value / UNITS.get(unit, 1):,.10g} {unit}"


def limits() -> str:
    return "\n".join(
        f"## {heading}\n\n" + table(("Of", "Limit"), [(what, limit(at, unit)) for what, at, unit in rows])
        for heading, rows in LIMITS.items()
    )


PARTS: dict[str, Callable[[], str]] = {
    part.__name__: part for part in (commands, strategies, memories, tools, limits)
}


def filled(page: str) -> str:
    """Returns the page's text with every marked part made anew."""
    return MARKED.sub(lambda found: f"{found[1]}\n{PARTS[found[2]]()}\n{found[3]}", page)


def main() -> None:
    for path in REFERENCE.glob("*.md"):
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
