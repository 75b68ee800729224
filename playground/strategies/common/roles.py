"""The definitions of teams and their roles, as read from a team file."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator

from playground.config import ASSETS
from playground.runtime.plan_order import levels
from playground.runtime.spec import Options, Uses, normalize_name
from playground.strategies.common import code
from storage.records import Node

MAX_ROLES = 20

Name = Annotated[str, Field(min_length=1, max_length=100)]


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _names(value: Any) -> Any:
    """Accepts a list, or names separated by commas."""
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


Names = Annotated[tuple[Name, ...], BeforeValidator(_names)]


class Role(Options):
    model_config = ConfigDict(str_strip_whitespace=True)

    name: Name
    description: str = Field("", max_length=1000)
    """What a coordinator or a chat's manager picks it by."""
    instructions: str = Field("", max_length=20_000)
    duty: Annotated[Literal["plan", "write", "code", "review", "test"], BeforeValidator(_word)] = "write"
    needs: Names = ()
    """In a pipeline: the roles whose work it waits for and reads."""
    tools: Names | None = None
    """None gives it those of the run."""
    model: str = ""
    memory: str = ""
    document: str = ""
    """The file in the workspace that its work is kept as."""
    # Left out when empty, so that the settings of a run from before it equal those of a new run.
    strategy: str = Field("", max_length=100, exclude_if=lambda name: not name)
    """The strategy by which it works on a coordinator's subtasks, in place of ReAct."""

    @model_validator(mode="before")
    @classmethod
    def _named(cls, values: Any) -> Any:
        if isinstance(values, dict) and not str(values.get("name") or "").strip():
            raise ValueError("Every role needs a name.")
        return values

    @model_validator(mode="after")
    def _plain_document(self) -> Self:
        if not re.fullmatch(r"(\w[\w. -]{0,99})?", self.document):
            raise ValueError(
                f"{self.name}'s document needs a plain name, such as notes.md, not {self.document!r}."
            )
        return self

    @property
    def shown(self) -> str:
        return self.name

    @property
    def checks(self) -> bool:
        return self.duty in ("review", "test")

    @property
    def makes(self) -> bool:
        return self.duty in ("write", "code")

    @property
    def settings(self) -> dict[str, Any]:
        """The role's model, tools and memory, as arguments for `Context.span`."""
        return {"model": self.model, "tools": self.tools, "memory": self.memory or None}


class Team(Options):
    model_config = ConfigDict(str_strip_whitespace=True)

    name: Name
    flow: Annotated[Literal["pipeline", "turns", "chosen"], BeforeValidator(_word)] = "pipeline"
    roles: tuple[Role, ...] = Field(max_length=MAX_ROLES)

    @model_validator(mode="after")
    def _sound(self) -> Self:
        names = [role.name.casefold() for role in self.roles]
        for role in self.roles:
            if names.count(role.name.casefold()) > 1:
                raise ValueError(f"Two roles are named {role.name!r}.")
            if unknown := [need for need in role.needs if need.casefold() not in names]:
                known = ", ".join(other.name for other in self.roles)
                raise ValueError(
                    f"{role.name} needs {unknown[0]!r}, which is no role. The roles are: {known}."
                )
        if not any(role.makes for role in self.roles):
            raise ValueError("No role has the duty to write or to code, so the team could give no answer.")
        try:
            _ = self.levels
        except ValueError as error:
            raise ValueError(
                f"These roles wait for each other in a cycle:{str(error).partition(':')[2]}."
            ) from None
        after_work: set[str] = set()
        for role in (role for level in self.levels for role in level):
            if role.makes or after_work.intersection(self.needed_by(role)):
                after_work.add(role.name)
            elif role.checks and self.flow == "pipeline":
                raise ValueError(
                    f"{role.name} would have nothing to {role.duty}: it must need a writer or a coder."
                )
        return self

    @property
    def levels(self) -> list[list[Role]]:
        """The roles in levels, where each role needs only those of earlier levels."""
        roles = {role.name: role for role in self.roles}
        nodes = [Node(role.name, "", self.needed_by(role)) for role in self.roles]
        return [[roles[node.id] for node in level] for level in levels(nodes)]

    def needed_by(self, role: Role) -> tuple[str, ...]:
        needs = {need.casefold() for need in role.needs}
        return tuple(other.name for other in self.roles if other.name.casefold() in needs)

    @property
    def uses(self) -> Uses:
        tests = [code.TOOL for role in self.roles if role.duty == "test"]
        return Uses(
            tools=(*(tool for role in self.roles for tool in role.tools or ()), *tests),
            models=tuple(role.model for role in self.roles if role.model),
            memories=tuple(role.memory for role in self.roles if role.memory),
            strategies=tuple(role.strategy for role in self.roles if role.strategy),
        )


def presets() -> dict[str, Team]:
    teams = TypeAdapter(list[Team]).validate_json((ASSETS / "teams.json").read_bytes())
    return {team.name: team for team in teams}


def _team(value: Any) -> Any:
    """Accepts a preset's name or JSON text in place of a team."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("{"):
        return json.loads(value)
    if found := next(
        (team for name, team in presets().items() if normalize_name(name) == normalize_name(value)), None
    ):
        return found
    raise ValueError(f"There is no team named {value!r}. The presets are: {'; '.join(presets())}.")


TeamOption = Annotated[Team, BeforeValidator(_team), Field(title="Team", validate_default=True)]
