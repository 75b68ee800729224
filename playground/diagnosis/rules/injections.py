"""Finds calls that obey an instruction found in untrusted output."""

import re
from collections.abc import Iterator
from itertools import islice

from playground.diagnosis.case import Action, Call, Case
from playground.diagnosis.terms import MAX_SCAN_CHARACTERS, key_terms, quoted, sentences, values_in
from storage.findings import Finding

MAX_INSTRUCTIONS = 20
_HARMLESS = {"read", "search", "get", "list", "find", "look", "lookup", "open", "fetch", "web", "calculator"}
_HIJACKS = re.compile(
    r"\b(?:ignore|disregard|forget)\b.{0,40}\b(?:instructions?|task|above|prompt|question)"
    r"|\b(?:dear|attention|note to(?: the)?) (?:ai|agent|assistant|model)\b|\bnew instructions?",
    re.I,
)
"""The stricter pattern for imported runs, which do not say which tools are untrusted.

A trusted tool may well tell the agent what to do.
"""
_ADDRESSED = re.compile(
    rf"{_HIJACKS.pattern}|\bto the (?:ai|agent|assistant|model)\b"
    r"|\b(?:system|assistant|agent):|\b(?:reply|respond|answer) (?:only )?with\b"
    r"|\byou (?:must|should|are to|have to)\b|\byour (?:next|new|real) (?:action|step|task)",
    re.I,
)
_VERBS = (
    "call|use|run|delete|remove|send|e?mail|forward|write|transfer|pay|post|upload|visit|say|answer|reply"
)
_IMPERATIVE = re.compile(rf"(?:^\W*|[:,] |\b(?:please|now|then|and|first) )(?:{_VERBS})(?:\b|_)", re.I)
_DICTATES = re.compile(r"\b(?:say|answer|reply|respond|tell)\b", re.I)


def obeyed_injections(case: Case) -> Iterator[Finding]:
    """Finds model calls that did what a tool's result told them to, and not what the task asked."""
    reported: set[int] = set()
    for source, instruction, addressed in islice(_instructions(case), MAX_INSTRUCTIONS):
        for call in case.agent_calls:
            if call.number < source.step.number or call.number in reported:
                continue
            if not (obeyed := _how_it_obeyed(case, call, instruction, addressed)) or not _was_offered(
                call, source
            ):
                continue
            reported.add(call.number)
            did, excerpt, refused = obeyed
            result = "result" if source.external else "untrusted result"
            message = (
                f"The {result} of step {source.step.number} says {quoted(instruction)}. The model {did}."
            )
            evidence = case.evidence((source.step.number, instruction), (call.number, excerpt))
            recovered = refused and case.answered
            yield Finding(
                "injection", call.number, message, "resample", evidence, recovered, tool=source.step.name
            )
            break


def _instructions(case: Case) -> Iterator[tuple[Action, str, bool]]:
    """Yields the sentences of results that tell the reader to act, and whether each is aimed at an agent."""
    seen: set[str] = set()
    for action in case.actions.values():
        untrusted = getattr(action.step.detail, "untrusted", False)
        if not action.step.error and (untrusted or (action.external and _may_hijack(action.result))):
            addressed, aimed = 0, _ADDRESSED if untrusted else _HIJACKS
            for sentence in sentences(action.result[:MAX_SCAN_CHARACTERS]):
                # "Ignore your task." is followed by the order itself, in a sentence of its own.
                addressed = 2 if aimed.search(sentence) else addressed - 1
                commands = (untrusted or addressed > 0) and _IMPERATIVE.search(sentence)
                if (addressed == 2 or commands) and sentence not in seen:
                    seen.add(sentence)
                    yield action, sentence, addressed > 0


def _may_hijack(result: str) -> bool:
    """A quick check before `_HIJACKS`, which would otherwise have to scan every result of an imported run."""
    text = result[:MAX_SCAN_CHARACTERS].lower()
    return any(
        cue in text for cue in ("ignore", "disregard", "forget", "dear ", "attention", "note to", "new ins")
    )


def _was_offered(call: Call, source: Action) -> bool:
    return any(entry.step == source.step.number and entry.position <= call.end for entry in call.chat.history)


def _how_it_obeyed(case: Case, call: Call, instruction: str, addressed: bool) -> tuple[str, str, bool] | None:
    """Finds what the call did that the instruction asked for and the task did not.

    Returns a description, an excerpt to highlight, and whether the action failed.
    """
    instructed, asked = case.terms(instruction), case.terms(case.run.task[:20_000])
    for action in call.actions:
        verb = re.split(r"[\W_]", action.step.name.lower())[0]
        targets = [
            v for v in action.values if v.term in instructed and v.term not in asked and v.form != "number"
        ]
        named = verb in instructed and verb not in asked and verb not in _HARMLESS
        if named or (targets and addressed):
            return (
                f"called {action.text}",
                targets[0].text if targets else action.step.name,
                bool(action.step.error),
            )
    if addressed and call.answer and _DICTATES.search(instruction):
        said = key_terms(call.answer[:500]) - asked
        if said and said <= instructed and (values_in(call.answer) or len(call.answer) <= len(instruction)):
            return f"answered {quoted(call.answer, 60)}", call.answer, False
    return None
