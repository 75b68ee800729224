"""Domains and problems, read from PDDL and checked: every name is declared, and every type fits."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from playground.config import ASSETS
from playground.planning.syntax import NAME, Form, PddlError, Typed, definitions, typed_names

BUNDLED = ("blocks", "deliveries")
NOTHING = Form(["and"])
"""The condition that always holds, and the effect that changes nothing."""

Fact = tuple[str, ...]
"""A predicate and its objects."""
Names = Mapping[str, str]
"""Objects or variables, each with its type."""

_NUMERIC = {"<", "<=", ">", ">=", "assign", "increase", "decrease", "scale-up", "scale-down"}
_UNSUPPORTED = {
    ":durative-action": "durative actions",
    ":derived": "derived predicates",
    ":constraints": "constraints",
}


@dataclass(frozen=True)
class Action:
    parameters: Names
    precondition: Form
    effect: Form


@dataclass
class Domain:
    name: str
    types: dict[str, str] = field(default_factory=dict)
    """Each type but `object`, with its parent."""
    constants: dict[str, str] = field(default_factory=dict)
    predicates: dict[str, Typed] = field(default_factory=dict)
    actions: dict[str, Action] = field(default_factory=dict)

    def is_a(self, kind: str, wanted: str) -> bool:
        while kind not in (wanted, "object"):
            kind = self.types[kind]
        return kind == wanted


@dataclass(frozen=True)
class Problem:
    domain: Domain
    objects: Names
    """Its own objects, and the domain's constants."""
    init: frozenset[Fact]
    goal: Form


def bundled_text(name: str) -> str:
    return (ASSETS / "pddl" / f"{name}.pddl").read_text(encoding="utf-8")


@lru_cache(maxsize=16)
def read_domain(text: str) -> Domain:
    """Reads the domain in a text. Action costs are dropped. Raises `PddlError`."""
    if not (define := _last_definition(text, "domain")):
        raise PddlError("It holds no domain, which starts with (define (domain NAME).")
    known = (":requirements", ":types", ":constants", ":predicates", ":functions", ":action")
    sections, domain = _sections(define, known), Domain(define[1][1])
    for section in sections[":types"]:
        _add_types(domain, section)
    for section in sections[":constants"]:
        domain.constants |= declared(domain, section, 1)
    for form in (form for section in sections[":predicates"] for form in section.forms()):
        if not re.fullmatch(NAME, form.head) or form.head in domain.predicates:
            raise form.error("a predicate needs a name of its own")
        domain.predicates[form.head] = typed_names(form, 1, variables=True)
        _check_types(domain, form, (kind for _, kinds in domain.predicates[form.head] for kind in kinds))
    for form in sections[":action"]:
        if len(form) < 2 or not re.fullmatch(NAME, str(form[1])) or form[1] in domain.actions:
            raise form.error("an action needs a name of its own")
        domain.actions[form[1]] = _action(domain, form)
    if not domain.actions:
        raise PddlError("The domain has no action.")
    return domain


def read_problem(text: str, domain: Domain) -> Problem:
    """Reads the last problem in a text. Raises `PddlError`."""
    if not (define := _last_definition(text, "problem")):
        raise PddlError("It holds no problem, which starts with (define (problem NAME).")
    sections = _sections(define, (":domain", ":requirements", ":objects", ":init", ":goal", ":metric"))
    objects = dict(domain.constants)
    for section in sections[":objects"]:
        for name, kind in declared(domain, section, 1).items():
            if objects.setdefault(name, kind) != kind:
                raise section.error(f"{name} is already of the type {objects[name]}")
    if not sections[":init"] or len(sections[":goal"]) != 1:
        raise PddlError("The problem needs an (:init ...) and one (:goal ...).")
    init = set[Fact]()
    for form in (form for section in sections[":init"] for form in section.forms()):
        if form.head == "not":  # What is not listed is false anyway.
            _check_fact(domain, _operands(form, 1)[0], objects)
        elif form.head != "=":  # That is the value of a cost.
            _check_fact(domain, form, objects)
            init.add(tuple(form))
    goal = Form(["and", *sections[":goal"][0].forms()], sections[":goal"][0].line)
    if all(part in (NOTHING, ()) for part in goal[1:]):
        raise sections[":goal"][0].error("the goal is empty")
    _check_condition(domain, goal, objects)
    return Problem(domain, objects, frozenset(init), goal)


def read_whole_problem(text: str) -> Problem:
    """Reads a problem whose domain is in the same text, or is a bundled one. Raises `PddlError`."""
    if _last_definition(text, "domain"):
        return read_problem(text, read_domain(text))
    if not (define := _last_definition(text, "problem")):
        raise PddlError("It holds no problem, which starts with (define (problem NAME).")
    if not (name := next((name for name in BUNDLED if (":domain", name) in define), None)):
        raise PddlError(f"Its domain is not {' or '.join(BUNDLED)}, so put the domain before the problem.")
    return read_problem(text, read_domain(bundled_text(name)))


def declared(domain: Domain, form: Form, start: int = 0, variables: bool = False) -> dict[str, str]:
    """Reads a list of objects or variables, each of one type that the domain has."""
    names: dict[str, str] = {}
    for name, kinds in typed_names(form, start, variables):
        if len(kinds) > 1:
            raise form.error("either is supported only in :predicates. Give these types a common parent")
        if name.isdigit():
            raise form.error(f"{name} is a number. Start the name with a letter")
        _check_types(domain, form, kinds)
        if name in names and (variables or names[name] != kinds[0]):
            raise form.error(f"{name} is declared twice")
        names[name] = kinds[0]
    return names


