"""Time zones."""

from bisect import bisect_left
from datetime import UTC, datetime, tzinfo
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

from streamfilter.durations import HOUR, SECOND
from streamfilter.errors import UserError, quoted

_WEEK, _YEAR_2100 = 7 * 86400, 4_102_444_800


def find_zone(name: str) -> tzinfo:
    """By its name, such as Europe/Paris, or as an offset such as +01:00."""
    try:
        return datetime.strptime(name, "%z").tzinfo or UTC
    except ValueError:
        zones = {zone.casefold(): zone for zone in available_timezones()}
    if name.casefold() not in zones:
        raise UserError(f"{quoted(name)} is no time zone; write it like Europe/Paris or +01:00")
    return ZoneInfo(zones[name.casefold()])


@cache
def offsets_of(zone: tzinfo | None) -> tuple[list[float], list[float]]:
    """When the zone's offset changes, from 1970 to 2100; and the offsets, one more of them.

    None is the machine's zone.
    """

    def offset(second: int) -> float:
        found = datetime.fromtimestamp(second, UTC).astimezone(zone).utcoffset()
        return found.total_seconds() * SECOND if found else 0.0

    changes, offsets = [], [offset(0)]
    for end in range(_WEEK, _YEAR_2100, _WEEK):
        if offset(end) != offsets[-1]:
            week = range(end - _WEEK, end + 1)
            change = week[bisect_left(week, True, key=lambda second: offset(second) != offsets[-1])]
            changes.append(change * SECOND)
            offsets.append(offset(change))
    return changes, offsets


def name_of(zone: tzinfo) -> str:
    """As `find_zone` takes it."""
    return str(zone).removeprefix("UTC") or "UTC"


@cache
def repeated_hours(zone: tzinfo | None) -> set[float]:
    """Since the epoch: those in which a local time may occur twice."""
    changes, offsets = offsets_of(zone)
    return {
        change // HOUR + hour
        for change, (before, after) in zip(changes, pairwise(offsets), strict=True)
        for hour in (-2, -1, 0, 1)
        if after < before
    }
