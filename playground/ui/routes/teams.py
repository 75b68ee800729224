"""The routes of the Teams screen."""

from typing import Annotated, TypedDict

from fastapi import APIRouter, Body, Header, Request
from pydantic import BeforeValidator

from playground.service import teams
from playground.service.registry import MEMORIES, STRATEGIES, TOOLS
from playground.strategies.common.roles import Team, presets
from playground.ui.routes import Empty, inspector_router
from storage import Store


class TeamsView(TypedDict):
    """The teams, and what a role may choose from."""

    teams: list[Team]
    presets: list[str]
    memories: dict[str, str]
    strategies: dict[str, str]
    tools: list[str]


class TeamView(TypedDict):
    team: Team


def team_routes(store: Store) -> APIRouter:
    router = inspector_router("/teams")

    def mocks() -> list[str]:
        return [mock["name"] for mock in (store.state.get("form") or {}).get("mocks", ())]

    def checked(values: object) -> Team:
        return teams.read_team(values, mocks())

    @router.get("")
    def browse() -> TeamsView:
        return {
            "teams": list(teams.all_teams(store).values()),
            "presets": list(presets()),
            "memories": {name: method.label for name, method in MEMORIES.items()},
            "strategies": {name: method.label for name, method in STRATEGIES.items()},
            "tools": [*TOOLS, *mocks()],
        }

    @router.post("/save")
    def save(
        team: Annotated[Team, BeforeValidator(checked), Body()], replacing: str | None = None
    ) -> TeamView:
        teams.save(store, team, replacing)
        return {"team": team}

    @router.post("/read")
    async def read(request: Request, content_length: Annotated[int, Header()], name: str) -> TeamView:
        """Parse the team file that is the request's body. Nothing is stored until it is saved."""
        teams.check_size(name, content_length)
        return {"team": teams.read_file(name, await request.body(), mocks())}

    @router.post("/delete")
    def delete(name: str) -> Empty:
        store.teams.delete(name)
        return {}

    return router
