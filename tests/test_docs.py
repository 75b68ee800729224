"""The manual against the program: its commands, links, limits and table of packages."""

import re
import shlex
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest
import typer.main

from playground.cli.app import app
from playground.experiments import example
from playground.samples import install_recordings
from tests.support import ROOT, plan, script_file

PAGES = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
LINES = sorted(
    line
    for text in PAGES.values()
    for block in re.findall(r"```sh\n(.*?)```", text, re.S)
    for line in block.replace("\\\n", "").splitlines()
)
COMMANDS = [shlex.split(line, comments=True)[1:] for line in LINES if line.startswith("agent-playground ")]
BENCHMARKS = sorted({line.split()[2] for line in LINES if line.startswith("python -m benchmarks.")})
ONLY_PARSED = re.compile(
    r"^learn (?!show)|reward_model|--scheduler|gsm8k|hotpotqa|^upload|--documents|--table|^import|^fork"
)
"""These need PyTorch, a cluster, a person's files or a certain step. Each has tests of its own."""

LIMITS = {
    "a task, an expected answer or a scorer's rule": "runtime.spec:MAX_TASK_CHARACTERS",
    "further accepted answers of a task": "runtime.spec:MAX_ACCEPTED",
    "a reply that the `auto` scorer reads; a longer one is unclear unless its end marks the answer": (
        "scoring.auto:MAX_CHARACTERS"
    ),
    "a name": "runtime.spec:MAX_NAME_CHARACTERS",
    "a note on a step": "diagnosis.findings:MAX_CHARACTERS",
    "an edited message in a fork": "service.edits:MAX_CHARACTERS",
    "an edited plan": "service.edits:MAX_SUBTASKS",
    "a script, or a file for `--file`, `--tools-file` or `--mcp-config`": "parsing.text_files:MAX_BYTES",
    "a JSON file in a local model's folder": "models.local.weights:MAX_JSON_BYTES",
    "a team's file": "service.teams:MAX_BYTES",
    "a team": "strategies.common.roles:MAX_ROLES",
    "a server's reply": "models.openai.replies:MAX_BYTES",
    "nesting in any JSON file": "parsing.loose_json:MAX_DEPTH",
    "a value to follow": "ui.routes.runs:MAX_VALUE_LENGTH",
    "a run, for What if": "service.what_if:MAX_CALLS",
    "a run, for a report that holds its steps": "ui.report.contents:MAX_CALLS",
    "an expression for `calculator`": "tools.calculator:MAX_CHARACTERS",
    "its result": "tools.calculator:MAX_BITS",
    "the workspace": "tools.files:MAX_FILES",
    "a file in it": "tools.files:MAX_CHARACTERS",
    "a variable of a tools file, to be carried into a fork": "service.module_state:MAX_VALUES",
    "that variable, as JSON": "service.module_state:MAX_CHARACTERS",
    "an image": "service.uploads:MAX_IMAGE_BYTES",
    "a fact or episode in long-term memory": "memory.long_term:MAX_CHARACTERS",
    "a request of a network tool": "tools.web.fetch:MAX_REDIRECTS",
    "its response, unpacked": "tools.web.fetch:MAX_BYTES",
    "a result of `sql`": "tools.sql:MAX_ROWS",
    "the tools of an MCP server": "tools.mcp:MAX_TOOLS",
    "a collection, of each kind; the least used expires": "storage.memories:CAP",
    "a document": "loaders.documents:MAX_BYTES",
    "a Markdown file": "loaders.documents:MAX_MARKDOWN_BYTES",
    "a table file": "loaders.tables:MAX_BYTES",
    "a Word, PowerPoint or Excel file, unpacked": "loaders.review:MAX_UNPACKED_BYTES",
    "a PDF or a presentation": "loaders.passages:MAX_PAGES",
    "a document's text": "loaders.passages:MAX_PASSAGES",
    "a CSV or Excel file": "loaders.grids:MAX_CELLS",
    "a CSV file or a sheet": "loaders.grids:MAX_COLUMNS",
    "an OTLP request, unpacked": "ui.routes.traces:MAX_BYTES",
    "a trace file": "traces.limits:MAX_BYTES",
    "all that it unpacks to": "traces.limits:MAX_UNPACKED",
    "the original spans in our own JSON, unpacked": "traces.native_json:MAX_ORIGINAL_BYTES",
    "archives inside archives": "traces.limits:MAX_ARCHIVES",
    "spans inside spans": "traces.span_tree:MAX_DEPTH",
    "the steps, or the messages, of a run": "traces.span_tree:MAX_SPANS",
    "all the prompts of a run, except from OTLP": "traces.limits:MAX_SENT",
    "a task file": "datasets.formats:MAX_BYTES",
    "a task set": "datasets.formats:MAX_TASKS",
    "an experiment's grid": "experiments.grid:MAX_SETTINGS",
    "an experiment": "experiments.grid:MAX_RUNS",
    "a text file for Toolformer": "training.texts:MAX_BYTES",
}


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_command_has_only_flags_that_exist(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    flags = {flag for parameter in command.params for flag in parameter.opts}
    assert {word for word in words if word.startswith("--")} <= flags


@pytest.mark.parametrize("words", [w for w in COMMANDS if not ONLY_PARSED.search(" ".join(w))], ids=" ".join)
def test_a_command_runs_on_a_scripted_model(words, cli, playground, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tasks.csv").write_text("task,expected\nWhat is 2 + 2?,4\n")
    model = script_file(tmp_path, ("", f"{plan(A='Look it up.')}\nFinal Answer: 4"))
    install_recordings(playground.store)
    example.install(playground.store)
    one, other, *_ = playground.store.state.get("recordings").values()
    (experiment,) = playground.store.experiments.all()
    ids = {"RUN": one, "3f9a": one, "FORK": other, "NEW_RUN": other, "77c1": other, "ed95": experiment.id}
    line = re.sub(r" --(model|base-url) \S+", "", shlex.join(ids.get(word, word) for word in words))
    status, _, error = cli(*shlex.split(line), *["--model", model] * (words[0] in ("run", "experiment")))
    assert status == 0, error


def test_the_benchmarks_exist():
    assert BENCHMARKS and all(map(find_spec, BENCHMARKS))


def anchors(text):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", text, flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_to_every_page():
    linked = set()
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists() and (not anchor or anchor in anchors(PAGES[target])), (page, file, anchor)
            linked |= {target} if page.name == "README.md" else set()
    assert linked >= PAGES.keys() - {ROOT / "README.md"}


def test_the_stated_limits_are_those_of_the_code():
    rows = re.findall(r"^\| ([^|]+) \| ([\d,]+)( MB)?[^|]*\|$", PAGES[ROOT / "docs" / "limits.md"], re.M)
    stated = {name: int(number.replace(",", "")) * (10**6 if mb else 1) for name, number, mb in rows}
    full = {name: at if at.startswith("storage") else f"playground.{at}" for name, at in LIMITS.items()}
    assert stated == {name: resolve_name(at) for name, at in full.items()}


def test_the_architecture_names_every_package():
    table = PAGES[ROOT / "docs" / "architecture.md"].split("\n## ")[0]
    for package in ROOT.glob("playground/*/__init__.py"):
        assert re.search(rf"^\|[^|]*\b{package.parent.name}`", table, re.M), package
