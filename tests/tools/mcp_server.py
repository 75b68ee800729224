"""An MCP server that gives fixed answers, and its configuration file."""

import json
import sys

SERVER = """
import json, sys

answers = json.loads(sys.argv[1])
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    result = answers.get(f"{method} {params.get('cursor', '')}".strip())
    if method == "initialize":
        info = {"name": "test", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": answers["has"], "serverInfo": info}
    if "id" in request:
        reply = {"error": {"code": -32601, "message": "Unknown"}} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def server(**answers):
    answers = {"has": {"tools": {}}} | {name.replace("_", "/"): one for name, one in answers.items()}
    return {"command": sys.executable, "args": ["-c", SERVER, json.dumps(answers)]}


def page(*names, cursor=None, **more):
    tool = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}, **more}
    return {"tools": [tool | {"name": name} for name in names], "nextCursor": cursor}


def said(text):
    return {"content": [{"type": "text", "text": text}]}


def written(folder, text):
    (file := folder / "mcp.json").write_text(
        text if isinstance(text, str) else json.dumps({"mcpServers": text})
    )
    return file
