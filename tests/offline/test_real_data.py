import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamfilter.config import load_config
from streamfilter.documents import load_yaml
from tests.support import real_data
from tests.support.appliances import (
    delays,
    every,
    finishes_in,
    loads_in,
    on_change,
    read_power,
    watch,
)
from tests.support.models import preset
from tests.support.processes import json_lines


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


def power(data, name):
    return read_power(data / f"tracebase/{name}.csv")


# How a plug reports, and the minutes within which the washer preset must then finish.
FEEDS = {
    "raw": (lambda *raw: [raw], 7),
    "on change": (lambda *raw: [on_change(*raw)], 7),
    "each minute": (lambda *raw: [every(60, *raw, offset) for offset in (0, 20, 40)], 10),
    "every 5 minutes": (lambda *raw: [every(300, *raw, o) for o in range(0, 300, 30)], 35),
}


@pytest.mark.parametrize("feed", FEEDS)
def test_the_washer_preset_finds_a_load_once(data, feed):
    feeds, minutes = FEEDS[feed]
    times, watts = power(data, "washer-2012-01-11")
    for readings in feeds(times, watts):
        ((delay,),) = delays(watch(preset("washer"), *readings)[0], loads_in(times, watts, 480))
        assert 0 < delay <= 60 * minutes


@pytest.mark.parametrize("seconds", [10, 60, 300])
@pytest.mark.parametrize("machine", ["washer-b", "dishwasher-c"])
def test_no_preset_splits_a_load(data, machine, seconds):
    name, _, pause = real_data.MACHINES[machine]
    times, watts = power(data, machine)
    changes, _ = watch(preset(name), *every(seconds, times, watts, 7))
    loads = loads_in(times, watts, pause)
    assert [len(found) for found in delays(changes, loads)] == [1] * len(loads)
    assert len(finishes_in(changes)) == len(loads)


@pytest.mark.parametrize(("seconds", "minutes"), [(10, 12), (60, 18), (300, 50)])
def test_a_stray_sample_is_no_load_and_tumbling_is_not_waited_out(data, seconds, minutes):
    times, watts = every(10, *power(data, "washer-2012-01-11"))
    ((_, end),) = loads = loads_in(times, watts, 480)
    watts[(times > end) & (times < end + 3600) & ((times - end) % 210 > 190)] = 87
    times, watts = every(seconds, times, watts)
    watts[20] = 45
    changes, _ = watch(preset("washer"), times, watts)
    assert [change.new for change in changes] == ["washing", "idle", "unknown"]
    assert 0 < delays(changes, loads)[0][0] < 60 * minutes


def test_a_plug_that_dies_mid_wash_never_finishes(data):
    times, watts = power(data, "washer-2012-01-11")
    alive = times <= np.median(times[watts > 10])
    changes, _ = watch(preset("washer"), times[alive], watts[alive])
    assert [change.new for change in changes] == ["washing", "unknown"]


def test_a_washer_that_rests_at_eleven_watts(run, data):
    times, watts = power(data, "washer-2012-01-08")
    pd.DataFrame({"time": times, "power": watts + 11}).to_csv("loads.csv", index=False)
    run("init", "washer")
    run("fit", "loads.csv", "--model", "washer.yaml", "--as-config", "-o", "washer.yaml")
    changes, _ = watch(load_config(Path("washer.yaml")).plan(None), times, watts + 11)
    assert [len(found) for found in delays(changes, loads_in(times, watts, 480))] == [1, 1]
    assert "so a dead plug never" in Path("washer.yaml").read_text()


def test_minutes_left_beat_a_timer_where_there_are_several_programmes(data, tmp_path):
    (ours, timer), _, once, loads, delay = real_data.minutes_left(data, "dishwasher-c", tmp_path)
    assert (ours < timer / 2, once, delay < 5) == (True, loads, True)


@pytest.mark.parametrize("machine", ["washer-b", "dryer", "dishwasher-b"])
def test_minutes_left_are_no_worse_than_a_timer_on_whole_loads(data, tmp_path, machine):
    _, (ours, timer), once, loads, delay = real_data.minutes_left(data, machine, tmp_path)
    assert ours <= timer
    assert once == loads - (machine == "dishwasher-b")  # whose recording stops as its last ends
    assert delay < 5


@pytest.mark.parametrize(("third", "most"), [(0, 17.5), (1, 15)])
def test_remaining_life(data, tmp_path, third, most):
    error, held = real_data.remaining_life(data, tmp_path, third)
    assert error <= most
    assert 0.7 <= held <= 0.9


def test_an_alarm_without_labels(data, tmp_path):
    score, false_alarms = real_data.alarms(data, tmp_path)
    assert score >= 0.78
    assert false_alarms <= 0.25


def test_labelled_fits_beat_a_random_forest(data, tmp_path):
    scores = [real_data.labelled(data, task, tmp_path) for task in real_data.TASKS]
    assert scores[0]["accuracy"] >= 0.974
    assert np.mean([each["accuracy"] for each in scores]) >= 0.895
    assert np.mean([each["log_loss"] for each in scores]) <= 0.29
