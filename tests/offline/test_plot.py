import numpy as np
import pytest

from streamfilter.data.source import Options, Source
from streamfilter.data.tables import in_memory
from streamfilter.offline.plot import course_of
from tests.support.models import T0, Bench, preset


def test_changes_in_silence_are_drawn():
    rooms = preset("occupancy")
    times = [T0 + 7200 * visit + second for visit in range(84) for second in (0, 120)]
    table = in_memory({"time": times, "motion": [True, False] * 84})
    source = Source(table, rooms.model, rooms.settings, Options())
    course = course_of(source, source.whole(), "data")

    live, occupied = Bench(rooms), 0
    for second in range(times[0], times[-1], 10):
        if second in times:
            live.send("zigbee2mqtt/a", {"occupancy": times.index(second) % 2 == 0}, second)
        live.tick(second)
        occupied += 10 * (live.states[-1] == "occupied")
    assert np.diff(course.state_times) @ course.states[:-1] == occupied * 1e6
    share = occupied / (times[-1] - times[0])
    assert (course.beliefs[:, 1] > 0.3).mean() == pytest.approx(share, abs=0.05) and share < 0.2
