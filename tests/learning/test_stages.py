"""`fit --stages`, on machines made up here, whose true ends are known."""

import json
import re
import shutil
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfilter import Model
from streamfilter.config import load_config
from streamfilter.durations import parse_duration
from streamfilter.learning.time_left import timer
from tests.support.appliances import MINUTE, every, finishes_in, watch
from tests.support.models import T0
from tests.support.processes import ROOT, cli, json_lines

# Each phase's minutes and watts.
WASH = [(2, 20), (6, 150), (15, 2000), (30, 150), (4, 20), (8, 450)]
DISHES = [(1, 20), (5, 80), (15, 2000), (20, 80), (12, 2000), (20, 0), (2, 30)]
STATES = {"washer": "washing", "dishwasher": "washing", "dryer": "drying"}


def drying(minutes):
    return [(minutes, 2400), (10, 200)]


def power(*loads, rest=6 * 60):
    """A reading every 10 s, with that many minutes of rest around each load."""
    phases = [(rest, 0)] + [phase for load in loads for phase in (*load, (rest, 0))]
    watts = np.concatenate([np.full(round(minutes * 6), level) for minutes, level in phases])
    noise = np.random.default_rng(0).normal(1, 0.03, len(watts))
    return T0 + 10.0 * np.arange(len(watts)), (watts * noise).round()


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    folder, fitted = tmp_path_factory.mktemp("stages"), {}
    taught = {
        "washer": [WASH] * 5,
        "dishwasher": [DISHES] * 5,
        "dryer": [drying(minutes) for minutes in (40, 42, 44, 41, 43)],
    }
    for preset, loads in taught.items():
        times, watts = power(*loads, rest=20 * 60 + 1 / 3)
        data, config = folder / f"{preset}.csv", folder / f"{preset}.yaml"
        pd.DataFrame({"time": times, "power": watts}).to_csv(data, index=False)
        start = ["--model", ROOT / f"config/{preset}.yaml", "--stages", STATES[preset]]
        cli("fit", data, *start, "--as-config", "-o", config)
        fitted[preset] = load_config(config).plan(None)
    return fitted


def errors_in_minutes(plan, load):
    """At each reading of the load; and the changes of state, in minutes from its start."""
    times, watts = power(load)
    changes, left = watch(plan, times, watts)
    first, *_, last = np.flatnonzero(watts)
    errors = (times + left - times[last])[first : last + 1] / MINUTE
    return errors, [
        (c.new, (c.time - times[first]) / MINUTE) for c in changes if c.old != "unknown"
    ]


@pytest.mark.parametrize(("preset", "load"), [("washer", WASH), ("dishwasher", DISHES)])
def test_the_time_left_is_known_from_the_first_faint_reading(plans, preset, load):
    errors, changes = errors_in_minutes(plans[preset], load)
    assert np.abs(errors).max() < 4
    assert np.abs(errors).mean() < 1
    (began, began_at), (ended, ended_at) = changes[:2]
    assert (began, ended) == ("washing", "idle")
    assert 2 < began_at < 8
    assert 0 < ended_at - len(errors) / 6 < 5


@pytest.mark.parametrize("minutes", [12, 25, 70, 100])
def test_a_phase_of_a_length_never_seen_leaves_the_next_one_known(plans, minutes):
    errors, changes = errors_in_minutes(plans["dryer"], drying(minutes))
    assert np.abs(errors[-7 * 6 :]).max() < 2
    assert [state for state, _ in changes] == ["drying", "idle", "unknown"]


@pytest.mark.parametrize("preset", ["washer", "dishwasher"])
@pytest.mark.parametrize(
    ("seconds", "minutes", "watts"),
    [(10, 1 / 6, 150), (60, 1, 87), (300, 5, 20), (300, 5, 87), (10, 2, 20), (10, 240, 20)],
)
def test_a_stray_reading_or_a_lit_display_is_no_load(plans, preset, seconds, minutes, watts):
    changes, left = watch(plans[preset], *every(seconds, *power([(minutes, watts)])))
    assert {change.new for change in changes} <= {"idle", "unknown"}
    assert np.count_nonzero(left) * seconds <= 10 * MINUTE


