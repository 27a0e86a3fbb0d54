"""Each entity's events since its watermark, as lists linked through one shared pool."""

from typing import Any, NamedTuple

import numpy as np

from streamfilter.engine.events import Event
from streamfilter.engine.records import Int32, Record, Table
from streamfilter.hmm.forward import copy
from streamfilter.hmm.jit import Floats, Ints, fused_kernel, kernel


class Queue(Record):
    watermark: float
    to_clock: float  # turns the entity's time into the daemon's
    has_stamps: bool
    length: Int32
    oldest: Int32  # a node, or 0
    youngest: Int32
    trailing: Int32  # the last node that the trailing copy has seen
    lateness: float  # how far that copy stays behind the head
    # Since the last snapshot: how many of its events have been dropped, and how many of the next
    # are still as they were. Only those after them need saving.
    dropped: Int32
    unchanged: Int32


class Link(Record):
    earlier: Int32
    later: Int32


class Stock(Record):
    first_free: Int32
    used: int


class Pool(NamedTuple):
    """By node. Node 0 stands for none."""

    links: Table[Link]
    events: Table[Event]
    values: Floats
    stock: Table[Stock]  # one


def empty_pool(width: int) -> Pool:
    return Pool(Link.table(1), Event.table(1), np.zeros((1, width)), Stock.table(1))


def with_room(pool: Pool, events: int) -> Pool:
    """The pool, or a larger copy if it lacks that many free nodes."""
    old, stock = len(pool.links), pool.stock
    if stock["used"][0] + events < old:
        return pool
    new = old + max(old // 2, events)

    def grown(array: Any) -> Any:
        larger = np.zeros((new, *array.shape[1:]), array.dtype)
        larger[:old] = array
        return larger

    links = grown(pool.links)
    links["later"][old:] = np.append(np.arange(old + 1, new), stock[0].first_free)
    stock[0].first_free = old
    return Pool(links, grown(pool.events), grown(pool.values), stock)


@fused_kernel
def last_node_by(pool: Pool, queue: Queue, stamp: float) -> tuple[int, int]:
    """The youngest node that is not after the stamp, or 0; and how many are up to and with it."""
    node, count = queue.youngest, queue.length + 0
    while node and pool.events[node].stamp > stamp:
        node, count = pool.links[node].earlier, count - 1
    return node, count


@kernel
def insert(pool: Pool, queue: Queue, event: Event, values: Floats, stamp: float) -> None:
    earlier, before = last_node_by(pool, queue, stamp)
    stock = pool.stock[0]
    node = stock.first_free
    stock.first_free, stock.used = pool.links[node].later, stock.used + 1
    pool.events[node] = event
    pool.events[node].stamp = stamp
    copy(values, pool.values[node])
    later = pool.links[earlier].later if earlier else queue.oldest
    _join(pool, queue, earlier, node)
    _join(pool, queue, node, later)
    queue.length, queue.unchanged = queue.length + 1, min(queue.unchanged, before)


@kernel
def drop(pool: Pool, queue: Queue, node: int) -> None:
    """The oldest node, or the youngest."""
    link, stock = pool.links[node], pool.stock[0]
    if node == queue.oldest and queue.unchanged:
        queue.dropped, queue.unchanged = queue.dropped + 1, queue.unchanged - 1
    if node == queue.trailing:
        queue.trailing = 0
    _join(pool, queue, link.earlier, link.later)
    queue.length -= 1
    link.later, stock.first_free, stock.used = stock.first_free, node, stock.used - 1


@fused_kernel
def _join(pool: Pool, queue: Queue, earlier: int, later: int) -> None:
    if earlier:
        pool.links[earlier].later = later
    else:
        queue.oldest = later
    if later:
        pool.links[later].earlier = earlier
    else:
        queue.youngest = earlier


@kernel
def clear(pool: Pool, queues: Table[Queue], rows: Ints) -> None:
    for i in range(len(rows)):
        queue = queues[rows[i]]
        while queue.length:
            drop(pool, queue, queue.oldest)


@kernel
def list_changed(pool: Pool, queues: Table[Queue], nodes: Ints) -> None:
    """Write out each queue's nodes in turn, less those that are unchanged."""
    end = 0
    for queue in queues:
        count, node = queue.length - queue.unchanged, queue.youngest
        end += count
        for back in range(count):
            nodes[end - 1 - back], node = node, pool.links[node].earlier


@kernel
def refill(
    pool: Pool,
    queues: Table[Queue],
    rows: Ints,
    saved: Table[Queue],
    events: Table[Event],
    values: Floats,
) -> None:
    """Bring queues up to what was saved, from what they held at the snapshot before."""
    read = 0
    for i in range(len(rows)):
        queue, target = queues[rows[i]], saved[i]
        for _ in range(min(target.dropped, queue.length)):
            drop(pool, queue, queue.oldest)
        while queue.length > target.unchanged:
            drop(pool, queue, queue.youngest)
        for _ in range(target.length - target.unchanged):
            insert(pool, queue, events[read], values[read], events[read].stamp)
            read += 1
        target.length, target.oldest, target.youngest = queue.length, queue.oldest, queue.youngest
        target.dropped, target.unchanged = 0, queue.length
        queues[rows[i]] = target
