"""Asks a model for a verdict. The call is not a step of the run, so no total or later prompt includes it."""

import asyncio
import re
from dataclasses import replace

from playground.errors import ModelFault
from playground.runtime.model import Model, Reply, Request, split_thinking
from playground.runtime.runner import Scored
from playground.runtime.spec import RunSpec
from playground.runtime.tool_calls import as_data
from storage.records import Message, Sampling, Shape

PROMPT = (
    "You judge whether an answer to a task is right. If a reference is given, the answer must agree with it "
    "in meaning, whatever the wording. An answer that offers several values and commits to none is wrong. "
    "Give your reason in one sentence. "
    "Then write 'Verdict: right' or 'Verdict: wrong' on a line of its own."
)
TIMEOUT_SECONDS = 600
MAX_NOTE_CHARACTERS = 300
_SHAPE = Shape(regex=r"[^\n]{1,240}\nVerdict: (right|wrong)")
_VERDICT = re.compile(r"verdict[\s:*_]{1,9}(right|correct|wrong|incorrect)\b(?! or )", re.I)


class NoProgress:
    def _ignore(self, *_: object, **__: object) -> None:
        """Ignores a progress report, since there is no step to record it on."""

    sending = delta = waited = flag = __call__ = _ignore


async def ask_judge(model: Model, ready: bool, spec: RunSpec, answer: str) -> Scored:
    """Asks a model whether an answer is right. `ready` says that the caller prepares and closes the model."""
    question = f"{_describe_task(spec)}\n\nAnswer to judge:\n{as_data(answer)}\n\nIs the answer right?"
    return await ask_verdict(model, ready, PROMPT, question)


async def ask_verdict(model: Model, ready: bool, instructions: str, question: str) -> Scored:
    """Asks a model for a reason and a verdict. A fault of the model leaves the verdict unclear."""
    request = Request(
        (Message("system", instructions), Message("user", question)), (), Sampling(shape=_SHAPE)
    )
    try:
        if not ready:
            await model.prepare(NoProgress())
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return _parse_verdict(await model.reply(request, NoProgress()), model.label)
    except (ModelFault, TimeoutError) as error:
        return Scored(
            None, f"The judge failed: {str(error) or 'it took too long.'}", score_source="judge-fault"
        )
    finally:
        if not ready:
            await model.close()


def _describe_task(spec: RunSpec) -> str:
    """Writes out the task, and all that is known of its right answer, for the judge."""
    scoring = spec.scoring
    parts = {
        "Earlier questions in the same conversation": "\n".join(spec.earlier),
        "Task": spec.task,
        "Reference": spec.expected,
        "Other references, each of which is as right": "\n".join(spec.also_accepted),
        "Tests that the answer's code must pass": scoring and scoring.scorer == "tests" and scoring.rule,
        "A pattern that the answer must match": scoring and scoring.scorer == "pattern" and scoring.rule,
    }
    if scoring and scoring.tolerance is not None:
        parts["How far a number may be from the reference"] = f"{scoring.tolerance:g}{'%' * scoring.relative}"
    return "\n\n".join(f"{heading}:\n{text}" for heading, text in parts.items() if text)


def _parse_verdict(reply: Reply, label: str) -> Scored:
    text, usage = split_thinking(reply.text)[1], reply.usage
    said = " ".join(text.split())[:MAX_NOTE_CHARACTERS]
    if reply.cut_off:
        scored = Scored(None, f"The judge gave no verdict. Its reply {reply.cause or 'was cut off'}.")
    elif verdicts := _VERDICT.findall(text):
        scored = Scored(verdicts[-1].lower() in ("right", "correct"), f"{label} said: {said}")
    else:
        scored = Scored(None, f"The judge gave no verdict. It said: {said or 'nothing'}")
    scored = replace(scored, score_source="judge")
    if not usage:
        return scored
    return replace(scored, judge_tokens=usage.input_tokens + usage.output_tokens, judge_cost=usage.cost)
