import json
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pytest

from streamfilter.config import load_config
from streamfilter.documents import load_yaml
from tests.support.models import Bench
from tests.support.processes import ROOT, json_lines


@pytest.mark.parametrize(("rates", "published"), [([10, 30], -341.8787), ([10, 20, 30], -328.5275)])
def test_earthquakes(run, data, rates, published):
    Path("counts.csv").write_text(
        "\n".join(["count", *(data / "earthquakes/earthquakes.txt").read_text().split()])
    )
    states = range(len(rates))
    moves = [[1 - 0.1 * (len(rates) - 1) if i == j else 0.1 for j in states] for i in states]
    start = {
        "states": list(states),
        "transitions": moves,
        "sensors": {"count": {"type": "poisson", "rate": rates}},
    }
    Path("start.yaml").write_text(json.dumps(start))
    for options in (["--model", "start.yaml"], ["--states", len(rates)]):
        run("fit", "counts.csv", *options, "-o", "model.yaml")
        assert float(load_yaml(Path("model.yaml"))["fit"]["log_likelihood"]) == pytest.approx(
            published, abs=0.01
        )


def test_the_office_from_its_labels(run, data):
    run("fit", data / "occupancy/datatraining.txt", "--label", "Occupancy", "-o", "model.yaml")
    scores = json.loads(
        run(
            "evaluate",
            "model.yaml",
            data / "occupancy/datatest.txt",
            "--label",
            "Occupancy",
            "--json",
        )
    )
    assert scores["accuracy"] >= 0.974
    assert scores["log_loss"] < 0.14


def test_the_hour_that_repeats_costs_only_its_readings(run, data):
    path = data / "nab/machine_temperature_system_failure.csv"
    run("fit", path, "--states", 2, "--step", "5m", "-o", "model.yaml")
    beliefs = json_lines(run("replay", "model.yaml", path))
    late = [row for row, belief in enumerate(beliefs) if belief.get("rejected") == "late"]
    assert (len(beliefs), late) == (22_695, list(range(10_149, 10_160)))
    header, *rows = path.read_text().splitlines()
    Path(path.name).write_text("\n".join([header, *rows[: late[0]], *rows[late[-1] + 1 :]]))
    assert json_lines(run("replay", "model.yaml", path.name)) == [
        b for b in beliefs if "rejected" not in b
    ]


def watts(data, day):
    for line in (data / f"tracebase/washer-{day}.csv").read_text().splitlines():
        moment, power, _ = line.split(";")
        yield (
            datetime.strptime(moment, "%d/%m/%Y %H:%M:%S").replace(tzinfo=UTC).timestamp(),
            float(power),
        )


def every(seconds):
    return lambda readings: [b for a, b in pairwise(readings) if a[0] // seconds != b[0] // seconds]


FEEDS = {
    "raw": list,
    "each minute": every(60),
    "every 5 minutes": every(300),
    "on change": lambda readings: readings[:1] + [b for a, b in pairwise(readings) if a[1] != b[1]],
}


def watch_washer(readings, until):
    """Each change of state and its time, with the timer running."""
    bench = Bench(load_config(ROOT / "config/washer.yaml").plan(None))
    ticks = [(time, None) for time in range(int(readings[0][0]), int(until), 10)]
    changes = []
    for time, power in sorted(readings + ticks, key=lambda event: event[0]):
        if power is None:
            bench.tick(time)
        else:
            bench.send("tele/plug/SENSOR", {"ENERGY": {"Power": power}}, time)
        changes += [(time, state) for state in bench.states]
        bench.retained.clear()
    return changes


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize(("day", "loads"), [("2012-01-08", 2), ("2012-01-11", 1)])
def test_the_washer_preset_finds_each_load_once(data, day, loads, feed):
    readings = list(watts(data, day))
    active = [time for time, power in readings if power > 10]
    ends = [a for a, b in pairwise([*active, 1e10]) if b - a > 600]
    changes = watch_washer(FEEDS[feed](readings), readings[-1][0])
    finishes = [
        (time, state) for (_, before), (time, state) in pairwise(changes) if before == "washing"
    ]
    assert len(ends) == len(finishes) == loads
    for end, (time, state) in zip(ends, finishes, strict=True):
        assert state == "idle" and 0 < time - end <= 600


def test_a_plug_that_dies_mid_wash_never_finishes(data):
    readings = list(watts(data, "2012-01-11"))
    active = [time for time, power in readings if power > 10]
    death = active[len(active) // 2]
    changes = watch_washer([r for r in readings if death - 7200 < r[0] <= death], death + 86400)
    assert [state for _, state in changes] == ["idle", "washing", "unknown"]
