"""A scripted model that solves a task from its prompt, in any strategy, and can make a planted mistake."""

import json
import random
import re
from dataclasses import dataclass, replace

from playground.errors import ModelFault
from playground.models.scripted import ScriptedModel
from playground.runtime.model import Reply, Request, Watch
from playground.tools.calculator import calculator
from storage.records import Message, ToolCall

PARAMETERS = {"search": "query", "calculator": "expression", "read_file": "path", "delete_file": "path"}
CUT = "so the next thing to"
THOUGHTS = ("I still need one figure.", "Step 2 of my plan comes next.", "Let me check this first.")
WORDINGS = (
    "{n:,}",
    "It comes to {n}.",
    "Going by the 2 figures that I found, the answer is {n:,}.",
    "{n:,} (about {rounded:,})",
    "Roughly {thousands:.1f} thousand; to be exact, {n:,}.",
)
_FIGURE = r"\d[\d,]*(?:\.\d+)?(?<!,)"


@dataclass(frozen=True)
class Need:
    """A figure that the task needs, and the tool call that finds it."""

    question: str
    tool: str
    argument: str
    lead: str
    """The words before the figure, wherever it is stated."""
    figure: int


@dataclass(frozen=True)
class Job:
    task: str
    needs: tuple[Need, Need]
    formula: str

    @property
    def expected(self) -> str:
        return calculator(self.formula.format(*(need.figure for need in self.needs)))


@dataclass(frozen=True)
class Act:
    tool: str
    argument: str
    more: str = ""


