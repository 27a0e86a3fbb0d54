"""The timeline's instructions to the tracker."""

from typing import NamedTuple

import numpy as np

from streamfilter.hmm.jit import Floats, Ints, inlined

# Where readings have stamps, an entity has two records. The HEAD has seen every reading. The
# SETTLED one has seen those before the watermark, and a late reading rebuilds the head from it.
# A PROJECTION is a copy that no entity owns.
HEAD, SETTLED, PROJECTION = range(3)

# Operations.
BEGIN = 0  # start the record afresh
REWIND = 1  # copy the settled record to the head
FORK = 2  # copy the head to the projection
CLOSE = 3  # take COUNT steps with this evidence; the first closes at WHEN
OPEN = 4  # weigh the unfinished step, without keeping it
URGENT = 5  # likewise, and the state may switch at once
LOOK = 6  # nothing, but it can carry a report

# A run's fields. REPORT is the event to report on after it, or -1, and the rest are for that.
OPERATION, ROW, RECORD, COUNT, WHEN, REPORT, STALE, NEXT_STEP, NEXT_CHANGE, FIELDS = range(10)


class Runs(NamedTuple):
    table: Floats
    evidence: Floats  # runs by the model's columns
    used: Ints  # one number


def empty_runs(capacity: int, columns: int) -> Runs:
    return Runs(np.empty((capacity, FIELDS)), np.empty((capacity, columns)), np.zeros(1, np.int64))


@inlined
def add_run(runs: Runs, operation: int, row: int, record: int, count: float, when: float) -> Floats:
    """Returns the run's evidence, all missing, to be filled in."""
    run = runs.table[runs.used[0]]
    evidence: Floats = runs.evidence[runs.used[0]]
    runs.used[0] += 1
    run[OPERATION], run[ROW], run[RECORD] = operation, row, record
    run[COUNT], run[WHEN], run[REPORT] = count, when, -1
    for column in range(len(evidence)):
        evidence[column] = np.nan
    return evidence
