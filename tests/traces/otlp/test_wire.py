import base64
import copy
import json

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from playground.errors import UsageError
from playground.traces.otlp import wire
from playground.traces.otlp.reader import split_spans

TRACE, SPAN, PARENT = "0a" * 16, "0b" * 8, "0c" * 8
ONE = {
    "traceId": TRACE,
    "spanId": SPAN,
    "parentSpanId": PARENT,
    "name": "chat",
    "kind": 3,
    "startTimeUnixNano": "1700000000123456789",
    "attributes": [{"key": "traceId", "value": {"intValue": "7"}}],
    "links": [{"traceId": TRACE, "spanId": PARENT}],
    "status": {"code": 2},
}
RESOURCE = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}


def request(*spans):
    scope = {"scope": {"name": "lib"}, "spans": list(spans)}
    return {"resourceSpans": [{"resource": RESOURCE, "scopeSpans": [scope]}]}


MESSAGE = wire.from_json(request(ONE))
OLD_SCOPE = {"instrumentationLibrary": {"name": "lib"}, "spans": [ONE]}
SPELLINGS = {
    "base64 ids and named enums": MessageToDict(MESSAGE),
    "snake case": MessageToDict(MESSAGE, preserving_proto_field_name=True),
    "upper case and lost zeros": request(ONE | {"traceId": TRACE.upper(), "spanId": SPAN[1:]}),
    "numbers and unknown fields": request(ONE | {"startTimeUnixNano": 1700000000123456789, "new": [1]}),
    "wrapped": {"timestamp": "now", "data": request(ONE)},
    "before 1.0": {"batches": [{"resource": RESOURCE, "instrumentationLibrarySpans": [OLD_SCOPE]}]},
}


@pytest.mark.parametrize("document", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_is_the_same_request_and_is_left_as_it_was(document):
    before = copy.deepcopy(document)
    assert wire.is_otlp(document)
    assert wire.from_json(document) == MESSAGE == wire.from_protobuf(MESSAGE.SerializeToString())
    assert document == before


def test_json_is_written_with_hex_ids_and_numbered_enums():
    assert wire.to_json(MESSAGE) == request(ONE)


@pytest.mark.parametrize(
    "document", [[], {}, {"data": []}, {"messages": []}, {"batches": 3}, "resourceSpans"]
)
def test_other_json_is_not_taken_for_otlp(document):
    assert not wire.is_otlp(document)


def nested_value(depth):
    value = {"stringValue": "x"}
    for _ in range(depth):
        value = {"arrayValue": {"values": [value]}}
    return value


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], "an object"),
        ({"resourceSpans": [3]}, "list of objects"),
        (request(ONE | {"startTimeUnixNano": "noon"}), "startTimeUnixNano"),
        (request(ONE | {"attributes": [{"key": "k", "value": nested_value(60)}]}), "not a valid"),
        (request(ONE | {"attributes": [{"key": "k", "value": nested_value(5000)}]}), "nested too deeply"),
    ],
    ids=range(5),
)
def test_bad_json_is_refused_with_the_cause(document, cause):
    with pytest.raises(UsageError, match=cause):
        wire.from_json(document)


def test_cut_protobuf_is_refused():
    with pytest.raises(UsageError, match="cut off"):
        wire.from_protobuf(MESSAGE.SerializeToString()[:-2])


def test_half_a_character_costs_only_itself():
    span = json.loads('{"name": "party \\ud83c"}')
    assert wire.to_json(wire.from_json(request(ONE | span))) == request(ONE | {"name": "party ?"})


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from([*ONE, "key", "value", "intValue", "bytesValue"]), inner, max_size=3
        )
    ),
    max_leaves=6,
)


@settings(max_examples=200)
@given(st.sampled_from([*ONE, "events", "flags"]), JSON)
def test_any_value_in_any_field_is_read_or_refused(field, value):
    try:
        message = wire.from_json(request(ONE | {field: value}))
    except UsageError as error:
        assert "OTLP" in str(error)
    else:
        assert len(list(split_spans(wire.from_protobuf(message.SerializeToString())))) == 1


def test_each_span_is_split_off_with_its_resource_and_scope():
    second = ONE | {"spanId": PARENT, "name": "other"}
    parts = list(split_spans(wire.from_json(request(ONE, second))))
    assert [ids for *ids, _ in parts] == [[TRACE, SPAN], [TRACE, PARENT]]
    assert ResourceSpans.FromString(parts[1][2]) == wire.from_json(request(second)).resource_spans[0]


@pytest.mark.parametrize("id", ["", "0" * 16, "no id", 12, "ab" * 9, base64.b64encode(b"x" * 16).decode()])
def test_an_invalid_id_costs_only_its_own_span(id):
    parts = split_spans(wire.from_json(request(ONE | {"spanId": id}, ONE)))
    assert [ids for *ids, _ in parts] == [["", ""], [TRACE, SPAN]]
