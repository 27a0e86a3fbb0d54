"""Twenty minutes at a steady rate with entities coming and going: python -m benchmarks.soak RATE"""

import sys
import time
from itertools import count

from benchmarks import live
from benchmarks.driver import Packets
from benchmarks.jobs import Job
from benchmarks.report import table

MINUTES, BURST = 20, 10_000


def soak(rate):
    live.ALL["soak"] = Job(messages=BURST, keys={"forget_after": "20s"})
    with live.contest("streamfilter", "soak") as (daemon, driver, _):
        payloads = [payload for _, payload in live.ALL["soak"].stream()]
        began, rows = time.monotonic(), []
        for burst in count():
            elapsed = time.monotonic() - began
            if elapsed > 120 * (len(rows) + 1):
                figures = (
                    daemon.metric("entities"),
                    live.megabytes(daemon),
                    daemon.metric("store_bytes") / 1e6,
                )
                rows.append(
                    (
                        round(elapsed / 60),
                        *(f"{n:,.0f}" for n in (burst * BURST / elapsed, *figures)),
                    )
                )
                if elapsed > 60 * MINUTES:
                    break
            if burst % 10 == 0:  # a tenth of the entities are replaced
                first = burst * BURST // 100
                prepared = Packets(
                    ((f"in0/e{first + i}/data", p) for i, p in enumerate(payloads)), driver.version
                )
            while time.monotonic() < began + burst * BURST / rate:
                driver.exchange(0.002)
            driver.sent = driver.beliefs = driver.acknowledged = 0
            driver.flood(prepared, BURST)
    table(("Minute", "messages/s", "entities", "memory, MB", "store, MB"), rows)


if __name__ == "__main__":
    soak(int(sys.argv[1]))
