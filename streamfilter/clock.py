"""The wall clock, in streamfilter's unit of time."""

import time

from streamfilter.durations import SECOND

LEAST_STEP = SECOND
_SINCE_BOOT = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def now() -> float:
    return float(time.time_ns() // 1000)


def uptime() -> float:
    """In seconds. Nobody can set it, and it runs on while the machine sleeps."""
    return time.clock_gettime(_SINCE_BOOT)


class WallClock:
    """Tells the clock being set from time passing."""

    def __init__(self) -> None:
        self._offset = now() - uptime() * SECOND

    def read(self) -> tuple[float, float]:
        """The time, and by how much it has been set since the last call."""
        while True:
            before, time, after = uptime(), now(), uptime()
            if after - before < 0.01:  # or else the process was held up in between
                break
        step, self._offset = time - before * SECOND - self._offset, time - before * SECOND
        return time, float(round(step)) if abs(step) > LEAST_STEP else 0.0
