"""Whether a call counts as a change: by what its tool answered, and by its name."""

import pytest

from tests.scoring.support import call, chat, import_chats

DECLINED = [
    *("Order A17 not found", "404 Not Found", "Permission denied", "Invalid order id"),
    *("Could not cancel order 5", "Cannot refund a shipped order", "Refund failed: card expired"),
    *("Sorry, that order cannot be refunded.", "Order A17 is not eligible for a refund."),
    *('{"status": "not_found"}', '{"status_code": 500}', '{"detail": "Not Found"}', "{'success': False}"),
    *('{"errors": [{"message": "No."}]}', '[{"type": "text", "text": "Error: busy"}]'),
]
ACCEPTED = [
    *("No errors found", "0 tests failed", "User not found, so a new one was created."),
    *("Refunded. This cannot be undone.", "Refunded 3 items, 1 failed", "Invalidated the voucher."),
    *('{"status": "cancelled"}', '{"status": 201, "errors": []}', '{"id": 1, "detail": "Not found"}'),
]


@pytest.mark.parametrize("result", [*DECLINED, *ACCEPTED])
def test_a_call_that_its_tool_declined_is_not_the_expected_change(playground, result):
    saved = chat([("refund_order", {}, result)], expected_calls=[call("refund_order", {})])
    assert import_chats(playground.store, saved)[0].correct is (result in ACCEPTED)


@pytest.mark.parametrize(
    ("name", "correct"),
    [
        *[("book_search", True), ("issue_get", True), ("exchange_rate", None), ("refund_status", None)],
        *[("run_query", None), ("book_flight", False), ("update_status", False), ("create_list", False)],
    ],
)
def test_a_name_that_starts_with_a_noun_is_not_taken_for_a_change(playground, name, correct):
    assert import_chats(playground.store, chat([(name, {})], expected_calls=[]))[0].correct is correct
