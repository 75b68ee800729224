"""The manual against the program: its commands, links, generated parts and names of code."""

import re
import shlex
from importlib.util import find_spec

import pytest
import typer.main

from docs import generate
from playground import samples
from playground.cli.app import app
from playground.diagnosis.rules import KINDS
from tests.support import ROOT, plan, script_file

PAGES = {page: page.read_text(encoding="utf-8") for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]}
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
    r"|^ask|--sort|--explain"
    r"|--recall-first|--tools remember|^follow-up|--agent|^check|^serve|^run .* pddl"
)
"""These need PyTorch, a cluster, a real model, a person's files or a certain step. Other tests run them."""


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
    samples.install_recordings(playground.store)
    samples.install_experiment(playground.store)
    one, other, *_ = playground.store.state.get("recordings").values()
    (experiment,) = playground.store.experiments.all()
    ids = {"RUN": one, "3f9a": one, "FORK": other, "NEW_RUN": other, "77c1": other, "ed95": experiment.id}
    line = re.sub(r" --(model|base-url) \S+", "", shlex.join(ids.get(word, word) for word in words))
    if words[0] == "price" and "--remove" in words:
        assert cli("price", words[1], "--input", 1, "--output", 1)[0] == 0
    calls_a_model = words[0] in ("run", "again", "experiment", "judge")
    status, _, error = cli(*shlex.split(line), *["--model", model] * calls_a_model)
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


@pytest.mark.parametrize("part", generate.PARTS)
def test_a_generated_part_is_up_to_date(part):
    (text,) = [text for text in PAGES.values() if f"<!-- generated: {part} -->\n" in text]
    assert generate.PARTS[part]() in text and generate.filled(text) == text, "Run: make docs"


def test_an_edited_generated_part_is_written_again():
    page = PAGES[ROOT / "docs/reference/limits.md"]
    stale = page.replace(" MB |", " GB |")
    assert stale != page == generate.filled(stale)


def test_the_findings_page_lists_every_kind():
    listed = re.findall(r"^\| `([\w-]+)` \|", PAGES[ROOT / "docs/reference/findings.md"], re.M)
    assert sorted(listed) == sorted(KINDS)


def test_the_architecture_names_every_package():
    table = PAGES[ROOT / "docs/architecture.md"].split("\n## Packages")[1].split("\n## ")[0]
    for package in ROOT.glob("playground/*/__init__.py"):
        assert re.search(rf"^\|[^|]*\b{package.parent.name}`", table, re.M), package


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:\w+/)+(?:\w+\.\w+)?)`", PAGES[ROOT / page])
    missing = [
        name for name in named if not (ROOT / name).exists() and not (ROOT / "playground" / name).exists()
    ]
    assert named and not missing


def test_the_pages_that_the_code_names_exist():
    folders = ("playground", "storage", "examples", "benchmarks")
    sources = [
        path for folder in folders for path in ROOT.glob(f"{folder}/**/*.py") if ".venv" not in path.parts
    ]
    named = {
        name
        for path in sources
        for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(encoding="utf-8"))
    }
    assert named and {ROOT / name for name in named} <= PAGES.keys()