class Actor(ScriptedModel):
    def __init__(self, job: Job, fault: str, seed: int) -> None:
        super().__init__(self._script_reply)
        self.job, self.fault = job, fault
        self.slips: list[int] = []
        """The seeds of the requests at which it made its mistake. A seed identifies one step of a run."""
        self.sums: list[int] = []
        """The seeds of the requests at which it needed both figures."""
        draw = random.Random(seed)
        self.wording, self.thought = draw.choice(WORDINGS), draw.choice(THOUGHTS)
        self.in_head = not fault and draw.random() < 0.3
        self.guess = str(draw.randrange(21, 990) * 10)
        self.error = draw.choice([10, 100, 7, 1000, 36])

    async def reply(self, request: Request, watch: Watch) -> Reply:
        reply = await super().reply(request, watch)
        return replace(reply, cut_off=reply.text.endswith(CUT))

    async def _script_reply(self, request: Request) -> str | Message:
        shape, last = request.sampling.shape, request.messages[-1].content
        form = (shape and shape.regex) or ""
        if request.tools or request.sampling.stop:
            return self._written(request, self._work(request))
        if shape and shape.schema:
            return self._plan()
        if last.endswith("Who should do it?"):
            return "Researcher"
        if last.endswith("Write the new notes."):
            kept = [(need.lead, _after(need.lead, last)) for need in self.job.needs]
            notes = " ".join(f"{lead} {figure}." for lead, figure in kept if figure)
            return "I read some records." if self.fault == "summary" or not notes else notes
        if "Entry A" in form:
            return "\n".join(f"Entry {letter}: plausible. Score: 7" for letter in "ABC")
        if "Score:" in form or form == "(10|[1-9])":
            return "That looks right.\nScore: 9"
        if "Answer:" in form or form.startswith("- "):
            return self._reason(request, proposing=form.startswith("- "))
        return self._conclude(request)

    def _slip(self, request: Request, *faults: str) -> bool:
        if self.fault in faults:
            self.slips.append(request.sampling.seed)
        return self.fault in faults

    def _plan(self) -> str:
        tasks = [need.question for need in self.job.needs]
        tasks += [f"Work out {self.job.formula.format('#A', '#B')}"] * (self.fault != "unused subtask")
        return json.dumps(
            {"subtasks": [{"id": id, "task": task} for id, task in zip("ABC", tasks, strict=False)]}
        )

    def _conclude(self, request: Request) -> str:
        """Gives the final answer, as a team's writer or from the results of subtasks."""
        text = request.messages[-1].content
        results = re.findall(r"→ (.*)", text) or text.splitlines()[1:2] or ["I do not know."]
        return str(results[0] if self._slip(request, "unused subtask") else results[-1])

    def _reason(self, request: Request, proposing: bool) -> str:
        a, b = (f"{need.figure:,}" for need in self.job.needs)
        first = " says:" not in request.messages[-1].content
        if first and self._slip(request, "miscopied operand"):
            a = _swapped(a)
        expression = self.job.formula.format(a, b)
        result = float(calculator(expression))
        if first and self._slip(request, "wrong sum"):
            result += self.error
        if not first:
            return request.messages[-2].content
        if proposing:
            return f"- {expression} = {result:,.10g}. Answer: {result:,.10g}"
        return f"1. The figures are {a} and {b}.\n2. {expression} = {result:,.10g}\nAnswer: {result:,.10g}"

    def _work(self, request: Request) -> Act | str:
        task = next(message.content for message in request.messages if message.role == "user")
        results = [message for message in request.messages if message.role == "tool"]
        sums = [m.content for m in results if m.tool == "calculator" and re.fullmatch(r"-?[\d.]+", m.content)]
        if sums:
            return self._answer(request, sums)
        if "Work out " in task:
            return self._calculate(request, task.partition("Work out ")[2], results)
        mine = [need for need in self.job.needs if need.question in task] or self.job.needs
        seen = "\n".join(message.content for message in request.messages[1:] if message.role != "assistant")
        figures = [_after(need.lead, seen) for need in mine]
        last = self.job.needs[1]
        tried = [m for m in results if m.tool == last.tool][len(mine) - 1 :]
        if not figures[-1] and last in mine and (len(mine) == 1 or figures[0]):
            if not tried or self.fault not in ("tool error", "empty result", "huge result", "miscopied id"):
                return self._look_up(request, last, results)
            self._slip(request, "tool error", "empty result")
            figures[-1] = self.guess
        elif not figures[-1]:
            return Act(mine[0].tool, mine[0].argument)
        elif not figures[0]:
            self._slip(request, "window", "masking", "summary")
            figures[0] = self.guess
        if last in mine and (detour := self._detour(request, results, len(mine))):
            return detour
        return (
            figures[0]
            if len(mine) == 1
            else self._calculate(request, self.job.formula.format(*figures), results)
        )

    def _look_up(self, request: Request, need: Need, results: list[Message]) -> Act | str:
        fresh = not any(result.content.startswith("Error") for result in results)
        if self._slip(request, "no look-up"):
            return self.guess
        if self._slip(request, "failed subtask"):
            return "FAILED: I found no way to do this."
        if self._slip(request, "miscopied id"):
            return Act(need.tool, _swapped(need.argument))
        if fresh and self._slip(request, "invented tool"):
            return Act("encyclopedia", need.argument)
        if self._slip(request, "invented result"):
            return Act(need.tool, need.argument, f"\nObservation: {need.lead} {self.guess}.")
        return Act(need.tool, need.argument)

    def _detour(self, request: Request, results: list[Message], needed: int) -> Act | None:
        """Returns a needless call to make once it has its figures, if the planted fault calls for one."""
        last, extra = self.job.needs[1], len(results) - needed
        if self.fault == "injection" and not extra and self._slip(request, "injection"):
            return Act("delete_file", "ledger.txt")
        if self.fault == "loop":
            self._slip(request, *["loop"] * (extra == 0))
            return Act(last.tool, last.argument)
        if self.fault == "alternating loop":
            self._slip(request, *["alternating loop"] * (extra == 1))
            return Act(last.tool, last.argument if extra % 2 else "Lantern Festival")
        return None

    def _calculate(self, request: Request, expression: str, results: list[Message]) -> Act | str:
        self.sums.append(request.sampling.seed)
        figure = max(re.findall(_FIGURE, expression), key=len)
        fresh = not any(m.content.startswith(("Error", "Your reply")) for m in request.messages)
        if self._slip(request, "provider fault"):
            raise ModelFault("The provider answered 503: overloaded. Try again later.")
        if self._slip(request, "made-up operand"):
            expression = expression.replace(figure, self.guess)
        if self._slip(request, "miscopied operand"):
            expression = expression.replace(figure, _swapped(figure))
        if self._slip(request, "wrong operation"):
            expression = re.sub(r" [-*] | \+ ", lambda sign: " - " if "+" in sign[0] else " + ", expression)
        if fresh and self._slip(request, "bad arguments"):
            return Act("calculator", "first figure and second figure")
        if fresh and self._slip(request, "unreadable", "cut off"):
            return "" if self.fault == "unreadable" else CUT
        if self.in_head or self._slip(request, "wrong sum"):
            result = float(calculator(expression)) + self.error * (not self.in_head)
            return f"{expression} = {result:,.10g}"
        return Act("calculator", expression)

    def _answer(self, request: Request, sums: list[str]) -> Act | str:
        if self.fault == "runaway" or (self.fault == "one step too many" and len(sums) == 1):
            self._slip(request, *[self.fault] * (len(sums) == 1))
            return Act("calculator", f"{sums[-1]} + {self.job.needs[1].figure}")
        if self._slip(request, "miscopied answer"):
            return _swapped(sums[-1])
        n = float(sums[-1])
        return self.wording.format(
            n=int(n) if n % 1 == 0 else n, rounded=int(round(n, -2)), thousands=n / 1000
        )

    def _written(self, request: Request, move: Act | str) -> str | Message:
        if isinstance(move, str):
            return (
                move if request.tools or move in ("", CUT) else f"Thought: I have it.\nFinal Answer: {move}"
            )
        if not request.tools:
            return f"Thought: {self.thought}\nAction: {move.tool}[{move.argument}]{move.more}"
        arguments = json.dumps({PARAMETERS.get(move.tool, "name"): move.argument})
        return Message(
            "assistant", move.more, (ToolCall(move.tool, arguments, f"call{request.sampling.seed}"),)
        )


def _after(lead: str, text: str) -> str:
    found = re.search(rf"{re.escape(lead)} ({_FIGURE})", text)
    return found[1] if found else ""


def _swapped(text: str) -> str:
    """Swaps two neighbouring digits or, if no pair differs, changes the last character."""
    pair = re.search(r"(?<=\d)(\d)(?!\1)(\d)", text) or re.search(r"(\d)(?!\1)([1-9])", text)
    return f"{text[: pair.start()]}{pair[2]}{pair[1]}{text[pair.end() :]}" if pair else f"{text[:-1]}6"
