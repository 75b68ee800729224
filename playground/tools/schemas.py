"""Rewrites a server's JSON Schema in the dialect that providers and our validator take: draft 2020-12."""

import re
import warnings
from typing import Any

_SCHEMA_MAPS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_VALUES = {"const", "default", "enum", "example", "examples"}


def portable(schema: dict[str, Any]) -> dict[str, Any]:
    """Returns a schema that accepts all that the given one does. One that needs no change stays equal."""
    rewritten: dict[str, Any] = _rewritten(schema)
    if rewritten != schema:
        rewritten.pop("$schema", None)
    return rewritten


def _rewritten(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_rewritten, node))
    if not isinstance(node, dict):
        return node
    schema: dict[str, Any] = {}
    for keyword, value in node.items():
        if keyword in _SCHEMA_MAPS and isinstance(value, dict):
            schema[keyword] = {name: _rewritten(inner) for name, inner in value.items()}
        elif keyword in _VALUES or value is not None:
            schema[keyword] = value if keyword in _VALUES else _rewritten(value)
    if isinstance(schema.get("items"), list):  # A tuple, up to draft 7.
        schema["prefixItems"], rest = schema["items"], schema.pop("additionalItems", True)
        schema["items"] = rest if isinstance(rest, dict) else {}
        if rest is False:
            schema.setdefault("maxItems", len(schema["prefixItems"]))
    if isinstance(schema.get("$ref"), str):
        schema["$ref"] = re.sub(r"/items/(?=\d+(?:/|$))", "/prefixItems/", schema["$ref"])
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):  # Draft 4.
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if isinstance(schema.get("required"), bool):  # Draft 3.
        del schema["required"]
    if isinstance(pattern := schema.get("pattern"), str):
        schema["pattern"] = re.sub(r"(?<!\\)\(\?<[A-Za-z_]\w*>", "(", pattern)
        if not _compiles(schema["pattern"]):  # Such as \p{L}. The model is told, and the server checks.
            del schema["pattern"]
            schema["description"] = f"{schema.get('description', '')} Must match {pattern}".strip()
    return schema


def _compiles(pattern: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True
