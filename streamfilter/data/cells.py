"""Columns of cells to columns of values."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from streamfilter.errors import UserError
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.measurement import Channel, JsonNumber
from streamfilter.hmm.values import LARGEST, WITH_UNIT, BadValue

_COMMA_IS_DECIMAL = re.compile(
    r"^\W?(?:[\d. ]+,(?:\d\d?|\d{4,})|(?:0|\d{4,}|[\d.]+\.\d{3}),\d+)(?:[eE].*)?$", re.M
)
_POINT_IS_DECIMAL = re.compile(
    r"^\W?(?:[\d, ]+\.(?:\d\d?|\d{4,})|(?:0|\d{4,}|[\d,]+,\d{3})\.\d+|\d+(?:,\d{3}){2,})$", re.M
)
_ROUND_THOUSANDS, _BARE = re.compile(r"^\d+\.\d\d0$", re.M), re.compile(r"^[1-9]\d\d?$", re.M)
_GROUPED = r"[-+]?\d{1,3}(?:[%s'’ \xa0\u202f]\d{3})+(?:%s\d*)?"
# A spreadsheet may split a row at any of these marks, whatever the file's own separator is.
_CELL_START = r"((?:^|[,;|\t\r\n])[ \"]*)"
_FORMULA = r"(?='*[-=+@\t\r])"
_PADDED = re.compile(r"('*+)(?:\s.*|.*\s)\1", re.DOTALL)


def guarded(text: str) -> str:
    """With a quote wherever a spreadsheet could take what follows for a formula."""
    return re.sub(_CELL_START + _FORMULA, r"\1'", text)


def unguarded(cell: Any) -> Any:
    is_guarded = isinstance(cell, str) and "'" in cell
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", cell) if is_guarded else cell


def spelt_name(name: str) -> str:
    """In quotes if it begins or ends with a space, which a reader would take off."""
    return f"'{name}'" if _PADDED.fullmatch(name) else name


def read_name(cell: str) -> str:
    text: str = unguarded(cell.strip())
    return text[1:-1] if _PADDED.fullmatch(text) else text


class BadCell(Exception):
    def __init__(self, position: int, problem: str) -> None:
        self.position, self.problem = position, problem


class Notation:
    """Which of comma and point is the decimal mark, as told by a file's own numbers."""

    def __init__(self, decimal: str | None) -> None:
        self.decimal = decimal
        self.units: dict[str, str] = {}  # by sensor

    def learn(self, columns: Iterable[Any]) -> None:
        if self.decimal:
            return
        texts = ["\n".join(map(str, cells)) for cells in columns if isinstance(cells, list)]
        text = "\n".join(texts)
        if "," in text:
            text = re.sub(r"(?<=\d) ?[^\d\s.,eE].*", "", text)  # units
            comma, point = _COMMA_IS_DECIMAL.search(text), _POINT_IS_DECIMAL.search(text)
            if bool(comma) != bool(point):
                self.decimal = "," if comma else "."
        elif "." in text and not _POINT_IS_DECIMAL.search(text):
            # Whatever writes 1.250 for a fraction would not write a bare 150 beside it.
            for column in texts:
                if (found := _ROUND_THOUSANDS.search(column)) and _BARE.search(column):
                    raise UserError(
                        f"is the point in {found[0]} a decimal mark? Add --decimal . or --decimal ,"
                    )

    def plain(self, cell: Any) -> Any:
        """The cell as JSON would spell it, if it is a number."""
        if not isinstance(cell, str):
            return cell
        text = cell.strip().replace("−", "-")
        if measured := WITH_UNIT.fullmatch(text):
            return self.plain(measured["number"]) + text[measured.end("number") :]
        if self.decimal is None and re.fullmatch(r"[-+]?[\d.]*,[\d,.]+", text):
            raise BadValue(f"is the comma in {text} a decimal mark? Add --decimal , or --decimal .")
        decimal = self.decimal or "."
        group = "." if decimal == "," else ","
        if re.fullmatch(_GROUPED % (group, re.escape(decimal)), text):
            text = re.sub(rf"[^-\d{decimal}]", "", text)
        return (
            text.replace(",", ".") if decimal == "," and re.fullmatch(r"[-+\d,eE]+", text) else text
        )


def parse_column(channel: Channel, cells: Any, notation: Notation, empty: float) -> Floats:
    """Rows by the channel's width. An empty cell, which in an array is NaN, becomes `empty`."""
    is_array = isinstance(cells, np.ndarray) and empty == empty
    if channel.native is JsonNumber and (notation.decimal != "," or not isinstance(cells, list)):
        try:
            numbers = np.asarray(cells, dtype=np.float64)
            if numbers.ndim == 1 and not (np.abs(numbers) > LARGEST).any():
                numbers = np.where(np.isnan(numbers), empty, numbers) if is_array else numbers
                return numbers[:, None]
        except (ValueError, TypeError, OverflowError):
            pass
    is_wordy = channel.sensor.words or channel.width > 1

    def parse(cell: Any) -> Any:
        if (
            isinstance(cell, str)
            and not is_wordy
            and (measured := WITH_UNIT.fullmatch(cell.strip()))
        ):
            usual = notation.units.setdefault(channel.name, measured["unit"])
            if usual != measured["unit"]:
                raise BadValue(f"{cell} is in another unit than {usual}, which came before")
        if not cell.strip() if isinstance(cell, str) else is_array and cell != cell:
            return empty if channel.width == 1 else [empty] * channel.width
        return channel.parse(unguarded(cell) if is_wordy else notation.plain(cell))

    return convert_each(parse, cells).reshape(len(cells), channel.width)


def convert_each(convert: Callable[[Any], Any], cells: Any) -> Floats:
    """Apply a function to a column, once for each distinct cell."""
    if isinstance(cells, np.ndarray):
        if cells.ndim == 1 and cells.dtype.kind in "biu" and len(cells):
            codes = cells.astype(np.int64, copy=False)
            if codes.min() >= 0 and codes.max() < 2**16:
                present = np.flatnonzero(np.bincount(codes))
                with suppress(BadValue):  # the slow way finds where
                    table = np.zeros(present[-1] + 1)
                    table[present] = [convert(c) for c in present.astype(cells.dtype).tolist()]
                    return table[codes]
        cells = cells.tolist()
    try:
        try:
            meanings = dict.fromkeys(cells)
        except TypeError:  # lists and mappings cannot be keys
            return np.array([convert(cell) for cell in cells], np.float64)
        for cell in meanings:
            meanings[cell] = convert(cell)
        return np.array(list(map(meanings.__getitem__, cells)), np.float64)
    except BadValue:
        for position, cell in enumerate(cells):
            try:
                convert(cell)
            except BadValue as error:
                raise BadCell(position, str(error)) from None
        raise
