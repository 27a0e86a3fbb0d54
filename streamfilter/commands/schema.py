"""`streamfilter schema`"""

import json
from argparse import Namespace
from typing import Any

import msgspec

from streamfilter.config import ConfigSpec
from streamfilter.hmm.model import ModelSpec


def main(options: Namespace) -> None:
    print(json.dumps(schema(options.kind), indent=1))


def schema(kind: str) -> dict[str, Any]:
    strict = msgspec.json.schema(ConfigSpec if kind == "config" else ModelSpec)
    header = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"streamfilter {kind}",
    }
    return header | dict(_as_typed(strict))


def _as_typed(node: Any) -> Any:
    """Allow what the loader does: unquoted text, percentages, and one value for a list of them."""
    if isinstance(node, list):
        return list(map(_as_typed, node))
    if not isinstance(node, dict):
        return node
    typed = {key: _as_typed(value) for key, value in node.items()}
    scalar = ["string", "number", "boolean"]
    if node.get("type") == "string":
        typed["type"] = scalar
    elif node.get("type") == "number":
        typed |= {"type": ["number", "string"], "pattern": "%$"}
    elif node.get("type") == "array" and node["items"].get("type") in scalar:
        typed["type"] = ["array", *scalar]
    elif node.get("enum") == ["3.1.1", "5"]:
        typed["enum"] = [*node["enum"], 5]
    return typed
