"""Which filters feed which."""

from graphlib import CycleError, TopologicalSorter

from streamfilter.errors import UserError, at
from streamfilter.messages.plan import Plan


def in_feeding_order(plans: dict[str, Plan]) -> dict[str, Plan]:
    """Each after those that feed it. An input that names no filter of these reads the broker."""
    for plan in plans.values():
        for position, source in enumerate(plan.inputs):
            if not source.upstream:
                continue
            with at(plan.name, "inputs", position, "any"):
                upstream = plans.get(source.upstream.filter)
                if source.any_of and not upstream:
                    raise UserError(
                        f"needs the filter {source.upstream.filter!r} to be in this config"
                    )
                for state in source.any_of if upstream else ():
                    assert upstream
                    upstream.model.published.position(state)
            source.upstream = source.upstream if upstream else None
    feeders = {n: [s.upstream.filter for s in p.inputs if s.upstream] for n, p in plans.items()}
    if not any(feeders.values()):
        return plans
    try:
        return {
            name: plans[name]
            for name in TopologicalSorter(dict(sorted(feeders.items()))).static_order()
        }
    except CycleError as error:
        raise UserError(
            f"cannot feed each other in a circle: {' → '.join(error.args[1])}"
        ) from None
