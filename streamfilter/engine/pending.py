"""Each entity's events since its watermark, as lists linked through one shared pool."""

import numpy as np

from streamfilter.engine.events import STAMP
from streamfilter.hmm.forward import copy
from streamfilter.hmm.jit import Floats, Ints, kernel

# An entity's queue. ARRIVED is when its newest stamp arrived; without stamps it is the only field.
ARRIVED, WATERMARK, OLDEST, YOUNGEST, LENGTH, HAS_STAMPS, QUEUE_FIELDS = range(7)
# A node. Node 0 ends every list: its LATER starts the free ones, and its EARLIER counts them.
EARLIER, LATER, EVENT = range(3)


def with_room(pool: Floats, events: int) -> Floats:
    """The pool, or a larger copy if it lacks that many free nodes."""
    if pool[0, EARLIER] >= events:
        return pool
    old, new = len(pool), len(pool) + max(len(pool) // 2, events)
    grown = np.zeros((new, pool.shape[1]))
    grown[:old] = pool
    grown[old:, LATER] = np.append(np.arange(old + 1, new), pool[0, LATER])
    grown[0, LATER] = old
    grown[0, EARLIER] += new - old
    return grown


@kernel
def last_node_by(pool: Floats, queue: Floats, stamp: float) -> int:
    """The youngest node that is not after the stamp, or 0."""
    node = int(queue[YOUNGEST])
    while node and pool[node, EVENT + STAMP] > stamp:
        node = int(pool[node, EARLIER])
    return node


@kernel
def insert(pool: Floats, queue: Floats, earlier: int, event: Floats, stamp: float) -> None:
    node = int(pool[0, LATER])
    pool[0, LATER] = pool[node, LATER]
    pool[0, EARLIER] -= 1
    copy(event, pool[node, EVENT:])
    pool[node, EVENT + STAMP] = stamp
    later = int(pool[earlier, LATER] if earlier else queue[OLDEST])
    _join(pool, queue, earlier, node)
    _join(pool, queue, node, later)
    queue[LENGTH] += 1


@kernel
def drop_oldest(pool: Floats, queue: Floats) -> None:
    node = int(queue[OLDEST])
    _join(pool, queue, 0, int(pool[node, LATER]))
    queue[LENGTH] -= 1
    pool[node, LATER], pool[0, LATER] = pool[0, LATER], node
    pool[0, EARLIER] += 1


@kernel
def _join(pool: Floats, queue: Floats, earlier: int, later: int) -> None:
    if earlier:
        pool[earlier, LATER] = later
    else:
        queue[OLDEST] = later
    if later:
        pool[later, EARLIER] = earlier
    else:
        queue[YOUNGEST] = earlier


@kernel
def clear_queues(pool: Floats, queues: Floats, rows: Ints) -> None:
    for row in rows:
        while queues[row, LENGTH]:
            drop_oldest(pool, queues[row])


@kernel
def export_events(pool: Floats, queues: Floats, events: Floats) -> None:
    """Write out each queue's events in turn."""
    written = 0
    for row in range(len(queues)):
        node = int(queues[row, OLDEST])
        while node:
            copy(pool[node, EVENT:], events[written])
            node, written = int(pool[node, LATER]), written + 1


@kernel
def import_events(pool: Floats, queues: Floats, events: Floats) -> None:
    """The reverse of `export_events`: only each queue's LENGTH need be right."""
    read = 0
    for row in range(len(queues)):
        queue = queues[row]
        end = read + int(queue[LENGTH])
        queue[OLDEST] = queue[YOUNGEST] = queue[LENGTH] = 0
        while read < end:
            insert(pool, queue, int(queue[YOUNGEST]), events[read], events[read, STAMP])
            read += 1
