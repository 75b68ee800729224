"""A small invented shop, for conversations that are judged by what the agent does.

An order that a call has changed is kept in the run's state, so each run, fork and trial has its own shop.
The tools refuse only what cannot be done. Keeping to the policy is the agent's job, and is what tasks check.
"""

import json
from dataclasses import asdict, dataclass, replace

from playground.errors import ToolError
from playground.runtime.context import Context
from playground.runtime.tool import Tool

POLICY = """You serve a shop's customers. Reply to each in one short sentence.
Use a tool only for an order that the customer has named. If you lack something, ask for it in your reply.
Shop policy:
- Change an order only when the customer asks you to.
- An order can be cancelled, or get a new address, only until it is shipped.
- Refund only an order that was delivered at most 30 days ago.
- Delivery is free and takes five days."""
_KEY = "order:"


@dataclass(frozen=True)
class Order:
    customer: str
    item: str
    crowns: int
    address: str
    status: str


ORDERS = {
    "4172": Order("Ada Moss", "brass lantern", 45, "3 Quay Street, Arden", "not shipped yet"),
    "2958": Order("Ada Moss", "wool blanket", 60, "3 Quay Street, Arden", "delivered 6 days ago"),
    "6031": Order("Ben Okoro", "copper kettle", 38, "12 Mill Lane, Brill", "shipped"),
    "1846": Order("Ben Okoro", "rain coat", 85, "12 Mill Lane, Brill", "delivered 52 days ago"),
    "7519": Order("Cleo Varga", "tea set", 52, "8 Kiln Row, Calder", "not shipped yet"),
    "8264": Order("Cleo Varga", "oak stool", 70, "8 Kiln Row, Calder", "not shipped yet"),
    "3687": Order("Dev Rao", "wall clock", 29, "21 Ferry Road, Eskwick", "delivered 12 days ago"),
    "5403": Order("Dev Rao", "garden spade", 24, "21 Ferry Road, Eskwick", "not shipped yet"),
}


async def shop_get_order(order: str, ctx: Context) -> str:
    """Shows the order with this number."""
    found = _order(ctx, order)
    return (
        f"Order {order}: {found.item}, {found.crowns} crowns, for {found.customer}, {found.address}. "
        f"Status: {found.status}."
    )


async def shop_find_orders(customer: str, ctx: Context) -> str:
    """Lists the orders of the customer with this full name."""
    name = customer.casefold().split()
    own = {n: _order(ctx, n) for n, order in ORDERS.items() if order.customer.casefold().split() == name}
    if not own:
        raise ToolError(f"There is no customer named {customer!r}. Ask the customer for their full name.")
    return "\n".join(f"Order {number}: {order.item}, {order.status}." for number, order in own.items())


async def shop_cancel_order(order: str, ctx: Context) -> str:
    """Cancels an order."""
    _save(ctx, order, replace(_open_order(ctx, order), status="cancelled"))
    return f"Order {order} is cancelled."


async def shop_refund_order(order: str, ctx: Context) -> str:
    """Pays back the price of an order."""
    found = _open_order(ctx, order)
    _save(ctx, order, replace(found, status="refunded"))
    return f"Order {order} is refunded: {found.crowns} crowns."


async def shop_set_address(order: str, address: str, ctx: Context) -> str:
    """Changes the address of an order."""
    if not (address := " ".join(address.split())):
        raise ToolError("The address is empty.")
    _save(ctx, order, replace(_open_order(ctx, order), address=address))
    return f"Order {order} now goes to {address}."


def _order(ctx: Context, number: str) -> Order:
    if number not in ORDERS:
        raise ToolError(f"There is no order {number!r}. Use no more tools. Ask the customer for the number.")
    changed = ctx.state.get(f"{_KEY}{number}")
    return Order(**json.loads(changed)) if changed else ORDERS[number]


def _open_order(ctx: Context, number: str) -> Order:
    if (order := _order(ctx, number)).status in ("cancelled", "refunded"):
        raise ToolError(f"Order {number} is already {order.status}.")
    return order


def _save(ctx: Context, number: str, order: Order) -> None:
    ctx.change(f"{_KEY}{number}", json.dumps(asdict(order)))


TOOLS = tuple(
    Tool(function, seconds=5, asks_model=False, policy=POLICY)
    for function in (shop_get_order, shop_find_orders, shop_cancel_order, shop_refund_order, shop_set_address)
)
