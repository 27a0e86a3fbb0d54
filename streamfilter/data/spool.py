"""Pipes, gzip, other encodings and spreadsheets, copied to a plain file that can be read twice."""

import atexit
import csv
import gzip
import io
import shutil
import zlib
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from streamfilter.errors import UserError, quoted


def plain_file(path: Path, encoding: str | None) -> Path:
    """Its lines are those of the user's file, or its rows."""
    if not path.is_file():  # a pipe; or else opening it says what is wrong
        with path.open("rb") as pipe:
            path = _copied(pipe, path.name)
    with path.open("rb") as file:
        start = file.read(4)
    if start.startswith(b"\x1f\x8b"):
        try:
            with gzip.open(path) as unzipped:
                path = _copied(unzipped, path.name.removesuffix(".gz"))
        except (EOFError, zlib.error) as error:
            raise UserError(f"is damaged gzip: {error}") from None
    if start == b"PK\x03\x04":
        return _first_sheet(path)
    if not encoding:
        return path
    try:
        with path.open(encoding=encoding, newline="") as text:
            return _copied(text, path.name)
    except LookupError:
        raise UserError(
            f"{quoted(encoding)} is unknown; try cp1252 or utf-16", "--encoding"
        ) from None
    except UnicodeError:
        raise UserError(f"is not {encoding} text") from None


def _new(name: str) -> Path:
    folder = mkdtemp(prefix="streamfilter-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder, name or "data")


def _copied(source: Any, name: str) -> Path:
    path, is_text = _new(name), isinstance(source, io.TextIOBase)
    with path.open("w", encoding="utf-8", newline="") if is_text else path.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return path


def _first_sheet(path: Path) -> Path:
    import openpyxl

    copy = _new("sheet.csv")
    with path.open("rb") as file, copy.open("w", encoding="utf-8", newline="") as text:
        try:
            sheet = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets[0]
            csv.writer(text).writerows(sheet.iter_rows(values_only=True))
        except Exception as error:  # of zipfile, the XML parser or openpyxl
            raise UserError(f"is not a spreadsheet that can be read: {error}") from None
    return copy
