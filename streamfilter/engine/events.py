"""What goes into the engine, and what comes out. Both are tables of floats, a row an event."""

import math
from typing import NamedTuple

from streamfilter.hmm.jit import Bytes, Floats, Ints

# An event's fields. One value for each of the model's columns follows.
STAMP, KIND, VALUES = range(3)
UNSTAMPED = math.nan
ABSENT = math.inf  # the event says nothing of this column; NaN says that its value is missing

# Kinds of event. OFFLINE and ONLINE apply to the columns that are not absent. A PROBE changes
# nothing: it reports a copy of the entity, projected to now.
LIVE, RETAINED, OFFLINE, ONLINE, PROBE = range(5)

# What became of an event.
APPLIED, IGNORED, REPEAT, LATE, FUTURE, TOO_MANY = range(6)
OUTCOMES = ("applied", "ignored", "repeat", "late", "future", "max_entities")

# A report's fields. The belief follows, then the forecasts and, with `lag`, the smoothed belief
# and the path. STEP is 0 where there is nothing to report.
TIME, STEP, STATE, SURPRISE, DUE, SMOOTHED_STEP, BELIEF = range(7)
UNKNOWN = -1  # the STATE of a stale entity


class Readings(NamedTuple):
    entities: list[str]
    events: Floats


class Updates(NamedTuple):
    """One row for each event."""

    entities: list[str]
    rows: Ints  # -1 where there is no such entity
    outcomes: Bytes
    reports: Floats
