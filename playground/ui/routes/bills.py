"""The routes for bills, and for giving a model a price."""

from fastapi import APIRouter
from pydantic import BaseModel

from playground.models.prices import Price
from playground.service.bills import bill_of
from playground.service.prices import give_price
from playground.ui.routes import Empty, inspector_router
from playground.ui.views.bill import BillView, bill_view
from storage import Store
from storage.runs import Query


class PriceRequest(BaseModel):
    model: str
    price: Price | None
    """None removes the price that the model was given."""


def bill_routes(store: Store) -> APIRouter:
    router = inspector_router()

    @router.get("/bill")
    def bill(id: str, thread: bool = False) -> BillView:
        run = store.runs.get(id)
        ids = [one.id for one in store.runs.thread(run)]
        return bill_view(bill_of(store, ids if thread else [run.id]), len(ids))

    @router.post("/bills")
    def selection(query: Query) -> BillView:
        return bill_view(bill_of(store, store.runs.ids(query)))

    @router.post("/price")
    def price(body: PriceRequest) -> Empty:
        give_price(store, body.model, body.price)
        return {}

    return router