def test_an_unknown_programme_with_a_long_pause_finishes_once(plans):
    times, watts = power([(30, 2000), (3, 80), (30, 0), (25, 2000), (30, 15), (3, 80)])
    (finish,) = finishes_in(watch(plans["dishwasher"], times, watts)[0])
    assert finish > times[watts > 0][-1]


def test_labels_say_where_the_stays_are(run):
    """The warm-up looks like waiting to START, so only the labels can make it part of a cycle."""
    random = np.random.default_rng(0)
    cycle = np.repeat([20.0, 32, 90, 60], [40, 10, 20, 10])
    heat = np.tile(cycle, 13)[:-40]
    table = pd.DataFrame({"heat": random.normal(heat), "job": np.where(heat > 20, "busy", "free")})
    table.to_csv("oven.csv", index=False)
    sensors = {"heat": {"type": "gaussian", "mean": [25, 75], "sd": [8, 15]}}
    start = {"states": ["free", "busy"], "transitions": [[0.97, 0.03], [0.03, 0.97]]}
    Path("start.yaml").write_text(json.dumps(start | {"sensors": sensors}))
    run(
        "fit",
        "oven.csv",
        "--model",
        "start.yaml",
        "--stages",
        "busy",
        "--label",
        "job",
        "-o",
        "m.yaml",
    )

    pd.DataFrame({"heat": random.normal(cycle)}).to_csv("later.csv", index=False)
    beliefs = json_lines(run("replay", "m.yaml", "later.csv", "--until", "free"))
    assert [belief["state"] for belief in beliefs] == ["free"] * 40 + ["busy"] * 40
    left = [belief["until"]["free"]["median"] for belief in beliefs[40:]]
    assert left == pytest.approx(np.arange(40, 0, -1), abs=2)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(0, 40))
def test_the_timer_to_beat_takes_the_median_of_longer_stays(past, gone):
    longer = [length for length in past if length > gone]
    expected = statistics.median(longer) - gone if longer else 0
    assert timer(np.array(past), np.array([gone])) == [expected]


def held_out_minutes(folder, loads):
    times, watts = power(*loads)
    pd.DataFrame({"time": times, "power": watts}).to_csv(folder / "loads.csv", index=False)
    start = ["--model", ROOT / "config/washer.yaml", "--stages", "washing"]
    said = cli("fit", folder / "loads.csv", *start, "-o", folder / "fitted.yaml").stdout
    return [parse_duration(error) / 60e6 for error in re.findall(r"off by ([\d.]+\w+)", said)]


def test_fit_says_how_it_does_on_loads_that_it_did_not_learn_from(tmp_path):
    quick = [(2, 20), (8, 2000), (10, 450)]
    ours, timers = held_out_minutes(tmp_path, [WASH, quick] * 3)
    # For its first 20 minutes, a timer is half-way between 20 and 65, and so 22.5 off.
    assert timers == pytest.approx(22.5 * 40 / 85, abs=0.5)
    assert 0 < ours < 3


def test_loads_with_nothing_in_common_get_no_flattering_score(tmp_path):
    ours, _ = held_out_minutes(tmp_path, [[(5, 2000), (n, 150)] for n in (20, 50, 110)])
    assert ours > 20


def test_two_loads_are_too_few_to_score(tmp_path):
    assert held_out_minutes(tmp_path, [WASH] * 2) == []


def fit_in_place(folder, preset, table, status=0):
    config = folder / f"{preset}.yaml"
    if not config.exists():
        shutil.copy(ROOT / f"config/{preset}.yaml", config)
    pd.DataFrame(table).to_csv(folder / "loads.csv", index=False)
    start = ["--model", config, "--stages", STATES[preset], "--as-config", "-o", config]
    said = cli("fit", folder / "loads.csv", *start, status=status).stderr
    return said if status else load_config(config).plan(None)


