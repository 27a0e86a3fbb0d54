"""What a user says on an entity's `set` topic."""

from typing import NamedTuple

from streamfilter.hmm.values import BadValue, Vocabulary
from streamfilter.messages.decoding.payloads import Rejected, check_limits, parse_bare
from streamfilter.messages.decoding.stamps import parse_stamp


class Correction(NamedTuple):
    state: int
    span: tuple[float, float] | None  # None for now


def read_correction(payload: bytes, states: Vocabulary, now: float) -> Correction:
    check_limits(payload)
    said = parse_bare(payload)
    said = said if isinstance(said, dict) else {"state": said}
    name = said.get("state")
    if isinstance(name, dict | list) or name not in states:
        raise Rejected("value", f"`set` needs one of {', '.join(states.names[:12])}")
    if not said.keys() & {"from", "to"}:
        return Correction(states.position(str(name)), None)
    try:
        start, end = (parse_stamp(said.get(key), None, now) for key in ("from", "to"))
    except BadValue as error:
        raise Rejected("time", f"a span needs `from` and `to`: {error}") from None
    if not start <= min(end, now):
        raise Rejected("time", "`from` must be in the past, and not after `to`")
    return Correction(states.position(str(name)), (start, min(end, now)))
