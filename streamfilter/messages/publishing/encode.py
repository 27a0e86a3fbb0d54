"""Reports to JSON, a whole batch in one pass."""

import math
from collections.abc import Iterable

import msgspec
import numpy as np

from streamfilter.engine import events
from streamfilter.engine.settings import Settings
from streamfilter.hmm.jit import Bytes, Floats, Ints, kernel
from streamfilter.hmm.model import Hmm

UNKNOWN_STATE = "unknown"
# How a field is written. A NEXT_STATE follows a comma, and is left out if it is negative.
ENTITY, INTEGER, NUMBER, SECONDS, STATE, NEXT_STATE, NOTHING = range(7)
_LONGEST_NUMBER = 24
_encode_lines = msgspec.json.Encoder().encode_lines


class Encoder:
    """A template: constant text, then a field of the report, by turns."""

    def __init__(self, model: Hmm, settings: Settings) -> None:
        self.states = states = model.states.names
        self._texts = [_json(name) for name in (UNKNOWN_STATE, *states)]
        self._fields: list[tuple[int, int]] = []
        self._text = ""
        self.field('{"entity":', ENTITY, 0)
        self.field(',"step":', INTEGER, events.STEP)
        self.field(',"time":', SECONDS, events.TIME)
        self.field(',"state":', STATE, events.STATE)
        column = self.numbers(',"belief":', states, events.BELIEF)
        column = self._by_horizon("predictions", settings.horizons, states, column)
        if settings.reach:
            reached = [states[state] for state in settings.reach]
            column = self._by_horizon("reach", settings.horizons, reached, column)
        self.field(',"surprise":', NUMBER, events.SURPRISE)
        if settings.lag:
            self.field(',"smoothed":{"step":', INTEGER, events.SMOOTHED_STEP)
            column = self.numbers(',"belief":', states, column)
            self.field('},"path":[', STATE, column)
            for back in range(settings.lag):
                self.field("", NEXT_STATE, column + 1 + back)
            self._text += "]"

    def field(self, text: str, kind: int, column: int) -> None:
        self._texts.append(self._text + text)
        self._fields.append((kind, column))
        self._text = ""
        self._program: tuple[Bytes, Ints, Ints, int] | None = None

    def numbers(self, text: str, keys: list[str], column: int) -> int:
        """An object of consecutive numbers. Returns the column after them."""
        for i, key in enumerate(keys):
            self.field(("," if i else text + "{") + _json(key) + ":", NUMBER, column + i)
        self._text = "}"
        return column + len(keys)

    def _by_horizon(self, key: str, horizons: Iterable[str], keys: list[str], column: int) -> int:
        self._text += f',"{key}":{{'
        for i, horizon in enumerate(horizons):
            column = self.numbers(f"{',' if i else ''}{_json(horizon)}:", keys, column)
        self._text += "}"
        return column

    def lines(self, entities: list[str], reports: Floats) -> bytes:
        """One line of JSON for each report."""
        if self._program is None:
            self._program = self._assemble()
        text, bounds, fields, longest = self._program
        names = np.frombuffer(_encode_lines(entities), np.uint8)
        out = np.empty(len(names) + len(reports) * longest, np.uint8)
        return out[: _write(text, bounds, fields, names, reports, out)].tobytes()

    def payloads(self, entities: list[str], reports: Floats) -> list[bytes]:
        return self.lines(entities, reports).split(b"\n")[:-1]

    def _assemble(self) -> tuple[Bytes, Ints, Ints, int]:
        texts = [text.encode() for text in (*self._texts, self._text + "}\n")]
        longest_state = 1 + max(map(len, texts[: 1 + len(self.states)]))
        longest = sum(map(len, texts)) + len(self._fields) * max(_LONGEST_NUMBER, longest_state)
        return (
            np.frombuffer(b"".join(texts), np.uint8),
            np.cumsum([0, *map(len, texts)]),
            np.array([*self._fields, (NOTHING, 0)], np.int64),
            longest,
        )


def _json(text: str) -> str:
    return msgspec.json.encode(text).decode()


@kernel
def _write(
    text: Bytes, bounds: Ints, fields: Ints, names: Bytes, reports: Floats, out: Bytes
) -> int:
    at, name_at = 0, 0
    first_literal = len(bounds) - 1 - len(fields)
    for report in range(len(reports)):
        for field in range(len(fields)):
            at = _put_text(out, at, text, bounds, first_literal + field)
            kind, value = fields[field, 0], reports[report, fields[field, 1]]
            if kind == NUMBER and 0 <= value < 0.9999995:
                out[at], out[at + 1] = ord("0"), ord(".")
                at = _put_millionths(out, at + 2, int(value * 1e6 + 0.5))
            elif kind == NUMBER or kind == SECONDS:
                at = _put_number(out, at, value * 1e6 if kind == NUMBER else value)
            elif kind == INTEGER:
                at = _put_integer(out, at, int(value))
            elif kind == ENTITY:
                while names[name_at] != ord("\n"):
                    out[at] = names[name_at]
                    at, name_at = at + 1, name_at + 1
                name_at += 1
            elif kind == STATE or (kind == NEXT_STATE and value >= 0):
                if kind == NEXT_STATE:
                    out[at], at = ord(","), at + 1
                at = _put_text(out, at, text, bounds, int(value) - events.UNKNOWN)
    return at


@kernel
def _put_text(out: Bytes, at: int, text: Bytes, bounds: Ints, which: int) -> int:
    source, target = text[bounds[which] : bounds[which + 1]], out[at:]
    for i in range(len(source)):
        target[i] = source[i]
    return at + len(source)


@kernel
def _put_number(out: Bytes, at: int, millionths: float) -> int:
    if not math.isfinite(millionths):
        out[at], out[at + 1], out[at + 2], out[at + 3] = ord("n"), ord("u"), ord("l"), ord("l")
        return at + 4
    size = int(np.rint(min(abs(millionths), 1e18)))
    if millionths < 0 < size:
        out[at], at = ord("-"), at + 1
    at = _put_integer(out, at, size // 1_000_000)
    out[at] = ord(".")
    return _put_millionths(out, at + 1, size % 1_000_000)


@kernel
def _put_millionths(out: Bytes, at: int, value: int) -> int:
    digits, rest = out[at : at + 6], np.uint32(value)
    for place in range(5, -1, -1):
        digits[place] = ord("0") + rest % np.uint32(10)
        rest //= np.uint32(10)
    length = 6
    while length > 1 and digits[length - 1] == ord("0"):
        length -= 1
    return at + length


@kernel
def _put_integer(out: Bytes, at: int, value: int) -> int:
    length, limit = 1, 10
    while value >= limit:
        length, limit = length + 1, limit * 10
    for place in range(at + length - 1, at - 1, -1):
        out[place] = ord("0") + value % 10
        value //= 10
    return at + length
