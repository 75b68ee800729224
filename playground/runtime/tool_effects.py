"""Whether a tool changes things or only reads. This is separate from whether its calls need approval."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

Effect = Literal["reads", "changes", "hands over", "unknown"]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READ_VERBS = _words(
    "analyse analyze browse calc calculate calculator cat check classify compare compute convert count "
    "describe divide estimate explain extract fetch find get glob grep inspect list load look lookup ls "
    "multiply parse peek preview query read recall retrieve search show subtract sum summarise summarize "
    "think translate validate verify view"
)
_CHANGE_VERBS = _words(
    "add append apply approve archive assign ban block book buy cancel charge clear close commit copy create "
    "delete deploy disable drop edit enable exchange exec execute grant insert install invite issue kill "
    "mark merge modify move notify patch pay place post publish purchase push put refund reject remove "
    "rename replace reply reserve reset restart restore return revoke run save schedule sell "
    "send set ship start stop submit subscribe terminate transfer unsubscribe update upload upsert "
    "withdraw write"
)
_READ_NOUNS = _words(
    "answer balance capital date detail details forecast history info information now population price "
    "result status temperature time version weather wiki wikipedia"
)
"""Words that make a name with no verb a read, as in `order_status`."""
_SUBJECTS = _READ_NOUNS | _words("account city current customer final flight order product stock user")
_ALSO_NOUNS = _words(
    "archive block book charge commit exchange invite issue patch place post purchase refund reply return "
    "run schedule ship transfer"
)
"""Verbs of change that may only name what a tool reads, as in `book_search` or `exchange_rate`."""
_LOOKUPS = _words("find get list lookup search")
_ASPECTS = _READ_NOUNS | _words("eligibility policy query rate rates")
_CONJUNCTIONS = _words("and or then")
_HOLDS_MONEY = _words("account accounts bank card checking iban savings wallet")

_CODING_TOOLS = {
    "Claude Code": (
        "Bash PowerShell Edit MultiEdit NotebookEdit Write KillBash KillShell TaskStop",
        "Read Glob Grep LS LSP NotebookRead WebFetch WebSearch ToolSearch BashOutput TaskOutput Skill "
        "TodoRead TodoWrite TaskCreate TaskUpdate TaskGet TaskList EnterPlanMode ExitPlanMode "
        "exit_plan_mode AskUserQuestion",
        "Task Agent SendMessage",
    ),
    "Codex CLI": (
        "shell shell_command local_shell exec exec_command write_stdin apply_patch js_repl",
        "update_plan view_image web_search request_user_input wait wait_agent",
        "spawn_agent send_input send_message resume_agent close_agent",
    ),
    "Gemini CLI": (
        "run_shell_command write_file replace save_memory",
        "write_todos update_topic ask_user activate_skill enter_plan_mode exit_plan_mode complete_task",
        "invoke_agent delegate_to_agent codebase_investigator generalist cli_help",
    ),
    "OpenHands": (
        "execute_bash terminal execute_ipython_cell str_replace_editor file_editor edit_file browser",
        "task_tracker request_condensation",
        "delegate delegate_to_browsing_agent task",
    ),
}
"""By the source of a log, the agent's usual tools that change things, that do not, and that hand over.

A shell may change anything. An agent's own to-do list is not a thing that it changes.
"""


@lru_cache(maxsize=8)
def usual_effects(source: str) -> dict[str, Effect]:
    """Returns the effects of the tools that come with the coding agent which wrote a log."""
    effects: tuple[Effect, ...] = ("changes", "reads", "hands over")
    listed = zip(effects, _CODING_TOOLS.get(source, ()), strict=False)
    return {name: effect for effect, names in listed for name in names.split()}


@lru_cache(maxsize=1024)
def words_of(name: str) -> tuple[str, ...]:
    """Splits a tool's name into words, whether it is in snake, camel or kebab case."""
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))


def guess_effect(name: str) -> Effect:
    """Guesses from a name. Its first verb decides, unless another is joined on, as in `get_or_create`."""
    words = words_of(name)
    if words[:1] == ("handoff",) or (words[:2] == ("transfer", "to") and _HOLDS_MONEY.isdisjoint(words)):
        return "hands over"
    if words in (("add",), ("add", "numbers"), ("done",), ("echo",), ("finish",), ("json",)):
        return "reads"
    if len(words) == 2 and words[0] in _ALSO_NOUNS and words[1] in _LOOKUPS | _ASPECTS:
        return "reads" if words[1] in _LOOKUPS and words[0] != "post" else "unknown"
    verbs = [word for word in words if word in _READ_VERBS or word in _CHANGE_VERBS]
    joined = [after for word, after in pairwise(words) if word in _CONJUNCTIONS]
    if not _CHANGE_VERBS.isdisjoint([*verbs[:1], *joined]) or words[:2] in (
        ("check", "in"),
        ("check", "out"),
    ):
        return "changes"
    if not _READ_VERBS.issuperset(joined):
        return "unknown"
    if verbs:
        return "reads"
    # In a longer name, the first word may be a verb that is not listed, as in `adjust_account_balance`.
    is_noun = bool(words) and words[-1] in _READ_NOUNS and (len(words) == 1 or words[0] in _SUBJECTS)
    return "reads" if is_noun else "unknown"
