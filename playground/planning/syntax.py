"""PDDL's bracketed lists, read with their line numbers so that an error can say where it is."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

from playground.errors import UsageError

MAX_CHARACTERS = 100_000
MAX_DEPTH = 40
MAX_QUOTED = 80
NAME = r"\w[\w-]*"

_TOKEN = re.compile(r";[^\r\n]*|\r\n?|[\n()]|\??[^\s();?]+|\?")
_DEFINE = re.compile(r";[^\r\n]*|(\(\s*define\b)", re.I)


class PddlError(UsageError):
    """A domain, a problem or a plan cannot be used. The message suits a person as well as a model."""


class Form(tuple[Any, ...]):
    """A list in brackets. Its items are words in lower case, and other forms."""

    line: int

    def __new__(cls, items: Iterable[Any] = (), line: int = 0) -> Self:
        form = super().__new__(cls, items)
        form.line = line
        return form

    def __str__(self) -> str:
        return f"({' '.join(map(str, self))})"

    @property
    def head(self) -> str:
        return self[0] if self and isinstance(self[0], str) else ""

    def error(self, problem: str) -> PddlError:
        text = str(self)
        quoted = text if len(text) <= MAX_QUOTED else f"{text[:MAX_QUOTED]}…"
        return PddlError(f"Line {self.line}, in {quoted}: {problem}.")

    def forms(self, start: int = 1) -> list["Form"]:
        """Returns the items from `start` on, which must all be forms."""
        if word := next((item for item in self[start:] if isinstance(item, str)), None):
            raise self.error(f"{word[:MAX_QUOTED]} must be in brackets")
        return list(self[start:])


def conjuncts(form: Form) -> list[Form]:
    return [one for part in form[1:] for one in conjuncts(part)] if form.head == "and" else [form]


def definitions(text: str) -> Iterator[Form]:
    """Yields each `(define ...)` of a text, whatever prose or code fence surrounds it. Raises `PddlError`."""
    if len(text) > MAX_CHARACTERS:
        raise PddlError(f"It has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    at = 0
    while found := _DEFINE.search(text, at):
        at = found.end()
        if found[1]:
            form, at = _read_form(text, found.start())
            # What follows a bracket too many would be lost without a word, such as half of the actions.
            if re.match(r"(?:\s|;[^\r\n]*+)*+\(\s*:", text[at:]):
                last = form[-1] if isinstance(form[-1], Form) else form
                raise last.error("there is a closing bracket too many in or after this")
            yield form


def _read_form(text: str, start: int) -> tuple[Form, int]:
    line = len(re.findall(r"\r\n?|\n", text[:start])) + 1
    unclosed: list[tuple[list[Any], int]] = []
    for found in _TOKEN.finditer(text, start):
        token = found[0].lower()
        if token[0] in "\r\n":
            line += 1
        elif token == "(":
            if len(unclosed) == MAX_DEPTH:
                raise PddlError(f"Line {line}: brackets are nested more than {MAX_DEPTH} deep.")
            unclosed.append(([], line))
        elif token == ")":
            form = Form(*unclosed.pop())
            if not unclosed:
                return form, found.end()
            if form.head.startswith(":") and len(unclosed) > 1:
                raise Form(*unclosed[1]).error(f"a closing bracket is missing before ({form.head}")
            unclosed[-1][0].append(form)
        elif token[0] != ";":
            unclosed[-1][0].append(token)
    raise Form(*unclosed[-1]).error("a closing bracket is missing")


Typed = list[tuple[str, tuple[str, ...]]]
"""Names, each with its type, or with the several of an `either`."""


def typed_names(form: Form, start: int, variables: bool = False) -> Typed:
    """Reads a list such as `a b - block c`, from the item `start` on. A name with no type is an `object`."""
    found: Typed = []
    names: list[str] = []
    items = iter(form[start:])
    for item in items:
        if isinstance(item, str) and item.startswith("-"):
            kind = item[1:] or next(items, "")
            kinds = kind[1:] if isinstance(kind, Form) and kind.head == "either" else (kind,)
            if not kinds or not all(isinstance(one, str) and re.fullmatch(NAME, one) for one in kinds):
                raise form.error("a type must follow each -")
            found += [(name, kinds) for name in names]
            names = []
        elif isinstance(item, str) and re.fullmatch(r"\?" * variables + NAME, item):
            names.append(item)
        else:
            wanted = "a variable such as ?x" if variables else "a name of letters, digits, - and _"
            raise form.error(f"{str(item)[:MAX_QUOTED]} is not {wanted}")
    return found + [(name, ("object",)) for name in names]
