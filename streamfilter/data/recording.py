"""Appending readings to a data file."""

import csv
import io
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from streamfilter.data.cells import FORMULA_STARTS
from streamfilter.data.tables import JSON_ENDINGS
from streamfilter.errors import UserError


class Recording:
    """CSV or JSON Lines, by the file's ending. Each row is written whole, as it comes."""

    def __init__(self, path: Path, sensors: list[str]) -> None:
        if path.suffix.lower() not in (".csv", *JSON_ENDINGS):
            raise UserError("must end in .csv or .jsonl")
        if {"time", "entity"} & set(sensors):
            raise UserError("a sensor called `time` or `entity` would clash with those columns")
        self._is_csv = path.suffix.lower() == ".csv"
        self._columns = ["time", "entity", *sensors]
        self._file = path.open("a+b", buffering=0)
        header = _csv_line(self._columns) if self._is_csv else b"{"
        self._file.seek(0)
        if start := self._file.read(len(header)):
            if start != header:
                raise UserError("holds something else already; choose another name")
            self._end_last_row()
        elif self._is_csv:
            self._file.write(header)

    def _end_last_row(self) -> None:
        """An editor or a power cut can leave it open, and the next must not continue it."""
        self._file.seek(-1, io.SEEK_END)
        if self._file.read(1) != b"\n":
            self._file.write(b"\n")

    def add(self, time: float, entity: str, values: dict[str, Any]) -> None:
        """A sensor that did not speak is left out; None says that its value is missing."""
        moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time)
        row = {"time": moment.isoformat(), "entity": entity} | values
        if self._is_csv:
            self._file.write(_csv_line([_cell(row.get(name, "")) for name in self._columns]))
        else:
            self._file.write(msgspec.json.encode(row) + b"\n")

    def close(self) -> None:
        self._file.close()


def _cell(value: Any) -> str:
    if isinstance(value, str):  # a leading quote keeps a spreadsheet from running it
        return f"'{value}" if value.startswith(FORMULA_STARTS) else value
    return msgspec.json.encode(value).decode()


def _csv_line(cells: list[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()