def table_of(times, watts):
    return {"time": times, "power": watts}


@pytest.mark.parametrize("minutes", [170, 260, 420])
def test_a_long_programme_gets_a_step_that_suits_the_configs_horizon(tmp_path, minutes):
    load = [(15, 2000), (minutes / 4 - 15, 80)] * 4
    plan = fit_in_place(tmp_path, "dishwasher", table_of(*power(load, load)))
    assert plan.model.step > 60e6
    assert plan.settings.horizons["15m"] * plan.model.step == 900e6


def test_a_horizon_that_no_step_suits_leaves_the_config_as_it_was(tmp_path):
    text = (ROOT / "config/washer.yaml").read_text().replace("[15m]", "[5s]")
    (tmp_path / "washer.yaml").write_text(text)
    assert "make each horizon" in fit_in_place(tmp_path, "washer", table_of(*power(WASH)), 2)
    assert (tmp_path / "washer.yaml").read_text() == text


def test_fitting_again_gives_what_a_first_fit_would(tmp_path):
    (fresh := tmp_path / "fresh").mkdir()
    loads = table_of(*power(WASH, [(8, 2000), (10, 450)]))
    fit_in_place(tmp_path, "washer", table_of(*power(WASH)))
    again, first = (fit_in_place(folder, "washer", loads).model for folder in (tmp_path, fresh))
    assert again.document() == first.document()


def test_a_load_ends_at_the_fall_of_a_plug_that_reports_on_change(tmp_path):
    def reported(*loads):
        times, watts = power(*loads, rest=6 * 60 + 1 / 6)
        is_told = (abs(np.diff(watts, prepend=0)) > 0) | (np.arange(len(times)) % 90 == 0)
        return times[is_told] + 3, watts[is_told]

    plan = fit_in_place(tmp_path, "washer", table_of(*reported(WASH, WASH, WASH)))
    times, watts = reported(WASH)
    changes, left = watch(plan, times, watts)
    end = times[np.flatnonzero(watts)[-1] + 1]
    assert abs(times + left - end)[watts > 100].mean() < 1.5 * MINUTE
    assert 0 < finishes_in(changes) - end < 5 * MINUTE


def test_long_pauses_are_no_part_of_a_loads_end(tmp_path):
    load = [(15, 2000), (6, 150), (7, 0), (6, 150), (7, 0), (8, 450)]
    plan = fit_in_place(tmp_path, "washer", table_of(*power(load, load, load)))
    assert abs(errors_in_minutes(plan, load)[0][30:]).mean() < 1


def test_one_plug_that_rests_higher_than_the_rest_still_rests(tmp_path):
    times, watts = power(WASH, WASH)
    plugs = [table_of(times, watts + rest) | {"entity": i} for i, rest in enumerate([0] * 4 + [14])]
    plan = fit_in_place(tmp_path, "washer", pd.concat(map(pd.DataFrame, plugs)))
    assert [len(finishes_in(watch(plan, times, watts + rest)[0])) for rest in (0, 14)] == [2, 2]


def test_tumbles_that_straddle_every_step_are_no_new_load(tmp_path):
    def with_tumbles(minutes, wait, count):
        return [*drying(minutes), (wait, 0), *[(1 / 3, 200), (5 / 3, 0)] * count]

    loads = [with_tumbles(minutes, 2, 15) for minutes in (80, 82, 84)]
    plan = fit_in_place(tmp_path, "dryer", table_of(*power(*loads)))
    assert plan.model.step == 60e6
    for seconds in range(0, 60, 10):
        changes, _ = watch(plan, *power(with_tumbles(82, 2 + seconds / 60, 25)))
        assert len(finishes_in(changes)) == 1


CYCLE = {
    "states": ["idle", "wash", "dry"],
    "step": "1m",
    "dwell": ["2h", "1h", "40m"],
    "next": {"idle": "wash", "wash": "dry", "dry": "idle"},
    "sensors": {
        "power": {"type": "gaussian", "mean": [0, 800, 1050], "sd": [20, 800, 160], "hold": "5m"},
        "heat": {"type": "gaussian", "mean": [20] * 3, "sd": [1] * 3, "hold": "5m"},
    },
}


