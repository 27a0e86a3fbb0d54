"""Finding a rule that can never match."""

import math
from collections.abc import Mapping, Sequence

from streamfilter.durations import DAY
from streamfilter.errors import UserError
from streamfilter.hmm.measurement import Measurement
from streamfilter.hmm.rules import TIME_OF_DAY, WEEKDAY, Range, Rule
from streamfilter.hmm.signals import Signal, Sort, sort_of

EFFORT = 20_000  # after which a rule gets the benefit of the doubt

Box = dict[str, frozenset[float | None]]  # for each thing tested, values that stand for all others


def check_rules(rules: Sequence[Rule], subjects: Mapping[str, Measurement | Signal]) -> None:
    everything: Box = {}
    for name in {name for rule in rules for name in rule.tests}:
        ends = [end for rule in rules for part in rule.tests.get(name, ()) for end in part]
        everything[name] = _samples(name, subjects.get(name), ends)
    boxes = [
        {name: _within(everything[name], ranges) for name, ranges in rule.tests.items()}
        for rule in rules
    ]
    for i, box in enumerate(boxes):
        for name, values in box.items():
            if not values:
                raise UserError("can never match, as it has no such value", i, "if", name)
        if not _escapes(everything | box, boxes[:i], [EFFORT]):
            raise UserError(
                "can never match, as a rule above it always matches first; move it up", i
            )


def _samples(
    name: str, subject: Measurement | Signal | None, ends: list[float]
) -> frozenset[float | None]:
    """None is a missing value."""
    operation = subject.operation if isinstance(subject, Signal) else ""
    if name == WEEKDAY or operation in ("weekday", "hour"):
        return frozenset(range(24 if operation == "hour" else 7))
    if name == TIME_OF_DAY:
        return frozenset(value for end in (0, *ends) for value in (end, end + 1) if value < DAY)
    assert subject
    if (subject.sort if isinstance(subject, Signal) else sort_of(subject)) == Sort.TRUTH:
        return frozenset((0, 1, None))
    least = 0 if operation in ("since", "spread") else -math.inf
    around = (math.nextafter(end, way) for end in (0, *ends) for way in (-math.inf, end, math.inf))
    return frozenset((None, *(value for value in around if value >= least and abs(value) < 1e300)))


def _within(values: frozenset[float | None], ranges: list[Range]) -> frozenset[float | None]:
    return frozenset(v for v in values if v is not None and any(a <= v <= b for a, b in ranges))


def _escapes(box: Box, earlier: list[Box], effort: list[int]) -> bool:
    """Whether some of the box lies outside all the earlier ones."""
    effort[0] -= 1
    overlapping = [other for other in earlier if all(box[name] & other[name] for name in other)]
    if not overlapping or effort[0] < 0:
        return True
    for name, values in overlapping[0].items():
        if (outside := box[name] - values) and _escapes(
            box | {name: outside}, overlapping[1:], effort
        ):
            return True
        box = box | {name: box[name] & values}
    return False
