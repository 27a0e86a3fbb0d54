"""Reports to JSON, a whole batch in one pass."""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from io import BytesIO
from typing import NamedTuple

import msgspec
import numpy as np

from streamfilter.engine.records import Int8, Record, Table
from streamfilter.engine.reports import UNKNOWN, Reports, sections_of
from streamfilter.engine.settings import LEVEL_NAMES, Settings
from streamfilter.hmm.jit import Bytes, Ints, kernel, pinned
from streamfilter.hmm.model import Hmm

UNKNOWN_STATE = "unknown"
LONGEST_NUMBER = 24
_encode_lines = msgspec.json.Encoder().encode_lines
# Of each number of thousandths: its three decimals, and how many are left without final zeros.
_DIGITS = np.array([list(b"%03d" % n) for n in range(1000)], np.uint8)
_NEEDED = np.array([len(f"{n:03}".rstrip("0")) or 1 for n in range(1000)], np.uint8)


class Source(IntEnum):
    """What a field shows. The first four take a column of the report's numbers."""

    NUMBER = 0
    AMOUNT = 1  # is written without a point if it is whole
    STATE_AT = 2
    NEXT_STATE_AT = 3  # follows a comma, and is left out if it is negative
    ENTITY = 4
    STEP = 5
    TIME = 6
    STATE = 7
    SINCE = 8
    SURPRISE = 9
    SMOOTHED_STEP = 10
    NOTHING = 11


class Field(Record):
    source: Int8
    column: int


class Template(NamedTuple):
    text: Bytes  # each state's name, then what comes before each field
    bounds: Ints  # of those pieces
    fields: Table[Field]
    longest: int  # of a payload, without the entity's name


class Encoder:
    """Builds a template: constant text, then a field of the report, by turns."""

    def __init__(self, model: Hmm, settings: Settings) -> None:
        self.states = states = model.published.names
        self._texts = [_json(name) for name in (UNKNOWN_STATE, *states)]
        self._fields: list[tuple[int, int]] = []
        self._text = ""
        at = sections_of(len(states), settings)
        self.field('{"entity":', Source.ENTITY)
        self.field(',"step":', Source.STEP)
        self.field(',"time":', Source.TIME)
        self.field(',"state":', Source.STATE)
        self.field(',"since":', Source.SINCE)
        self.numbers(',"belief":', states, at.belief)
        self._table("predictions", settings.horizons, states, at.predictions)
        if settings.reach:
            reached = [states[state] for state in settings.reach]
            self._table("reach", settings.horizons, reached, at.reach)
        if settings.until:
            awaited = [states[state] for state in settings.until]
            self._table("until", awaited, LEVEL_NAMES, at.until, Source.AMOUNT)
        self.field(',"surprise":', Source.SURPRISE)
        if settings.lag:
            self.field(',"smoothed":{"step":', Source.SMOOTHED_STEP)
            self.numbers(',"belief":', states, at.smoothed)
            self.field('},"path":[', Source.STATE_AT, at.path)
            for column in range(at.path + 1, at.end):
                self.field("", Source.NEXT_STATE_AT, column)
            self._text += "]"

    def field(self, text: str, source: Source, column: int = 0) -> None:
        self._texts.append(self._text + text)
        self._fields.append((source, column))
        self._text = ""
        self._template: Template | None = None

    def numbers(
        self, text: str, keys: Sequence[str], column: int, source: Source = Source.NUMBER
    ) -> int:
        """An object of consecutive numbers. Returns the column after them."""
        for i, key in enumerate(keys):
            self.field(("," if i else text + "{") + _json(key) + ":", source, column + i)
        self._text = "}"
        return column + len(keys)

    def _table(
        self,
        key: str,
        rows: Iterable[str],
        keys: Sequence[str],
        column: int,
        source: Source = Source.NUMBER,
    ) -> None:
        self._text += f',"{key}":{{'
        for i, row in enumerate(rows):
            column = self.numbers(f"{',' if i else ''}{_json(row)}:", keys, column, source)
        self._text += "}"

    @property
    def template(self) -> Template:
        if self._template is None:
            texts = [text.encode() for text in (*self._texts, self._text + "}")]
            longest_field = max(LONGEST_NUMBER, 1 + max(map(len, texts[: 1 + len(self.states)])))
            sources, columns = zip(*self._fields, (Source.NOTHING, 0), strict=True)
            self._template = Template(
                np.frombuffer(b"".join(texts), np.uint8),
                np.cumsum([0, *map(len, texts)]),
                Field.table(len(sources), source=sources, column=columns),
                sum(map(len, texts)) + len(self._fields) * longest_field,
            )
        return self._template

    def lines(self, entities: list[str], reports: Reports) -> bytes:
        """One line of JSON for each report."""
        return b"\n".join([*self.payloads(entities, reports), b""])

    def payloads(self, entities: list[str], reports: Reports) -> list[bytes]:
        assert reports.numbers.flags.c_contiguous
        template, names = self.template, np.frombuffer(_encode_lines(entities), np.uint8)
        out = np.empty(len(names) + len(entities) * template.longest, np.uint8)
        lengths = np.empty(len(entities), np.int64)
        written = BytesIO(out.data[: _write(template, names, reports, out, lengths)])
        return list(map(written.read, lengths.tolist()))


