"""What goes into the engine."""

import math
import struct
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.engine.records import Int8, Int16, Record, Table
from streamfilter.hmm.jit import Floats

UNSTAMPED = math.nan
ABSENT = math.inf  # the event says nothing of this column; NaN says that its value is missing


class Kind(IntEnum):
    """All but a probe apply to the columns that are not absent."""

    READING = 0
    OFFLINE = 1
    ONLINE = 2
    GAP = 3  # the daemon stopped hearing, so holds are cut
    RESUME = 4  # a value whose hold was cut still stands
    PROBE = 5  # changes nothing: it reports on a copy of the entity, projected to now
    SET = 6  # the user says what the state is
    RESET = 7  # in a data file: the entity is forgotten
    UNREACHABLE = 8  # its gateway is offline, whatever it last said of itself
    REACHABLE = 9


class Outcome(IntEnum):
    APPLIED = 0
    IGNORED = 1
    REPEAT = 2
    LATE = 3
    FUTURE = 4
    MAX_ENTITIES = 5


class Event(Record):
    stamp: float = UNSTAMPED
    arrival: float
    kind: Int8
    assured: bool  # it came at QoS 1, so the broker would keep the next one for us
    retained: bool
    undated: bool  # it happened at some unknown time before it arrived
    stamped: bool  # set by the engine, which gives a waiting event its time as a stamp
    state: Int16  # that is set


# Takes the fields in order.
pack_event = struct.Struct(
    "<" + "".join(Event.dtype[name].char for name in Event.__annotations__)
).pack


class Readings(NamedTuple):
    """One row for each event."""

    entities: list[str]
    events: Table[Event]
    values: Floats  # by the model's input columns

    def part(self, which: slice | NDArray[Any]) -> "Readings":
        if isinstance(which, slice):
            return Readings(self.entities[which], self.events[which], self.values[which])
        names = [self.entities[i] for i in np.arange(len(self.entities))[which].tolist()]
        return Readings(names, self.events[which], self.values[which])
