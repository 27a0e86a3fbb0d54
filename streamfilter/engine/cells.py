"""An input column's latest value, and whether its sensor can be heard."""

import math
from typing import Any

from streamfilter.engine.events import Kind
from streamfilter.engine.records import Record, Table
from streamfilter.hmm.jit import Flags, fused_kernel, kernel


class Cell(Record):
    latest: float = math.nan
    offline: bool
    unreachable: bool


def are_lost(cells: Any) -> Flags:
    """By the device's word, or by its gateway's."""
    lost: Flags = cells["offline"] | cells["unreachable"]
    return lost


@kernel
def is_offline(cells: Table[Cell]) -> bool:
    """Some sensor is lost, and no other has a value."""
    any_lost = any_left = False
    for cell in cells:
        is_lost = cell.offline or cell.unreachable
        any_lost |= is_lost
        any_left |= not (is_lost or math.isnan(cell.latest))
    return any_lost and not any_left


@fused_kernel
def is_of_gateway(kind: int) -> bool:
    return kind == Kind.UNREACHABLE or kind == Kind.REACHABLE


@fused_kernel
def is_loss(kind: int) -> bool:
    return kind == Kind.OFFLINE or kind == Kind.UNREACHABLE
