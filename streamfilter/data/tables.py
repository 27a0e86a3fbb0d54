"""Data files of any kind, as named columns that come in chunks."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamfilter.data.delimited import find_layout, read_rows
from streamfilter.errors import UserError, in_file, missing_extra, quoted, unknown
from streamfilter.messages.decoding.payloads import MAX_DEPTH, Rejected, check_limits, parse_json

CHUNK_ROWS = 16384
EMPTY = ""  # a cell with nothing in it, in a table of any kind
JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
HISTORY_COLUMNS = ("entity_id", "state", "last_changed")
_LONG_COLUMNS = ("sensor", "field", "metric", "variable", "value")  # whose cells name sensors too


class Chunk(NamedTuple):
    lines: Sequence[int]
    column: Callable[[str], Any]  # by name, a list or an array
    own_lines: Mapping[str, Mapping[int, int]] = {}  # by column and row, where cells were moved


@dataclass
class Table:
    names: list[str]
    chunks: Callable[[], Iterator[Chunk]]
    is_history: bool = False  # its columns speak only when they change

    def find(self, *wanted: str) -> str | None:
        """The column with the first of these names that is there, however it is spelt."""
        for spell in (str, _plain, _bare):
            for name in wanted:
                found = [column for column in self.names if spell(column) == spell(name)]
                if len(found) > 1:
                    raise UserError(f"{' and '.join(map(quoted, found))} could both be {name!r}")
                if found:
                    return found[0]
        # Home Assistant puts the device's name first, as in sensor.washer_power.
        found = [
            c for c in self.names if self.is_history and c.endswith(f"_{wanted[0].casefold()}")
        ]
        return found[0] if len(found) == 1 else None

    def require(self, name: str) -> str:
        if (column := self.find(name)) is None:
            raise unknown("column", name, filter(None, self.names))
        return column


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def _bare(name: str) -> str:
    """Without a unit in brackets, or Home Assistant's domain."""
    return _plain(re.sub(r"^[a-z_]+\.(?=[a-z])|\s*[(\[].*[)\]]\s*$", "", name))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    with in_file(path):
        try:
            yield
        except UnicodeDecodeError:
            raise UserError(
                "is not UTF-8 text; say what it is, as in --encoding cp1252 or --encoding utf-16"
            ) from None
        except csv.Error as error:
            raise UserError(f"is not a table: {error}") from None


def open_table(path: Path, wanted: list[str], columns: list[str] | None) -> Table:
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith(b"PAR1"):
        return _parquet(path)
    if path.suffix.lower() in JSON_ENDINGS or start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"{":
        return _json_lines(path)
    spellings = {_bare(name) for name in (*wanted, *HISTORY_COLUMNS, *_LONG_COLUMNS)}
    layout = find_layout(path, lambda name: _bare(name) in spellings, columns)

    def chunks() -> Iterator[Chunk]:
        for lines, rows in read_rows(path, layout, CHUNK_ROWS):
            yield Chunk(lines, partial(_cells, rows, layout.names))

    return Table(layout.names, chunks)


def _cells(rows: list[list[str]], names: list[str], name: str) -> list[str]:
    return list(map(itemgetter(names.index(name)), rows))


def _json_lines(path: Path) -> Table:
    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.isspace():
                    continue
                try:
                    if len(line) > MAX_DEPTH:
                        check_limits(line)
                    row = parse_json(line.removeprefix(b"\xef\xbb\xbf").strip())
                except Rejected as error:
                    raise UserError(
                        f"line {number}: {error.detail}; put one object on each line"
                    ) from None
                if not isinstance(row, dict):
                    raise UserError(
                        f"line {number}: {quoted(row)} is not an object; put one on each line"
                    )
                yield number, row

    def chunks() -> Iterator[Chunk]:
        numbered = objects()
        while part := list(islice(numbered, CHUNK_ROWS)):
            yield Chunk([number for number, _ in part], partial(values, part))

    def values(part: list[tuple[int, dict[str, Any]]], name: str) -> list[Any]:
        return [row.get(name, EMPTY) for _, row in part]

    names: dict[str, Any] = {}
    for _, row in objects():  # a rare sensor may first speak anywhere
        names |= row
    return Table(list(names), chunks)


def _parquet(path: Path) -> Table:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise missing_extra("parquet") from None

    def cells(batch: Any, name: str) -> Any:
        column = batch.column(name)
        if (
            not column.null_count
            and pyarrow.types.is_primitive(column.type)
            and not pyarrow.types.is_temporal(column.type)
        ):
            return np.asarray(column)
        if pyarrow.types.is_timestamp(column.type):
            column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
        return [EMPTY if cell is None else cell for cell in column.to_pylist()]

    def chunks() -> Iterator[Chunk]:
        done = 0
        with damage_reported():
            for batch in pyarrow.parquet.ParquetFile(path).iter_batches(CHUNK_ROWS):
                yield Chunk(range(done + 1, done + 1 + len(batch)), partial(cells, batch))
                done += len(batch)

    @contextmanager
    def damage_reported() -> Iterator[None]:
        try:
            yield
        except pyarrow.ArrowException as error:
            raise UserError(f"is damaged Parquet: {error}") from None

    with damage_reported():
        return Table(pyarrow.parquet.read_schema(path).names, chunks)


def in_memory(
    columns: Mapping[str, Any],
    *,
    is_history: bool = False,
    lines: Mapping[str, Mapping[int, int]] | None = None,
) -> Table:
    lengths = {len(cells) for cells in columns.values()}
    if len(lengths) > 1:
        raise UserError("the columns must all have the same length")
    chunk = Chunk(range(1, 1 + max(lengths, default=0)), columns.__getitem__, lines or {})
    return Table(list(columns), lambda: iter([chunk]), is_history)
