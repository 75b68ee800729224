"""The routes of the Teams tab."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Request

from playground.service import teams
from playground.service.registry import MEMORIES, TOOLS
from playground.strategies.common.roles import presets
from playground.ui.views import View
from storage import Store


def team_routes(store: Store) -> APIRouter:
    router = APIRouter(prefix="/inspector/teams")

    def mocks() -> list[str]:
        return [mock["name"] for mock in (store.state.get("form") or {}).get("mocks", ())]

    @router.get("")
    def browse() -> View:
        return {
            "teams": list(teams.known(store).values()),
            "presets": list(presets()),
            "memories": {name: method.label for name, method in MEMORIES.items()},
            "tools": [*TOOLS, *mocks()],
        }

    @router.post("/save")
    def save(team: Annotated[dict[str, Any], Body()], replacing: str | None = None) -> View:
        teams.save(store, checked := teams.read_team(team, mocks()), replacing)
        return {"team": checked}

    @router.post("/read")
    async def read(request: Request, content_length: Annotated[int, Header()], name: str) -> View:
        """The body is a team's file. Nothing is stored until it is saved."""
        teams.check_size(name, content_length)
        return {"team": teams.read_file(name, await request.body(), mocks())}

    @router.post("/delete")
    def delete(name: str) -> View:
        store.teams.delete(name)
        return {}

    return router
