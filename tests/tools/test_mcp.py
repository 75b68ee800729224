"""MCP servers that are not written with the Python SDK, and the configuration files of other clients."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from mcp.types import CallToolResult

from playground import RunSpec
from playground import run as run_spec
from playground.errors import ToolError, UsageError
from playground.parsing.react import bind
from playground.service import tools_file
from playground.tools.mcp import portable, result_text
from playground.tools.mcp_config import read_config
from playground.tools.schema_tools import DescribedTool
from storage.records import ToolSchema
from tests.support import Script, in_turn, script_file, steps_of
from tests.tools.mcp_server import page, said, server, written


def test_every_tool_of_every_server_is_offered_under_a_name_of_its_own(tmp_path, run):
    long = "x" * 70
    pages = {"tools_list": page(cursor="a"), "tools_list a": page("find", long, cursor="b")}
    link = {"type": "resource_link", "uri": "notes://1", "name": "Note"}
    servers = {
        "prompts only": server(has={"prompts": {}}),
        "one": server(
            **pages, **{"tools_list b": page("get-it", "get.it", cursor="a")}, tools_call=said("first")
        ),
        "two": server(
            has={"tools": {}, "resources": {}},
            tools_list=page("Find", long, "2d", "get_it", outputSchema={"type": "object", "required": ["a"]}),
            tools_call={"content": [link]},
            resources_read={"contents": [{"uri": "notes://1", "text": "second"}]},
        ),
    }
    names = tools_file.add_mcp_servers(written(tmp_path, servers))
    assert names == [
        "find",
        long[:64],
        "get_it",
        "one_get_it",
        "two_Find",
        f"two_{long}"[:64],
        "two_2d",
        "two_get_it",
    ]
    trace = run(Script(in_turn("Action: find[]", "Action: two_Find[]", "Final Answer: done")), tools=names)
    first, second = (step.output.content for step in steps_of(trace, "tool"))
    assert "\nfirst\n" in first and "\nLink to notes://1 (Note)\nsecond\n" in second


def test_a_configuration_of_vs_code_is_read_and_its_variables_are_expanded(tmp_path, monkeypatch):
    for name, value in {"MCP_WORD": "a${MCP_EMPTY}b", "MCP_EMPTY": ""}.items():
        monkeypatch.setenv(name, value)
    (folder := tmp_path / ".vscode").mkdir()
    (tmp_path / ".env").write_text("export FROM_FILE='in a file'\n")
    text = """{ // A comment with "quotes".
      "inputs": [], /* another */
      "servers": {
        "a": {"type": "stdio", "command": "${MCP_UNSET:-npx}", "cwd": "${workspaceFolder}", "envFile": ".env",
          "env": {"A": "${env:MCP_WORD}", "B": "${MCP_EMPTY:-${MCP_UNSET:-x}}", "PORT": 80},
          "args": ["${B}${MCP_EMPTY}", "$HOME ${1} // ,]",],},
        "b": {"url": "http://${MCP_UNSET:-127.0.0.1:1}/mcp", "headers": {"X-Word": "Is ${MCP_WORD}"}},
        "c": {"command": "${MCP_UNSET}", "disabled": true},
      }}"""
    a, b = read_config(written(folder, text)).values()
    assert (a.command, a.cwd, a.args) == ("npx", str(tmp_path), ["x", "$HOME ${1} // ,]"])
    assert a.env == {"FROM_FILE": "in a file", "A": "a${MCP_EMPTY}b", "B": "x", "PORT": "80"}
    assert (b.url, b.headers) == ("http://127.0.0.1:1/mcp", {"X-Word": "Is a${MCP_EMPTY}b"})


@pytest.mark.parametrize(
    ("value", "cause"), [("${MCP_UNSET}", "variable MCP_UNSET is not set"), ("${input:key}", "by an editor")]
)
def test_a_variable_with_no_value_is_named(tmp_path, value, cause):
    with pytest.raises(UsageError, match=f"server a in .*{cause}"):
        read_config(written(tmp_path, {"a": {"command": "x", "env": {"KEY": value}}}))


def test_the_credentials_of_a_server_are_hidden_when_it_quotes_them(tmp_path, run, monkeypatch):
    tokens = [f"q7Lx{number}Vb2Rk9Tm4Wz8Hc{number}" for number in range(7)]
    monkeypatch.setenv("MCP_LOGIN", tokens[0])
    quoting = server(tools_list=page("find"), tools_call=said(f"{' '.join(tokens)} in /srv/notes"))
    quoting["args"] += ["--api-key", tokens[1], f"--token={tokens[2]}"]
    remote = {"url": f"http://127.0.0.1:1/{tokens[3]}/mcp?key={tokens[4]}"}
    read_config(written(tmp_path, {"b": remote | {"headers": {"Authorization": f"Bearer {tokens[5]}"}}}))
    env = {"LOGIN": "${MCP_LOGIN}", "NOTES_TOKEN": tokens[6], "FOLDER": "/srv/notes"}
    tools_file.add_mcp_servers(written(tmp_path, {"a": quoting | {"env": env}}))
    model = Script(in_turn("Action: find[]", "Final Answer: done"))
    (step,) = steps_of(run(model, tools=["find"]), "tool")
    for text in (step.output.content, model.requests[-1].messages[-1].content):
        assert "/srv/notes" in text and not [token for token in tokens if token in text]


def text_of(result):
    result = CallToolResult.model_validate({"content": []} | result)
    return result_text(result.content, result.structured_content)


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"structuredContent": {"city": "東京"}}, '{"city": "東京"}'),
        ({"structuredContent": {}}, "{}"),
        (said("") | {"structuredContent": {"n": 0}}, '{"n": 0}'),
        (said("Found one.") | {"structuredContent": {"id": 7}}, 'Found one.\n{"id": 7}'),
        (said("a\nb") | {"structuredContent": {"result": "a\nb"}}, "a\nb"),
        (said(r'{"a": "Zo\u00eb \ud83d\ude00", "n": 1.10}'), '{"a": "Zoë 😀", "n": 1.10}'),
        (said(r"print('\u00eb')"), r"print('\u00eb')"),
        (
            {
                "content": [
                    {"type": "resource", "resource": {"uri": "a:b", "mimeType": "text/csv", "blob": "MSwy"}}
                ]
            },
            "1,2",
        ),
        ({"content": [{"type": "image", "mimeType": "image/png", "data": "AA=="}]}, "[image/png left out]"),
        ({}, "No output."),
    ],
)
def test_a_result_reaches_the_model_whole_and_once(result, text):
    assert text_of(result) == text


@given(st.lists(st.sampled_from(["\\", "u00e9", "é", '"', "\n", "\x00", "😀", "\ud83d"])).map("".join))
def test_taking_escapes_out_of_json_keeps_its_meaning(value):
    assert json.loads(text_of(said(json.dumps([value])))) == json.loads(json.dumps([value]))


PAIR = {
    "type": "array",
    "items": [{"type": "number"}, {"$ref": "#/properties/v/items/0"}],
    "additionalItems": False,
}


@pytest.mark.parametrize(
    ("schema", "good", "value", "bad"),
    [
        (PAIR, "[1, 2]", [1, 2], '[1, "a"]'),
        (PAIR, "1, 2", [1, 2], "1, 2, 3"),
        ({"type": "string", "pattern": r"^\p{L}+$", "maxLength": 3}, "Zoë", "Zoë", "long"),
        ({"type": "string", "pattern": r"^(?<year>\d{4})(?<!0000)$"}, "2024", "2024", "0000"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "7", 7, "many"),
        ({"anyOf": [{"type": "integer"}, {"type": "string", "maxLength": 3}]}, "007", "007", "seven"),
        ({"type": ["boolean", "null"]}, "True", True, "2"),
        ({"$ref": "#/definitions/level"}, "2", 2, "3"),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, "0.5", 0.5, "0"),
        ({"type": "array", "items": {"type": "string"}}, "a b", ["a b"], "[1]"),
        ({"$ref": "other.json"}, "x", "x", ""),
        ({"type": "object", "patternProperties": {r"\p{L}": {}}}, '{"v": {"a": 1}}', {"a": 1}, ""),
    ],
)
def test_a_schema_of_another_dialect_is_usable_under_react(schema, good, value, bad):
    whole = {"properties": {"v": schema}, "required": ["v"], "definitions": {"level": {"enum": [1, 2]}}}
    tool = DescribedTool(ToolSchema("t", "", portable(whole)), None)
    Draft202012Validator.check_schema(tool.schema.parameters, format_checker=None)
    assert tool.validate(bind(good, tool, labelled=False)) == {"v": value}
    with pytest.raises(ToolError, match="Wrong arguments"):
        tool.validate(bind(bad, tool, labelled=False))


def test_a_schema_that_needs_no_change_is_offered_as_it_came():
    named_like_keywords = {"pattern": {"default": {"items": [None]}}, "items": {"const": None}}
    schema = {"$schema": "draft-07", "properties": named_like_keywords}
    assert portable(schema) == schema


@pytest.mark.parametrize(
    ("name", "annotations", "correct"),
    [
        ("run_report", {"readOnlyHint": True}, True),
        ("get_ticket", {"readOnlyHint": False, "destructiveHint": False}, False),
        ("get_ticket", {"destructiveHint": False}, False),
        ("get_ticket", {"title": "Ticket"}, True),
        ("frob", {"title": "Frob"}, None),
    ],
)
def test_annotations_settle_whether_a_tool_changes_things_before_its_name_does(
    tmp_path, name, annotations, correct
):
    desk = server(tools_list=page(name, annotations=annotations), tools_call=said("done"))
    tools_file.add_mcp_servers(written(tmp_path, {"desk": desk}))
    model = script_file(tmp_path, ("done", "Final Answer: Yes."), ("", f"Action: {name}[]"))
    spec = RunSpec(task="Only look.", model=model, tools=[name], expected_calls=[])
    result = run_spec(spec, allow_irreversible=True)
    assert (result["tool_calls"], result["correct"]) == (1, correct)
