"""Time stamps, in the forms that devices send."""

from datetime import UTC, datetime, timedelta, tzinfo

from streamfilter.durations import MINUTE
from streamfilter.errors import quoted
from streamfilter.hmm.values import BadValue

EARLIEST_YEAR = 1700  # from which on a float holds every microsecond
_EPOCH = datetime.fromtimestamp(0, UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_OUT_OF_ORDER = 10 * MINUTE  # the most that a stamp is taken to lag
_MICROSECOND = timedelta(microseconds=1)


def parse_stamp(value: object, zone: tzinfo | None, near: float) -> float:
    """ISO 8601, or epoch seconds, ms, µs or ns, which their size tells apart."""
    try:
        if isinstance(value, str):
            text = value.strip()
            if not text.replace(".", "", 1).isdigit():
                return from_datetime(datetime.fromisoformat(text.upper()), zone, near)
            value = int(text) if text.isdigit() else float(text)
        if (type(value) is int or type(value) is float) and 0 <= value < 1e20:
            if value >= 1e17:
                return float(value // 1000)
            return float(round(value * (10**6 if value < 1e11 else 1000 if value < 1e14 else 1)))
    except (ValueError, OverflowError, OSError):
        pass
    raise BadValue(f"{quoted(value)} is neither ISO 8601 nor a time since the epoch")


def from_datetime(moment: datetime, zone: tzinfo | None, near: float) -> float:
    """A moment with no zone is in `zone`, or the machine's. If it occurs twice, `near` decides."""
    if moment.year < EARLIEST_YEAR:  # such as the zero time of Go and .NET
        raise BadValue(f"{moment} is before the year {EARLIEST_YEAR}")
    if moment.tzinfo is not None:
        return float((moment - _EPOCH) // _MICROSECOND)
    if zone is UTC:
        return float((moment - _NAIVE_EPOCH) // _MICROSECOND)
    first = round(moment.replace(tzinfo=zone).timestamp() * 1e6)
    second = round(moment.replace(tzinfo=zone, fold=1).timestamp() * 1e6)
    return float(second if first < second and first < near - _OUT_OF_ORDER else first)