def _json(text: str) -> str:
    return msgspec.json.encode(text).decode()


@pinned
@kernel
def _write(template: Template, names: Bytes, reports: Reports, out: Bytes, lengths: Ints) -> int:
    text, bounds, fields = template.text, template.bounds, template.fields
    at, name_at, first_literal = 0, 0, len(bounds) - 1 - len(fields)
    for report in range(len(reports.summaries)):
        summary, numbers, start = reports.summaries[report], reports.numbers[report], at
        for i in range(len(fields)):
            at = _put_text(out, at, text, bounds, first_literal + i)
            source, value = fields[i].source, numbers[fields[i].column]
            if source == Source.NUMBER and 0 <= value < 0.9999995:
                out[at], out[at + 1] = ord("0"), ord(".")
                at = _put_millionths(out, at + 2, int(value * 1e6 + 0.5))
            elif source == Source.AMOUNT and value % 1 == 0:
                at = _put_integer(out, at, int(min(value, 1e17)))
            elif source <= Source.AMOUNT or source == Source.SURPRISE:
                value = summary.surprise if source == Source.SURPRISE else value
                at = _put_number(out, at, value * 1e6)
            elif source == Source.TIME or source == Source.SINCE:
                at = _put_number(out, at, summary.time if source == Source.TIME else summary.since)
            elif source == Source.STEP or source == Source.SMOOTHED_STEP:
                at = _put_integer(
                    out, at, summary.step if source == Source.STEP else summary.smoothed_step
                )
            elif source == Source.ENTITY:
                while names[name_at] != ord("\n"):
                    out[at] = names[name_at]
                    at, name_at = at + 1, name_at + 1
                name_at += 1
            elif source == Source.STATE:
                at = _put_text(out, at, text, bounds, summary.state - UNKNOWN)
            elif source != Source.NOTHING and value >= 0:
                if source == Source.NEXT_STATE_AT:
                    out[at], at = ord(","), at + 1
                at = _put_text(out, at, text, bounds, int(value) - UNKNOWN)
        lengths[report] = at - start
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
    high, low = np.uint32(value) // np.uint32(1000), np.uint32(value) % np.uint32(1000)
    digits = out[at : at + 6]
    for place in range(3):
        digits[place], digits[place + 3] = _DIGITS[high, place], _DIGITS[low, place]
    return at + int(3 + _NEEDED[low] if low else _NEEDED[high])


@kernel
def _put_integer(out: Bytes, at: int, value: int) -> int:
    length, limit = 1, 10
    while value >= limit:
        length, limit = length + 1, limit * 10
    for place in range(at + length - 1, at - 1, -1):
        out[place] = ord("0") + value % 10
        value //= 10
    return at + length
