"""How much history is kept."""

import re
from typing import NamedTuple

from streamfilter.documents import Section
from streamfilter.durations import parse_duration
from streamfilter.errors import UserError, at, quoted

_UNITS = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30}


class HistorySpec(Section, kw_only=True):
    keep: str = "30d"
    max_size: str = "1GB"
    max_entities: int = 1000


class Limits(NamedTuple):
    keep: float
    max_size: float
    max_entities: int  # of each filter


def read_limits(spec: HistorySpec) -> Limits:
    with at("keep"):
        keep = parse_duration(spec.keep, allow_forever=True)
    size = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([a-z]+)", spec.max_size.strip().lower())
    if not size or size[2] not in _UNITS or not float(size[1]):
        raise UserError(f"{quoted(spec.max_size)} is not a size; write it like 200MB", "max_size")
    if spec.max_entities < 0:
        raise UserError("cannot be negative", "max_entities")
    return Limits(keep, float(size[1]) * _UNITS[size[2]], spec.max_entities)
