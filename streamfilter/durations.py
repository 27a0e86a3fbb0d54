"""Durations as people type them.

All times in streamfilter are whole microseconds held in floats, which are exact until the year
2255. So a reading on the edge of a step or a hold always falls on the same side of it.
"""

import math
import re

from streamfilter.errors import UserError, quoted

SECOND = 1e6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY

_UNITS = {
    spelling: length
    for spellings, length in {
        "ms msec millisecond milliseconds": SECOND / 1000,
        "s sec secs second seconds": SECOND,
        "m min mins minute minutes": MINUTE,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w wk week weeks": 7 * DAY,
        "mo month months": 30 * DAY,
        "y yr year years": YEAR,
    }.items()
    for spelling in spellings.split()
}
_PART = r"(\d{1,15}(?:\.\d+)?|\.\d+) ?([a-z]+)"


def parse_duration(text: str, *, allow_zero: bool = False, allow_forever: bool = False) -> float:
    """Read `90s`, `1h30m`, `2 days` or `0:01:30`."""
    if re.fullmatch(r"\s*\d+ ?M\s*", text):
        raise UserError(f"{quoted(text)} could be minutes or months; write m or months")
    spelling = " ".join(text.lower().split())
    spelling = re.sub(r"^(\d+):(\d\d):(\d\d)$", r"\1h\2m\3s", spelling)
    if spelling in ("forever", "never") and allow_forever:
        return math.inf
    parts = re.findall(_PART, spelling)
    well_formed = re.fullmatch(f"(?:{_PART}(?:,? and |, | )?)+", spelling)
    if spelling != "0" and not (well_formed and all(unit in _UNITS for _, unit in parts)):
        raise UserError(f"{quoted(text)} is not a duration; write it like 90s, 1h30m or 2 days")
    duration = float(round(sum(float(number) * _UNITS[unit] for number, unit in parts)))
    if duration == 0 and not allow_zero:
        raise UserError("must be longer than zero")
    return duration


def format_duration(duration: float, digits: int = 3) -> str:
    """Spell a duration, rounded, in the largest unit that suits it."""
    if math.isinf(duration):
        return "forever"
    unit = next((unit for unit in "ydhm" if duration >= 2 * _UNITS[unit]), "s")
    return _spell(float(f"{duration / _UNITS[unit]:.{digits}g}"), unit)


def exact_duration(duration: float) -> str:
    """Spell a duration so that it is read back to the microsecond."""
    if math.isinf(duration):
        return "forever"
    whole = max(round(duration), 1)
    for unit in "ydhm":
        if whole % _UNITS[unit] == 0:
            return _spell(whole / _UNITS[unit], unit)
    return _spell(whole / SECOND, "s")


def _spell(number: float, unit: str) -> str:
    return f"{number:f}".rstrip("0").rstrip(".") + unit
