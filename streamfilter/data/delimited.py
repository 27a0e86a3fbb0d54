"""Finding the table in a CSV file as people save it."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from streamfilter.errors import UserError

SAMPLE_LINES = 200
_SEPARATORS = ";\t,| "  # a tie goes to the first, so a lone column may hold decimal commas
_ANNOTATIONS = {"#group", "#datatype", "#default"}  # InfluxDB's
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?|\d+[-/.:]\d+[-/.:]\d.*")  # or a date


class Layout(NamedTuple):
    separator: str
    names: list[str]
    skip: int  # rows before the data


def find_layout(path: Path, is_wanted: Callable[[str], bool], names: list[str] | None) -> Layout:
    """The separator and header that make most sense; the names sought say which row that is."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(islice(iter(lambda: file.readline(2**20), ""), SAMPLE_LINES))
    if not "".join(lines).strip():
        raise UserError("is empty")
    options = []
    for separator in _SEPARATORS:
        rows = [
            _trimmed(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)
        ]
        options.append(
            _named(rows, separator, names) if names else _headed(rows, separator, is_wanted)
        )
    _, layout = max(options, key=lambda option: option[0])
    if not layout.names:
        raise UserError("has no header; name its columns with --columns a,b,c")
    return layout


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_text(row: list[str]) -> bool:
    return not any(_NUMBER.fullmatch(cell) for cell in row)


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if row)
    return widths.most_common(1)[0][0] if widths else 0


def _named(
    rows: list[list[str]], separator: str, names: list[str]
) -> tuple[tuple[int, ...], Layout]:
    width = _usual_width(rows)
    first = next((i for i, row in enumerate(rows) if not _is_text(row)), None)
    if first is None or first > 10:  # words alone, so only the names can mark a header
        first = int([cell.casefold() for cell in rows[0]] == [name.casefold() for name in names])
    return (width == len(names), width), Layout(separator, names, first)


def _headed(
    rows: list[list[str]], separator: str, is_wanted: Callable[[str], bool]
) -> tuple[tuple[int, ...], Layout]:
    def merit(row: list[str]) -> tuple[int, int]:
        wanted = sum(map(is_wanted, row))
        return wanted, sum(map(bool, row)) if wanted or _is_text(row) else 0

    at = max(range(min(len(rows), 50)), key=lambda i: merit(rows[i]))
    header, body = rows[at], [row for row in rows[at + 1 :] if row]
    width = _usual_width(body) or len(header)
    # R leaves its column of row numbers unnamed.
    has_row_numbers = (
        width == len(header) + 1 > 2
        and all(row[0].isdigit() for row in body)
        and len({row[0] for row in body}) == len(body)
    )
    names = ["", *header] if has_row_numbers else header
    fits = width <= len(names) and (len(names) == 1 or not body or max(map(len, body)) > 1)
    wanted, filled = merit(header)
    score = wanted, fits, 2 * filled
    if separator == " ":  # better than one column, but no more: names and times have spaces too
        score = (wanted, fits, 3) if fits and width == len(names) > 1 else (0, False, 0)
    return score, Layout(separator, names if filled else [], at + 1)


def read_rows(
    path: Path, layout: Layout, count: int
) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Line numbers and rows of the layout's width, `count` at a time."""
    width = len(layout.names)
    first_name = layout.names[0]
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=layout.separator, skipinitialspace=True, strict=True)
        lines: list[int] = []
        rows: list[list[str]] = []
        try:
            for row in islice(reader, layout.skip, None):
                if (
                    len(row) != width
                    or not row[0]
                    or row[0] == first_name
                    or row[0] in _ANNOTATIONS
                ):
                    row = _trimmed(row)
                    if row and row[0] in _ANNOTATIONS:
                        continue
                    if not row or row == layout.names:  # files joined end to end repeat the header
                        continue
                    if len(row) > width:
                        raise csv.Error(f"has {len(row)} cells, but there are {width} column names")
                    row += [""] * (width - len(row))
                lines.append(reader.line_num)
                rows.append(row)
                if len(rows) == count:
                    yield lines, rows
                    lines, rows = [], []
        except csv.Error as error:
            raise UserError(f"line {reader.line_num}: {error}") from None
        if rows:
            yield lines, rows
