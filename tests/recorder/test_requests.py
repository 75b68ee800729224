import json

from hypothesis import given, settings
from hypothesis import strategies as st

from playground.recorder.apis import APIS
from playground.recorder.requests import RequestReader

TEXTS = st.text('ab"\\]},\n é', max_size=6)
ITEMS = st.one_of(
    st.builds(dict, role=st.sampled_from(["user", "assistant"]), content=TEXTS),
    st.builds(dict, type=st.just("function_call"), name=st.just("f"), call_id=TEXTS, arguments=TEXTS),
    st.builds(dict, type=st.just("function_call_output"), call_id=TEXTS, output=TEXTS),
)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 8), st.lists(ITEMS, max_size=4), TEXTS), max_size=5),
    st.sampled_from([None, 1]),
)
def test_reading_only_what_is_new_gives_the_same_as_reading_all(changes, indent):
    reader, items, api = RequestReader(), [], APIS["responses"]
    for number, (kept, new, last) in enumerate(changes):
        items = [*items[:kept], *new]
        body = json.dumps(fields := {"model": "m", "input": items, "user": last}, indent=indent).encode()
        request = reader.read(api, body)
        assert request.fields == fields
        assert request.pieces == RequestReader().read(api, body).pieces
        request.step = str(number)
        reader.remember(request, {}, [])


def test_a_request_shares_its_history_with_the_one_before():
    reader, api = RequestReader(), APIS["chat"]
    messages = [{"role": "user", "content": str(number)} for number in range(50)]
    first = reader.read(api, json.dumps({"messages": messages[:48]}).encode())
    first.step = "0"
    reader.remember(first, {}, [])
    second = reader.read(api, json.dumps({"messages": messages}).encode())
    assert second.base == ("0", 48) and second.items[47] is first.items[47]
