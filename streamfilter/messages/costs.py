"""What filters take of the machine's memory, reckoned before they run."""

import math
from dataclasses import replace

import msgspec

from streamfilter.engine import until
from streamfilter.engine.layout import layout_of
from streamfilter.engine.leap import BITS
from streamfilter.engine.reports import sections_of
from streamfilter.errors import UserError
from streamfilter.messages.plan import Plan
from streamfilter.messages.publishing.encode import LONGEST_NUMBER

MAX_BELIEF_BYTES = 16 * 2**20
_NAME_AND_ROUTE = 400  # bytes of Python's objects
_BUFFERS = 2 * 2**20  # of an ordinary filter
_COPIES = 2  # arrays are copied as they grow, and for the store


def format_bytes(size: float) -> str:
    unit, scale = next(pair for pair in _UNITS if size >= pair[1] or pair[1] == 1)
    return f"{size / scale:,.{size < 10 * scale and scale > 1:d}f} {unit}"


_UNITS = [("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("bytes", 1)]


def entity_bytes(plan: Plan) -> int:
    layout = layout_of(plan.model, plan.settings)
    queued = layout.event_bytes() if layout.stamped else 0
    return layout.row_bytes() + queued + 4 * len(layout.published) + _NAME_AND_ROUTE


def fixed_bytes(plan: Plan) -> int:
    model, settings = plan.model, plan.settings
    states = model.size
    matrices = 5 * len(model.transitions) + (BITS if model.step else 0)
    if model.context.rules:  # forecasts keep powers of each rule's matrix, and of its traps
        levels = sum(math.log2(2 + steps) for steps in sorted(settings.horizons.values())[-1:])
        matrices += (
            len(model.chains) * (1 + len(settings.reach)) * int(2 * levels + len(settings.horizons))
        )
    forecasts = sections_of(len(model.published), settings).smoothed
    # At most, for `until`. Its tables end sooner in a model that soon gets there.
    tables, doublings = len(model.chains) * len(settings.until), until.LONGEST.bit_length()
    matrices += tables * (doublings if model.context.rules else 2)
    forecasts += tables * doublings * until.POINTS
    return _BUFFERS + 8 * states * (states * matrices + forecasts) + 8 * entity_bytes(plan)


def allot(plans: dict[str, Plan], limited: set[str], memory: float) -> dict[str, Plan]:
    """The plans, with limits that keep them all within `memory`.

    Those named in `limited` have a `max_entities` of their own, which is kept or refused.
    """
    stamped = [name for name, plan in plans.items() if plan.settings.late is not None]
    for_queues = memory / 4 if stamped else 0
    left = memory - for_queues
    for name, plan in sorted(plans.items()):
        _check_belief_size(plan)
        count = plan.settings.max_entities if name in limited else 1
        need = fixed_bytes(plan) + _COPIES * count * entity_bytes(plan)
        if need > left:
            raise UserError(
                f"needs {format_bytes(need)} for {count:,} entities of "
                f"{format_bytes(entity_bytes(plan))} each, but only {format_bytes(left)} of this "
                "machine's memory is left for it; lower `max_entities`, `lag` or the states",
                name,
            )
        left -= need
    allotted = {}
    for name, plan in plans.items():
        most, waiting = plan.settings.max_entities, plan.settings.max_waiting
        if name not in limited:
            share = left / (len(plans) - len(limited))
            most = min(most, 1 + int(share / (_COPIES * entity_bytes(plan))))
        if name in stamped:
            size = _COPIES * layout_of(plan.model, plan.settings).event_bytes()
            waiting = min(waiting, int(for_queues / len(stamped) / size))
        settings = msgspec.structs.replace(plan.settings, max_entities=most, max_waiting=waiting)
        allotted[name] = replace(plan, settings=settings)
    return allotted


def _check_belief_size(plan: Plan) -> None:
    names = plan.model.published.names
    numbers = sections_of(len(names), plan.settings).end
    if (
        numbers * (LONGEST_NUMBER + 2 * max(len(name.encode()) for name in names))
        > MAX_BELIEF_BYTES
    ):
        raise UserError(
            f"its beliefs would pass the limit of {MAX_BELIEF_BYTES // 2**20} MiB each; "
            "shorten `predict`, or the states' names",
            plan.name,
        )
