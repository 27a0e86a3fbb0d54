"""When the wall clock is set, no time passes: entities move with it."""

import numpy as np

from streamfilter.engine import pending
from streamfilter.engine.entities import Entities
from streamfilter.engine.events import Kind, Readings
from streamfilter.engine.runs import HEAD
from streamfilter.engine.screening import MAX_AHEAD
from streamfilter.hmm.jit import Floats, Ints

# The fields that hold a time of the entity's own.
_TIMES = {
    "timelines": ("newest", "heard"),
    "holds": ("until",),
    "tracks": ("rival_since", "since"),
    "memories": ("heard",),
    "told": ("since",),
    "queues": ("watermark",),
}


def move_with_clock(entities: Entities, rows: Ints, by: float) -> None:
    """An entity with stamps keeps its devices' time; all others have only ours."""
    entities.arrays["arrivals"][rows] += by
    entities.note_change(rows)
    if entities.layout.stamped:
        queues = entities.by_place("queues")
        has_stamps = queues["has_stamps"][rows]
        queues["to_clock"][rows[has_stamps]] += by
        rows = rows[~has_stamps]
    _shift(entities, rows, np.full(len(rows), by))


class EntitiesAhead:
    """Those whose stamps are past the clock, now that it has gone back.

    Either it is wrong now, or their devices shared its error. Each one's next stamp says which.
    """

    def __init__(self, entities: Entities, now: float, known_time: float) -> None:
        self._entities, self.now, self._known_time = entities, now, known_time
        rows = entities.living() if entities.layout.stamped else np.empty(0, np.int64)
        ahead = entities.arrays["timelines"]["newest"][rows, HEAD] > now
        self.names = set(entities.names_of(rows[ahead]))

    def pull_back(self, readings: Readings) -> None:
        """Call before applying them."""
        entities, rows, amounts = self._entities, [], []
        stamps, arrivals = readings.events["stamp"], readings.events["arrival"]
        if not self.names and arrivals[0] > self._known_time:
            return
        for i in [i for i, name in enumerate(readings.entities) if name in self.names]:
            name, event = readings.entities[i], readings.events[i]
            if name not in self.names or name not in entities.rows:
                continue
            row = entities.rows[name]
            newest = entities.arrays["timelines"]["newest"][row, HEAD]
            if event.kind != Kind.READING or event.retained or np.isnan(event.stamp):
                continue
            if abs(event.stamp - event.arrival) < min(newest - event.stamp, MAX_AHEAD):
                rows.append(row)
                amounts.append(event.stamp - newest - 1)
                self.names.remove(name)
            elif event.stamp >= newest:
                self.names.remove(name)
        if rows:
            _shift(entities, np.array(rows), np.array(amounts))
            entities.note_change(np.array(rows))
        # These count only because the clock has stood there before, and that may have been wrong.
        joining = (stamps > arrivals + MAX_AHEAD) & (stamps <= self._known_time + MAX_AHEAD)
        self.names.update(readings.entities[i] for i in np.flatnonzero(joining).tolist())


def _shift(entities: Entities, rows: Ints, amounts: Floats) -> None:
    for key, fields in _TIMES.items():
        for field in fields:
            times = entities.arrays[key][field]
            times[rows] += amounts.reshape(-1, *[1] * (times.ndim - 1))
    if entities.layout.stamped:
        queues = entities.by_place("queues")
        queues["unchanged"][rows] = 0
        nodes = np.empty(int(queues["length"][rows].sum()), np.int64)
        pending.list_changed(entities.pool, queues[rows], nodes)
        entities.pool.events["stamp"][nodes] += np.repeat(amounts, queues["length"][rows])
