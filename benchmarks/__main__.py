"""python -m benchmarks [PART...]"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for every contestant; the matrices are small

from benchmarks import accuracy, asking, how_long, live, offline, workers

PARTS = {
    part.__name__: part
    for part in (
        *(live.throughput, live.jobs, live.latency, live.wear, live.scale, live.shapes),
        *(offline.gaps, offline.library, offline.files, offline.starts, workers.kafka),
        *(asking.history, asking.tracker),
        *(accuracy.accuracy, how_long.how_long) * ("STREAMFILTER_DATA" in os.environ),
    )
}

for name in sys.argv[1:] or PARTS:
    PARTS[name]()