@pytest.fixture
def cycles():
    random = np.random.default_rng(0)
    phases = [("idle", 0, 120), ("wash", 2000, 20), ("wash", 300, 40), ("dry", 1100, 40)] * 6
    rows = [(state, level) for state, level, count in [*phases, phases[0]] for _ in range(count)]
    table = pd.DataFrame(rows, columns=["truth", "power"])
    table["power"] += random.normal(0, 20, len(table))
    return table.assign(time=T0 + 60 * table.index, heat=random.normal(20, 1, len(table)))


@pytest.mark.parametrize("state", ["wash", "dry"])
def test_a_staged_stay_leads_to_the_state_that_follows_it(cycles, state):
    model = Model.learn(cycles, model=Model(CYCLE), stages=state, label="truth")
    scores = model.evaluate(cycles, "truth")
    assert scores["accuracy"] > 0.99
    assert scores["switches"] == scores["label_switches"]


def test_fitting_again_keeps_what_was_changed_meanwhile(cycles):
    staged = Model(CYCLE)
    for state in ("wash", "dry"):
        staged = Model.learn(cycles, model=staged, stages=state, label="truth")
    edited = staged.to_dict()
    edited["sensors"]["power"]["hold"] = "2h"
    again = Model.learn(
        cycles, model=Model(edited), stages="wash", label="truth", sensors=["power"]
    )
    assert {name: s["hold"] for name, s in again.to_dict()["sensors"].items()} == {"power": "2h"}


def test_fitting_again_refuses_a_sensor_that_it_would_lose(cycles):
    edited = Model.learn(cycles, model=Model(CYCLE), stages="wash", label="truth").to_dict()
    edited["sensors"]["watts"] = edited["sensors"].pop("power")
    with pytest.raises(ValueError, match="staged_from: lacks 'watts'"):
        Model.learn(cycles.rename(columns={"power": "watts"}), model=Model(edited), stages="wash")


def test_a_correction_far_from_any_load_changes_no_stage():
    table = pd.DataFrame(table_of(*power(DISHES, DISHES, DISHES)))
    table["label"] = np.where(table.index == 100, "idle", "")
    start = Model.load(ROOT / "config/dishwasher.yaml")
    plain, corrected = (
        Model.learn(table, model=start, stages="washing", label=name) for name in (None, "label")
    )
    assert corrected.to_dict() == plain.to_dict()


def test_only_a_sensor_that_repeats_itself_by_the_clock_loses_weight():
    random, seconds = np.random.default_rng(0), np.arange(0, 40 * 3600, 10)
    is_busy = (seconds + 7200) % (5 * 3600) < 3600
    table = pd.DataFrame({"time": T0 + seconds, "fast": random.normal(is_busy * 2.0)})
    table["slow"] = np.where(seconds % 300 == 0, random.normal(is_busy * 5.0), np.nan)
    table["changed"] = np.where(np.diff(is_busy, prepend=True), is_busy * 5.0, np.nan)
    sensor = {"type": "gaussian", "mean": [0, 4], "sd": [1, 1], "hold": "forever"}
    start = {"states": ["idle", "busy"], "step": "1m", "dwell": ["4h", "1h"]}
    start["sensors"] = dict.fromkeys(["fast", "slow", "changed"], sensor)
    learned = Model.learn(table, model=Model(start), stages="busy").to_dict()["sensors"]
    assert [sensor.get("weight", 1) for sensor in learned.values()] == [1, 0.2, 1]


def test_a_start_without_sensors_is_refused(cycles):
    start = Model({key: value for key, value in CYCLE.items() if key != "sensors"})
    with pytest.raises(ValueError, match="sensors that can be learned"):
        Model.learn(cycles, model=start, stages="wash", label="truth")
