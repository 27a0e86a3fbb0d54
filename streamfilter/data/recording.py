"""Appending readings to a data file."""

import csv
import io
import math
import shutil
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from streamfilter.data.cells import guarded, read_name, spelt_name, unguarded
from streamfilter.data.source import EVENT_COLUMN, RETAINED
from streamfilter.data.tables import JSON_ENDINGS, open_table, reading
from streamfilter.engine.events import ABSENT, Kind, Outcome
from streamfilter.engine.reports import Updates
from streamfilter.errors import UserError, in_file
from streamfilter.hmm.model import Hmm


class Recording:
    """CSV or JSON Lines, by the file's ending. Each row is written whole, or not at all."""

    def __init__(self, path: Path, model: Hmm, extra: Sequence[str] = ()) -> None:
        self.path, self.rows, self._model = path, 0, model
        self._is_csv = path.suffix.lower() == ".csv"
        self._columns = ["time", "entity", *model.channels, *extra, EVENT_COLUMN]
        with reading(path):
            if not self._is_csv and path.suffix.lower() not in JSON_ENDINGS:
                raise UserError("must end in .csv or .jsonl")
            if len(set(self._columns)) < len(self._columns):
                raise UserError(
                    "a sensor called `time`, `entity` or `label` would clash with those columns"
                )
            is_new = not (path.exists() and path.stat().st_size)
            if not is_new:
                self._check_start()
            self._file = path.open("a+b", buffering=0)
            if not is_new:
                self._continue()
            elif self._is_csv:
                self._append(_csv_line(self._columns))

    def _check_start(self) -> None:
        """The sensors may be in any order. A header that lacks the column of events gets it."""
        with self.path.open("rb") as file:
            first = file.readline(2**20)
            names = next(csv.reader([first.decode("utf-8-sig")])) if self._is_csv else []
            if {*names, EVENT_COLUMN} != set(self._columns) if self._is_csv else first[:1] != b"{":
                raise UserError("holds something else already; choose another name")
            self._columns = list(dict.fromkeys([*names, *self._columns]))
            if self._is_csv and EVENT_COLUMN not in names:
                draft = self.path.with_name(f".{self.path.name}.draft")
                with draft.open("wb") as copy:
                    copy.write(_csv_line(self._columns))
                    shutil.copyfileobj(file, copy)
                shutil.copymode(self.path, draft)
                draft.replace(self.path.resolve())

    def _continue(self) -> None:
        """Nothing was heard between the file's last row and now, so its holds end there."""
        self._file.seek(-1, io.SEEK_END)
        if self._file.read(1) != b"\n":  # an editor can leave the last row open
            self._append(b"\n")
        held = dict.fromkeys(c.name for c in self._model.channels.values() if c.sensor.hold)
        entities: dict[str, None] = {}
        for chunk in open_table(self.path, self._columns, None).chunks() if held else ():
            entities |= dict.fromkeys(chunk.column("entity"))
            time = chunk.column("time")[-1]
        for entity in entities:
            self._add_row(
                {"time": time, "entity": read_name(str(entity)), **held, EVENT_COLUMN: "gap"}
            )

    def add(self, updates: Updates) -> None:
        """The events that counted. A sensor that did not speak is left out."""
        times, channels = updates.reports.summaries["time"], self._model.channels.values()
        for entity, event, values, outcome, time in zip(
            *updates.readings, updates.outcomes, times, strict=True
        ):
            if outcome != Outcome.APPLIED:
                continue
            stamp = float(time if math.isnan(event.stamp) else event.stamp)
            row = {"time": _spelt(stamp), "entity": entity}
            row |= {c.name: c.show(values) for c in channels if values[c.column] != ABSENT}
            if event.kind == Kind.SET:
                row[EVENT_COLUMN] = f"set {self._model.published.names[event.state]}"
            elif event.kind != Kind.READING:
                row[EVENT_COLUMN] = Kind(event.kind).name.lower()
            elif event.undated:
                row[EVENT_COLUMN] = RETAINED
            with in_file(self.path):
                self._add_row(row)

    def add_rows(self, entity: str, rows: Sequence[tuple[float, dict[str, Any]]]) -> None:
        lines = (self._line({"time": _spelt(time), "entity": entity} | row) for time, row in rows)
        self._append(b"".join(lines))
        self.rows += len(rows)

    def _add_row(self, row: dict[str, Any]) -> None:
        self._append(self._line(row))
        self.rows += 1

    def _line(self, row: dict[str, Any]) -> bytes:
        name = row["entity"] = spelt_name(row["entity"])
        if self._is_csv:
            return _csv_line([_cell(row.get(name, "")) for name in self._columns])
        if unguarded(name) != name:  # its own quote would be taken for a guard
            row["entity"] = guarded(name)
        return msgspec.json.encode(row) + b"\n"

    def _append(self, line: bytes) -> None:
        end = self._file.seek(0, io.SEEK_END)
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError:  # a full disk takes part of it
            self._file.truncate(end)
            raise

    def close(self) -> None:
        self._file.close()


def _spelt(time: float) -> str:
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time)).isoformat()


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return guarded(value)
    return msgspec.json.encode(value).decode()


def _csv_line(cells: list[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()
