"""Reflexion (Shinn et al., 2023): try, be judged, write a lesson, try again."""

from functools import partial

from pydantic import Field

from playground.errors import AgentFailure
from playground.runtime.context import Context
from playground.strategies import react
from playground.strategies.common import code, reasoning
from playground.strategies.common.feedback import PROMPT, REFLECTOR, lessons_text
from playground.strategies.common.judges import Attempt, JudgeOptions, Verdict, judge, or_unjudged, trail_text
from playground.strategies.common.options import Actions, AnswerKey
from playground.strategies.common.retries import attempt
from storage.pictures import Card, Score


class ReflexionOptions(JudgeOptions):
    attempts: int = Field(3, ge=1, le=50, title="Max attempts")
    kept: int = Field(3, ge=1, le=50, title="Lessons kept", description="The newest are shown to an attempt.")
    actions: Actions = 5
    answer_key: AnswerKey = False
    lesson_prompt: str = Field(PROMPT, title="Prompt for a lesson")


async def reflexion(ctx: Context, task: str, options: ReflexionOptions) -> str:
    """Tries, is judged, writes down a lesson, and tries again with it."""
    lessons: list[str] = []
    tried: dict[int, tuple[Attempt, Verdict]] = {}
    best, last, feedback = 0, "", ""
    shown_code = options.tests_in(task) and not ctx.small_model  # A small model would only copy it.
    for n in range(1, options.attempts + 1):
        row, trail = f"Attempt {n}", list[str]()
        briefing = [lessons_text(lessons[-options.kept :])] if lessons else []
        briefing += [f"Your last code:\n{feedback.strip()}"] * bool(feedback and shown_code)
        act = partial(_act, task=task, briefing="\n\n".join([*briefing, task]), trail=trail, options=options)
        card = Card(f"try{n}", row, after=(last,) if last else (), lane="Actor", row=row)
        made, last = await attempt(ctx, card, act, state=ctx.state), card.id
        if isinstance(made, AgentFailure):
            feedback = f"{trail[0]}\nIt ended with no answer: {made}"
        else:
            if not best:
                ctx.offer(made.answer, made.state)
            card = Card(f"verdict{n}", "Verdict", after=(last,), lane="Judge", row=row)
            weigh = partial(judge, task=task, answer=made.answer, work=made.work, options=options)
            verdict, last = or_unjudged(await attempt(ctx, card, weigh)), card.id
            ctx.note(f"{row}: {verdict.text}", verdict.on(last))
            tried[n] = (made, verdict)
            best = max(reversed(tried), key=lambda n: tried[n][1].value)
            ctx.offer(tried[best][0].answer, tried[best][0].state)
            if verdict.passed:
                break
            feedback = f"{made.work}\n{made.answer}\n{verdict.reason or f'Judged: {verdict.text}'}"
        if n < options.attempts:
            card = Card(f"lesson{n}", "Lesson", after=(last,), lane="Reflection", row=row)
            reflect = partial(REFLECTOR.ask, prompt=options.lesson_prompt, task=task, retries=options.retries)
            lesson = await attempt(ctx, card, partial(reflect, material=feedback.strip()))
            if isinstance(lesson, str):
                lessons, last = [*lessons, lesson], card.id
    if not best:
        raise AgentFailure(f"No attempt reached an answer. {made}")
    made, verdict = tried[best]
    ending = f"Attempt {best} passed" if verdict.passed else f"No attempt passed, so it keeps attempt {best}"
    ctx.note(ending, Score(f"try{best}", standing="chosen"), adopt=made.state)
    return made.answer


async def _act(
    ctx: Context, task: str, briefing: str, trail: list[str], options: ReflexionOptions
) -> Attempt:
    """Makes one attempt by code, tools or reasoning, as in the paper. Adds to `trail` even on failure."""
    try:
        if options.tests_in(task):
            chat = ctx.conversation(code.RULE, briefing)
            return Attempt.of(ctx, await code.write_code(ctx, chat, options.retries))
        if ctx.tools:
            react_options = react.ReActOptions(retries=options.retries)
            return Attempt.of(ctx, await react.work_on(ctx, briefing, react_options, options.actions))
        reasoned = await reasoning.reason(ctx, reasoning.begin(ctx, briefing), options.retries)
        return Attempt(reasoned.answer, "\n".join(reasoned.steps), ctx.state)
    finally:
        trail.append(trail_text(ctx.trail))
