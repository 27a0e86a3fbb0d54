"""Logging that a flood cannot turn into a flood."""

import logging
import time
from collections.abc import Hashable


class Throttled:
    """Warns of each kind of thing once in a while, and says how many it left out."""

    def __init__(self, logger: logging.Logger, every: float = 10.0) -> None:
        self._logger, self._every = logger, every
        self._kinds: dict[Hashable, tuple[float, int]] = {}

    def __call__(self, kind: Hashable, message: str, *values: object) -> None:
        now = time.monotonic()
        quiet_until, skipped = self._kinds.get(kind, (now, 0))
        if now < quiet_until:
            self._kinds[kind] = quiet_until, skipped + 1
            return
        self._kinds[kind] = now + self._every, 0
        more = f" (and {skipped:,} more since the last such line)" if skipped else ""
        self._logger.warning(message + more, *values)
