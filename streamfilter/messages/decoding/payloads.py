"""JSON as devices really write it, and paths into it."""

import json
import re
from typing import Any

import msgspec
import numpy as np

from streamfilter.errors import UserError, quoted

MAX_PAYLOAD = 2**20
MAX_DEPTH = 200
NOWHERE: Any = msgspec.UNSET  # what a path leads to when the payload lacks it

Path = tuple[str, ...]

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STRING_OR_NAN = re.compile(_STRING.pattern + rb"|(-?nan)", re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class Rejected(Exception):
    """A message that cannot be used."""

    def __init__(self, reason: str, detail: str) -> None:
        self.reason, self.detail = reason, detail


def check_size(payload: bytes) -> None:
    if len(payload) > MAX_PAYLOAD:
        raise Rejected("too_large", f"{len(payload):,} bytes; the limit is {MAX_PAYLOAD:,}")


def check_limits(payload: bytes) -> None:
    check_size(payload)
    # `[` and `{` differ in one bit.
    if np.count_nonzero(np.frombuffer(payload, np.uint8) | 32 == ord("{")) > MAX_DEPTH:
        brackets = np.frombuffer(_STRING.sub(b"", payload).translate(None, _NOT_BRACKETS), np.uint8)
        if np.where(brackets | 32 == ord("{"), 1, -1).cumsum().max(initial=0) > MAX_DEPTH:
            raise Rejected("too_deep", f"nested more than {MAX_DEPTH} deep")


def parse_json(payload: bytes) -> Any:
    try:
        return msgspec.json.decode(payload)
    except ValueError:
        pass
    try:  # the slow parser takes NaN, which C's printf spells nan
        return json.loads(_STRING_OR_NAN.sub(lambda m: b"NaN" if m[1] else m[0], payload).decode())
    except ValueError:
        raise Rejected("json", f"{quoted(payload)} is not JSON") from None


def parse_bare(payload: bytes) -> Any:
    """A payload that is one value, with or without JSON's quotes. If it is none, it stays bytes."""
    try:
        return (
            parse_json(payload) if payload.lstrip()[:1] in (b'"', b"{", b"[") else payload.decode()
        )
    except (Rejected, UnicodeDecodeError):
        return payload


def parse_path(text: str) -> Path:
    path = tuple(key.replace("\\.", ".") for key in re.split(r"(?<!\\)\.", text))
    if not all(path) or len(path) > 32:
        raise UserError(f"{quoted(text)} is not a path; write it like ENERGY.Power or values.0")
    return path


def look_up(document: Any, path: Path) -> Any:
    for key in path:
        if type(document) is dict:
            document = document.get(key, NOWHERE)
        elif type(document) is list and key.isdecimal() and int(key) < len(document):
            document = document[int(key)]
        else:
            return NOWHERE
    return document
