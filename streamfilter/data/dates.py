"""A column of times, however its dates are spelt."""

import re
import warnings
from collections.abc import Callable, Iterator
from datetime import date, datetime, tzinfo
from typing import Any

import numpy as np
from dateutil import parser

from streamfilter.data.cells import BadCell
from streamfilter.durations import SECOND
from streamfilter.errors import quoted
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.values import BadValue
from streamfilter.messages.decoding.stamps import from_datetime, parse_stamp

_SERIAL_DATES = 36526, 54789  # the years 2000 to 2050
_COMPACT = re.compile(r"(19|20)\d\d[01]\d[0-3]\d([0-2]\d[0-5]\d(\d\d)?)?")  # no count of seconds
_DASHED_TIME = re.compile(r"(?<=\d)[ T_](\d\d-\d\d(?:-\d\d)?)(?!\d)")  # as in file names
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC) ?([-+]\d[\d:]*)(?: \(.*\))?", re.IGNORECASE)
_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?!\d),?(.*)")


class Dates:
    def __init__(
        self, zone: tzinfo, order: str | None, whole_column: Callable[[], Iterator[Any]]
    ) -> None:
        """`order` is dmy or mdy. Without it, the whole column is searched for a date that tells."""
        self._zone, self._order, self._whole_column = zone, order, whole_column
        self._previous, self._is_first = 0.0, True

    def parse(self, cells: Any) -> Floats:
        if isinstance(cells, np.ndarray):
            cells = (cells.astype("datetime64[us]") if cells.dtype.kind == "M" else cells).tolist()
        stamps: list[float] = []
        try:
            for cell in cells:
                self._previous = self._stamp(cell)
                if self._is_first and _SERIAL_DATES[0] < self._previous / SECOND < _SERIAL_DATES[1]:
                    raise BadValue(
                        f"{quoted(cell)} looks like a spreadsheet's count of days; format the "
                        "column as dates or, if it counts seconds, start it from 0"
                    )
                self._is_first = False
                stamps.append(self._previous)
        except BadValue as error:
            raise BadCell(len(stamps), str(error)) from None
        return np.array(stamps)

    def _stamp(self, cell: Any) -> float:
        if isinstance(cell, date):
            cell = cell.isoformat()
        elif isinstance(cell, str) and _COMPACT.fullmatch(cell):
            cell = f"{cell[:8]}T{cell[8:] or '00'}"
        elif isinstance(cell, str) and "-" in cell and ":" not in cell:
            cell = _DASHED_TIME.sub(lambda match: " " + match[1].replace("-", ":"), cell)
        try:
            return parse_stamp(cell, self._zone, self._previous)
        except BadValue:
            if not isinstance(cell, str):
                raise
        return from_datetime(self._spelt(cell.strip()), self._zone, self._previous)

    def _spelt(self, text: str) -> datetime:
        # dateutil takes GMT+2 to be behind GMT, as POSIX does; JavaScript and people do not.
        iso = text = _NAMED_OFFSET.sub(r"\1", text)
        if match := _YEAR_LAST.match(text):
            first, mark, second, year, rest = match.groups()
            self._order = self._order or self._find_order(text, mark)
            day, month = (first, second) if self._order == "dmy" else (second, first)
            century = "" if len(year) == 4 else "20" if year < "69" else "19"
            iso = f"{century}{year}-{month:0>2}-{day:0>2}{rest}"
        try:
            return datetime.fromisoformat(iso)
        except ValueError:
            pass
        try:
            with warnings.catch_warnings(action="error"):  # of a zone name that it would ignore
                # Two defaults give one answer only if the text has a whole date.
                moments = {
                    parser.parse(iso, default=datetime(y, y - 2000, y - 2000)) for y in (2001, 2002)
                }
            if len(moments) == 1 and not (match and int(month) > 12):
                return moments.pop()
        except (ValueError, OverflowError, Warning):
            pass
        raise BadValue(f"{quoted(text)} is not a date and time; write it like 2026-03-10 08:15:00")

    def _find_order(self, example: str, mark: str) -> str:
        for cell in self._whole_column():
            match = _YEAR_LAST.match(str(cell).strip())
            if match and max(int(match[1]), int(match[3])) > 12:
                return "dmy" if int(match[1]) > 12 else "mdy"
        if mark == ".":  # nobody who puts the month first uses dots
            return "dmy"
        raise BadValue(
            f"{quoted(example)} may have the day or the month first; "
            "add --date-order dmy or --date-order mdy"
        )
