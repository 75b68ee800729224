"""The routes of the Conversation view: reading a thread, and forking from an edited turn."""

from fastapi import APIRouter
from pydantic import BaseModel

from playground.analysis.threads import thread_traces
from playground.service.playground import Playground
from playground.ui.routes import Number, Started, inspector_router
from playground.ui.views.conversation import ConversationView, conversation_view


class TurnRequest(BaseModel):
    task: str


def conversation_routes(playground: Playground) -> APIRouter:
    router = inspector_router()
    store = playground.store

    @router.get("/conversation")
    def conversation(id: str) -> ConversationView:
        return conversation_view(thread_traces(store, store.trace(id)), store)

    @router.post("/edit-turn")
    def edit_turn(id: str, index: Number, body: TurnRequest, confirmed: bool = False) -> Started:
        return {"id": playground.edit_turn(id, index, body.task, confirmed=confirmed)}

    return router
