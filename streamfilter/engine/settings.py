"""The settings of a filter that the engine needs."""

import math

import msgspec

from streamfilter.durations import MINUTE

DEFAULT_LATE = 2 * MINUTE
USUAL_MAX_ENTITIES = 1_000_000
LEVEL_NAMES, LEVELS = ("low", "median", "high"), (0.1, 0.5, 0.9)  # of `until`


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """Durations are in microseconds, and states are positions among the published ones."""

    horizons: dict[str, float] = {}  # as the config spells them, to steps
    reach: list[int] = []
    until: list[int] = []
    switch_at: float = 0.0
    switch_after: list[float] = []  # one per state, or none
    stale_after: float = math.inf
    late: float | None = None  # None where no reading has a stamp
    lag: int = 0
    min_change: float = 0.0
    max_entities: int = USUAL_MAX_ENTITIES
    max_waiting: int = 10**9  # events within `late`, over all entities
    forget_after: float = math.inf