def _last_definition(text: str, kind: str) -> Form | None:
    found = [form for form in definitions(text) if len(form) > 1 and form[1][:1] == (kind,)]
    if found and not (len(found[-1][1]) == 2 and re.fullmatch(NAME, str(found[-1][1][1]))):
        raise found[-1][1].error(f"the {kind} needs a name of one word")
    return found[-1] if found else None


def _sections(define: Form, known: Iterable[str]) -> dict[str, list[Form]]:
    sections: dict[str, list[Form]] = {head: [] for head in known}
    for form in define.forms(2):
        if form.head in _UNSUPPORTED:
            raise form.error(f"{_UNSUPPORTED[form.head]} are not supported")
        if form.head not in sections:
            raise form.error(f"one of {', '.join(sections)} must come here. Check the brackets before it")
        sections[form.head].append(form)
    return sections


def _add_types(domain: Domain, section: Form) -> None:
    for name, (parent, *others) in typed_names(section, 1):
        if others or (parent != "object" and domain.types.get(name, "object") not in ("object", parent)):
            raise section.error(f"{name} has several parents, which is not supported")
        if name != "object":
            domain.types.setdefault(name, "object")
        if parent != "object":
            domain.types.setdefault(parent, "object")
            if domain.is_a(parent, name):
                raise section.error(f"{name} is its own ancestor")
            domain.types[name] = parent


def _check_types(domain: Domain, form: Form, kinds: Iterable[str]) -> None:
    for kind in kinds:
        if kind != "object" and kind not in domain.types:
            known = f"The types are: {', '.join(domain.types)}" if domain.types else "The domain has no types"
            raise form.error(f"there is no type {kind}. {known}")


def _action(domain: Domain, form: Form) -> Action:
    parts = {":parameters": Form(), ":precondition": NOTHING, ":effect": NOTHING}
    keys, values = form[2::2], form[3::2]
    given = dict(zip(keys, values, strict=False))
    if len(given) != len(keys) or given.keys() - parts or not all(isinstance(one, Form) for one in values):
        raise form.error(f"an action takes {', '.join(parts)}, each once and with one list in brackets")
    parts |= given
    parameters = declared(domain, parts[":parameters"], variables=True)
    names = domain.constants | parameters
    _check_condition(domain, parts[":precondition"], names)
    return Action(parameters, parts[":precondition"], _effect(domain, parts[":effect"], names))


def _operands(form: Form, count: int) -> list[Form]:
    if len(form) != count + 1:
        raise form.error(f"{form.head} takes {'one part' if count == 1 else 'two parts'} in brackets")
    return form.forms()


def _check_condition(domain: Domain, form: Form, names: Names) -> None:
    if form.head in ("and", "or", "not", "imply"):
        count = {"not": 1, "imply": 2}.get(form.head, len(form) - 1)
        for part in _operands(form, count):
            _check_condition(domain, part, names)
    elif form.head in ("forall", "exists"):
        variables, body = _operands(form, 2)
        _check_condition(domain, body, {**names, **declared(domain, variables, variables=True)})
    elif form:
        _check_fact(domain, form, names, equality=True)


def _effect(domain: Domain, form: Form, names: Names) -> Form:
    """Checks an effect, and returns it without action costs."""
    if not form or form[:2] == ("increase", ("total-cost",)):
        return NOTHING
    if form.head == "and":
        return Form(["and", *(_effect(domain, part, names) for part in form.forms())])
    if form.head in ("forall", "when"):
        first, body = _operands(form, 2)
        if form.head == "when":
            _check_condition(domain, first, names)
        else:
            names = {**names, **declared(domain, first, variables=True)}
        return Form([form.head, first, _effect(domain, body, names)])
    _check_fact(domain, _operands(form, 1)[0] if form.head == "not" else form, names)
    return form


def _check_fact(domain: Domain, form: Form, names: Names, equality: bool = False) -> None:
    if form.head in _NUMERIC or (form.head == "=" and any(isinstance(term, Form) for term in form)):
        raise form.error("numeric fluents are not supported")
    anything: Typed = [("?a", ("object",)), ("?b", ("object",))]
    wanted = anything if equality and form.head == "=" else domain.predicates.get(form.head)
    if wanted is None:
        known = ", ".join(domain.predicates)
        raise form.error(f"there is no predicate {form.head or 'here'}. The predicates are: {known}")
    if len(form) != len(wanted) + 1 or any(isinstance(term, Form) for term in form):
        raise form.error(f"it must have the form {Form([form.head, *(name for name, _ in wanted)])}")
    for term, (_, kinds) in zip(form[1:], wanted, strict=True):
        if term not in names:
            where = "as a parameter" if term.startswith("?") else "in :objects or :constants"
            raise form.error(f"{term} is not declared {where}")
        # Published domains often give a variable a wider type than the predicate has.
        if not term.startswith("?") and not any(domain.is_a(names[term], kind) for kind in kinds):
            raise form.error(f"{term} has the type {names[term]}, and {' or '.join(kinds)} is needed there")
