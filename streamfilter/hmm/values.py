"""What a sensor's raw value means: a number, a word, or nothing."""

import math
import re
from collections.abc import Sequence

from streamfilter.errors import UserError, quoted, unknown

MISSING = math.nan
MISSING_WORDS = frozenset({"", "nan", "none", "null", "unknown", "unavailable", "na", "n/a"})
_PREFIXES = {None: 1.0, "m": 1e-3, "k": 1e3, "M": 1e6}
WITH_UNIT = re.compile(
    r"(?P<number>[-+]?\d+(?:[.,]\d+)?)\s*(?:(?P<prefix>[mkM])(?=Wh?$|V$|A$))?"
    r"(?P<unit>Wh?|V|A|°[CF]|%H?|ppm|lx|lux|hPa|dB[Am]?|Hz|rpm|bar|mm/s|[µμ]g/m³)"
)
ANY_OTHER = "*"  # among a sensor's words
LARGEST = 1e100  # squares and sums of such numbers are still finite


class BadValue(ValueError):
    """A value that its sensor cannot have."""


def word(value: object) -> str:
    """One spelling for values that mean the same: `ON` and `on`; `1`, `1.0` and `"1"`."""
    if isinstance(value, dict | list):
        raise BadValue(f"{quoted(value)} is not a single value")
    text = str(value).strip().casefold()
    if text[-1:].isdigit() and not text.isdigit() and "_" not in text:
        try:
            return repr(float(text) + 0.0).removesuffix(".0")
        except ValueError:
            pass
    return text


def number(value: object) -> float:
    if (type(value) is float or type(value) is int) and -LARGEST <= value <= LARGEST:
        return float(value)
    text = word(value)
    if text in MISSING_WORDS:
        return MISSING
    try:
        parsed = float(text)
    except ValueError:
        measured = WITH_UNIT.fullmatch(str(value).strip())
        is_plain = measured and "," not in measured["number"]
        parsed = (
            float(measured["number"]) * _PREFIXES[measured["prefix"]]
            if measured and is_plain
            else math.nan
        )
    if not abs(parsed) <= LARGEST or "_" in text:
        raise BadValue(f"{quoted(value)} is not a number")
    return parsed


class Vocabulary:
    """Names and their positions, however they are spelt."""

    def __init__(self, kind: str, names: Sequence[str]) -> None:
        self.kind = kind
        self.names = list(names)
        self._positions: dict[str, int] = {}
        for position, name in enumerate(names):
            if self._positions.setdefault(word(name), position) != position:
                raise UserError(f"the {kind} {quoted(name)} is listed twice")

    def __len__(self) -> int:
        return len(self.names)

    def position(self, name: str) -> int:
        """Of a name in a config or model."""
        if word(name) not in self._positions:
            raise unknown(self.kind, name, self.names)
        return self._positions[word(name)]

    def positions(self, name: str) -> list[int]:
        """Of all that a name stands for."""
        return [self.position(name)]

    def __contains__(self, name: object) -> bool:
        return word(name) in self._positions

    def code(self, value: object) -> float:
        """Of a sensor's value."""
        spelling = word(value)
        if value is not None and spelling in self._positions:
            return self._positions[spelling]
        if spelling in MISSING_WORDS:
            return MISSING
        if ANY_OTHER in self._positions:
            return self._positions[ANY_OTHER]
        raise BadValue(f"{quoted(value)} is not one of {', '.join(self.names[:12])}")
