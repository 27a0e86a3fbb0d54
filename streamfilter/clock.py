"""The wall clock, in streamfilter's unit of time."""

import time


def now() -> float:
    return float(time.time_ns() // 1000)
