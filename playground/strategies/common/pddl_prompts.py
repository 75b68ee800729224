"""What the strategy `pddl` shows the model: a domain, one worked example, and a grammar for problems."""

import re

from playground.errors import AgentFailure
from playground.planning.definitions import BUNDLED, Domain, bundled_text, read_domain
from playground.planning.syntax import PddlError
from playground.runtime.context import Context
from playground.runtime.model import Reply
from playground.runtime.state import FILE
from playground.strategies.common.retries import SingleQuestion, Unusable
from storage.records import Message, Shape

AUTO = "auto"
OTHER = "other"
PROMPT = (
    "Write the task as a PDDL problem for the domain below, with the task's own names. Do not solve it. "
    ":init lists every fact that is true at the start, and :goal only what must be true at the end."
)
MAX_OBJECTS = 100
MAX_LINES = 30
MAX_IN_LINE = 12
MAX_GOALS = 40

Example = tuple[str, str]
"""A task, and its problem."""
EXAMPLES: dict[str, Example] = {
    "blocks": (
        "There is a tower of the blocks gold, iron and tin, with gold at the top. The lead block is on the "
        "table. Put tin on lead, and gold on tin.",
        """(define (problem task) (:domain blocks)
(:objects
gold - block
iron - block
tin - block
lead - block
)
(:init
; Where is gold? It tops the tower, so it is on iron
(on gold iron)
; Where is iron? It is on tin
(on iron tin)
; Where is tin? It is at the bottom, so it is on the table
(on-table tin)
; Where is lead? It is on the table
(on-table lead)
)
(:goal (and
; Put tin on lead, and gold on tin
(on tin lead) (on gold tin)
)))""",
    ),
    "deliveries": (
        "Roads join the barn to the pier, and the pier to the zoo. The truck t9 and a vase are at the pier. "
        "The drum is at the zoo. Bring the drum to the barn and the vase to the zoo.",
        """(define (problem task) (:domain deliveries)
(:objects
barn - place
pier - place
zoo - place
t9 - truck
vase - parcel
drum - parcel
)
(:init
; Roads join the barn to the pier, and the pier to the zoo
(road barn pier) (road pier zoo)
; The truck t9 and a vase are at the pier
(at t9 pier) (at vase pier)
; The drum is at the zoo
(at drum zoo)
)
(:goal (and
; Bring the drum to the barn and the vase to the zoo
(at drum barn) (at vase zoo)
)))""",
    ),
}
"""The layout is for a small model, which mixes up grouped objects, and facts that it has not first said."""


async def choose_domain(ctx: Context, task: str, given: str, retries: int) -> tuple[str, Example | None]:
    """Returns the text of the domain, and the worked example of a bundled one.

    `auto` takes a domain from the workspace, which is how a task file or a coordinator's run brings one.
    """
    if given == AUTO:
        given = _workspace_domain(ctx) or await _ask_which(ctx, task, retries)
    return (bundled_text(given), EXAMPLES[given]) if given in BUNDLED else (given, None)


def _workspace_domain(ctx: Context) -> str | None:
    found = {
        name.removeprefix(FILE): text
        for name, text in ctx.state.items()
        if name.startswith(FILE) and name.lower().endswith(".pddl") and re.search(r"(?i)\(\s*domain\s", text)
    }
    if len(found) > 1:
        raise AgentFailure(f"The workspace has several domains: {', '.join(found)}. Keep one.")
    for name, text in found.items():
        try:
            read_domain(text)
        except PddlError as error:
            raise AgentFailure(f"The domain in {name} cannot be used. {error}") from None
    return next(iter(found.values()), None)


async def _ask_which(ctx: Context, task: str, retries: int) -> str:
    names = (*BUNDLED, OTHER)

    def read(reply: Reply) -> str:
        if len(named := set(re.findall(rf"\b(?:{'|'.join(names)})\b", reply.text.lower()))) != 1:
            raise Unusable("it must name one kind")
        return str(named.pop())

    kinds = [f"{name}: {bundled_text(name).splitlines()[0].lstrip('; ')}" for name in BUNDLED]
    prompt = "\n".join(["Say what kind of task this is. The kinds:", *kinds, f"{OTHER}: Anything else."])
    question = SingleQuestion(
        "domain", read, f"Reply with one of: {', '.join(names)}.", f"({'|'.join(names)})"
    )
    if (
        name := await question.ask(ctx, prompt, task, "Which kind is it? Reply with one word.", retries)
    ) == OTHER:
        raise AgentFailure(
            f"The task fits no bundled domain ({', '.join(BUNDLED)}). Give your own in the option domain."
        )
    return name


def opening(prompt: str, text: str, example: Example | None, worked: bool) -> tuple[str, list[Message]]:
    """Returns the system prompt, and the messages of the worked example if one is to be shown."""
    if example and worked:  # The example says more than the actions would, in fewer tokens.
        declarations = text.partition("\n\n")[0]
        return f"{prompt}\n\n{declarations})", [Message("user", example[0]), Message("assistant", example[1])]
    task, problem = EXAMPLES["deliveries"]
    shown = f"An example from another domain:\n{task}\n{problem}\n\nThe domain:\n" if worked else ""
    return f"{prompt}\n\n{shown}{text.strip()}", []


def shape(domain: Domain) -> Shape:
    """Returns the form of a problem, with only the domain's types, and its predicates with their arities."""
    name = r"[a-z][a-z0-9_-]{0,30}"
    kind = f" - ({'|'.join(domain.types)})" * bool(domain.types)
    objects = rf"\n({name}{kind}\n){{0,{MAX_OBJECTS}}}"
    facts = (predicate + f" {name}" * len(own) for predicate, own in domain.predicates.items())
    fact = rf"\(({'|'.join(facts)})\)"
    literal = rf"({fact}|\(not {fact}\))"

    def line(item: str, items: int) -> str:
        return rf"(; [^\n]{{1,300}}\n{item}( {item}){{0,{items - 1}}}\n)"

    # The goal gets one line. Given more, a small model goes on to add goals that nobody asked for.
    return Shape(
        regex=rf"\(define \(problem task\) \(:domain {domain.name}\)\n\(:objects{objects}\)\n"
        rf"\(:init\n{line(fact, MAX_IN_LINE)}{{0,{MAX_LINES}}}\)\n"
        rf"\(:goal \(and\n{line(literal, MAX_GOALS)}\)\)\)"
    )
