"""`fit --stages` beside a timer, on machines made up at random, at each rate of reports."""

import re

import numpy as np
import pandas as pd
import pytest

from streamfilter.config import load_config
from tests.support.appliances import (
    MINUTE,
    delays,
    every,
    finishes_in,
    on_change,
    timer_errors,
    watch,
)
from tests.support.models import T0
from tests.support.processes import ROOT, cli


def phase(random, minutes, watts, spread=0.005):
    return random.normal(watts, watts * 0.03, round(60 * minutes * random.normal(1, spread)))


def drum(random, minutes):
    """Its rhythm is not that of any reports, which could then all fall in its pauses."""
    turns = [phase(random, *part, 0.1) for _ in range(99) for part in ((0.3, 150), (0.13, 3))]
    return np.hstack(turns)[: round(60 * minutes * random.normal(1, 0.005))]


def wash(random, heating=0.05, mishap=0):
    parts = [phase(random, 2, 14), drum(random, 6), phase(random, 12 + mishap, 2000, heating)]
    parts += [drum(random, 35)]
    for _ in range(3):
        parts += [phase(random, 3, 280), phase(random, 2, 14), drum(random, 7)]
    return np.hstack([*parts, phase(random, 8, 450)])


def dishes(random):
    parts = [(1, 25), (8, 70), (15, 2000, 0.05), (40, 70), (12, 2000), (1, 25), (28, 3), (0.5, 25)]
    return np.hstack([phase(random, *part) for part in parts])


def recording(random, loads, seconds, rests=None):
    """Times, watts, and where each load truly starts and ends."""
    rests = rests or random.uniform(300, 900, len(loads))
    parts = [np.zeros(7200)]
    for load, minutes in zip(loads, rests, strict=True):
        parts += [load, np.zeros(round(60 * minutes))]
    edges, watts = T0 + np.cumsum(list(map(len, parts))), np.hstack(parts).round()
    return *every(seconds, T0 + np.arange(len(watts) + 0.0), watts), edges[:-1].reshape(-1, 2)


def fitted(folder, preset, times, watts):
    pd.DataFrame({"time": times, "power": watts}).to_csv(folder / "loads.csv", index=False)
    config = folder / "fitted.yaml"
    start = ["--model", config if config.exists() else ROOT / f"config/{preset}.yaml"]
    said = cli(
        "fit", folder / "loads.csv", *start, "--stages", "washing", "--as-config", "-o", config
    )
    return load_config(config).plan(None), said.stderr


def trial(folder, preset, make, seconds, taught):
    """On twelve later loads: our errors, a timer's, and the delays of the finishes, in minutes."""
    random = np.random.default_rng(0)
    times, watts, past = recording(random, [make(random) for _ in range(taught)], seconds)
    plan, _ = fitted(folder, preset, times, watts)
    times, watts, loads = recording(random, [make(random) for _ in range(12)], seconds)
    changes, left = watch(plan, times, watts)
    ours, timers = np.hstack([timer_errors(times, left, load, past) for load in loads])
    finishes = delays(changes, loads)
    assert [len(found) for found in finishes] == [1] * 12
    return ours, timers, np.hstack(finishes) / MINUTE


@pytest.mark.parametrize(("preset", "make"), [("washer", wash), ("dishwasher", dishes)])
def test_one_programme_that_keeps_time_is_no_worse_than_a_timer(tmp_path, preset, make):
    ours, timers, late = trial(tmp_path, preset, make, 10, taught=4)
    assert ours.mean() < timers.mean() < 1
    assert 0 < late.min() <= late.max() < 5


@pytest.mark.parametrize(("seconds", "minutes"), [(60, 1.5), (300, 6)])
def test_slow_reports_cost_about_their_interval(tmp_path, seconds, minutes):
    ours, _, late = trial(tmp_path, "washer", wash, seconds, taught=8)
    assert ours.mean() < minutes
    assert 0 < late.min() <= late.max() < 5 + 2 * seconds / 60


@pytest.mark.parametrize(("seconds", "taught"), [(60, 2), (60, 8), (300, 2), (300, 8)])
def test_a_last_drain_that_reports_miss_is_waited_for(tmp_path, seconds, taught):
    ours, _, late = trial(tmp_path, "dishwasher", dishes, seconds, taught)
    assert np.median(ours) < 5 + seconds / 60
    assert 0 < late.min() <= late.max() < 20


def test_one_mishap_shifts_no_later_load(tmp_path):
    random = np.random.default_rng(0)
    loads = [wash(random, 0.01, mishap) for mishap in (0, 0, 12, 0, 0)]
    times, watts, past = recording(random, loads, 10)
    plan, said = fitted(tmp_path, "washer", times, watts)
    assert "left out a stay" in said
    times, watts, loads = recording(random, [wash(random, 0.01), wash(random, 0.01, 12)], 10)
    _, left = watch(plan, times, watts)
    usual, slow = (timer_errors(times, left, load, past)[0] for load in loads)
    assert usual.mean() < 1
    assert slow[len(slow) // 2 :].mean() < 1


@pytest.mark.parametrize(
    "rests", [[19, 23, 2000, 21, 18, 900], [20] * 6, [3, 900, 5, 900, 900, 900]]
)
def test_loads_that_follow_each_other_are_not_one_with_pauses(tmp_path, rests):
    random = np.random.default_rng(0)
    times, watts, _ = recording(random, [wash(random) for _ in rests], 10, rests)
    assert "found 6 loads" in fitted(tmp_path, "washer", times, watts)[1]


def test_a_held_report_counts_once_however_often_it_is_fitted(tmp_path):
    random = np.random.default_rng(0)
    loads = [wash(random) for _ in range(2)]
    plans = [
        fitted(tmp_path, "washer", *recording(random, loads, seconds)[:2])[0]
        for seconds in (300, 300, 10)
    ]
    assert [plan.model.sensors[0].weight for plan in plans] == pytest.approx(
        [1 / 6, 1 / 6, 1], abs=1e-3
    )


def hot_at_once(random):
    return np.hstack([phase(random, 50, 2400), phase(random, 8, 200)])


@pytest.mark.parametrize("make", [wash, dishes, hot_at_once])
@pytest.mark.parametrize("preset", ["washer", "dishwasher"])
@pytest.mark.parametrize("seconds", [60, 300])
def test_a_stray_report_is_no_load_to_a_model_of_slow_ones(tmp_path, preset, make, seconds):
    random = np.random.default_rng(0)
    loads = [make(random) for _ in range(6)]
    plan, _ = fitted(tmp_path, preset, *recording(random, loads, seconds)[:2])
    strays = [np.full(seconds, watts) for watts in (14, 25, 45, 70, 87, 150)]
    times, watts, _ = recording(random, strays, seconds)
    changes, _ = watch(plan, times + random.uniform(0, seconds / 20, len(times)), watts)
    assert {change.new for change in changes} <= {"idle", "unknown"}


def test_a_soak_in_one_programme_of_three_is_a_pause(tmp_path):
    random = np.random.default_rng(0)
    soaked = [(20, 2000), (30, 150), (9, 0), (70, 150), (8, 450)]
    programmes = [wash, hot_at_once, lambda _: np.hstack([phase(random, *p) for p in soaked])]
    loads = [make(random) for make in programmes * 3]
    plan, said = fitted(tmp_path, "washer", *recording(random, loads, 10)[:2])
    assert "found 9 loads" in said
    times, watts, loads = recording(random, [make(random) for make in programmes], 10)
    assert [len(found) for found in delays(watch(plan, times, watts)[0], loads)] == [1] * 3


def test_tumbles_that_the_preset_waits_out_are_no_part_of_a_fitted_load(tmp_path):
    random = np.random.default_rng(0)
    tumbles = np.tile(np.repeat([3, 90], [110, 10]), 15)
    loads = [np.append(wash(random), tumbles) for _ in range(6)]
    plan, _ = fitted(tmp_path, "washer", *recording(random, loads[:3], 10)[:2])
    times, watts, loads = recording(random, loads[3:], 10)
    loads[:, 1] -= len(tumbles)
    late = np.hstack(delays(watch(plan, times, watts)[0], loads)) / MINUTE
    assert late == pytest.approx([2.5] * 3, abs=2.5)


def test_a_flicker_before_the_last_drain_is_no_tumbling(tmp_path):
    random = np.random.default_rng(0)
    parts = [(20, 2000), (30, 70), *[(1, 8), (1 / 6, 12)] * 4, (25, 3), (0.5, 25)]
    loads = [np.hstack([phase(random, *part) for part in parts]) for _ in range(2)]
    said = fitted(tmp_path, "dishwasher", *recording(random, loads, 10)[:2])[1]
    assert "found 2 loads of 80" in said


def test_a_plug_that_is_silent_at_rest_can_be_fitted(tmp_path):
    random = np.random.default_rng(0)
    times, watts, past = recording(random, [wash(random) for _ in range(4)], 10)
    plan, said = fitted(tmp_path, "washer", *on_change(times, watts))
    assert "found 4 loads" in said
    times, watts, loads = recording(random, [wash(random)], 10)
    times, watts = on_change(times, watts)
    changes, left = watch(plan, times, watts)
    assert np.median(timer_errors(times, left, loads[0], past)[0]) < 1
    assert len(finishes_in(changes)) == 1


def test_a_gap_in_a_recording_is_not_taken_for_rest(tmp_path):
    random = np.random.default_rng(0)
    times, watts, loads = recording(random, [wash(random) for _ in range(4)], 10)
    is_kept = abs(times - (loads[1, 0] - 3600)) > 5400
    assert "found 3 loads" in fitted(tmp_path, "washer", times[is_kept], watts[is_kept])[1]


@pytest.mark.parametrize("preset", ["washer", "dryer"])
@pytest.mark.parametrize("seconds", [10, 60, 300])
def test_a_preset_expects_no_longer_a_load_of_a_slower_plug(preset, seconds):
    random = np.random.default_rng(0)
    times, watts, _ = recording(random, [hot_at_once(random)], seconds)
    _, left = watch(load_config(ROOT / f"config/{preset}.yaml").plan(None), times, watts)
    assert 30 < np.median(left[watts > 100]) / MINUTE < 90


def test_a_drain_that_comes_later_than_the_preset_waits_is_learned(tmp_path):
    def eco(random):
        parts = [(8, 70), (15, 2000, 0.05), (60, 70), (12, 2000), (55, 3, 0.001), (0.8, 39)]
        return np.hstack([phase(random, *part) for part in parts])

    ours, _, late = trial(tmp_path, "dishwasher", eco, 10, taught=3)
    assert np.median(ours) < 1
    assert 0 < late.min() <= late.max() < 6


def test_a_dropout_that_begins_in_a_pause_splits_no_load(tmp_path):
    random = np.random.default_rng(0)
    times, watts, loads = recording(random, [wash(random) for _ in range(3)], 10)
    began = times[(times > loads[1, 0] + 30 * MINUTE) & (watts < 10)][0]
    is_kept = (times <= began) | (times > began + 12 * MINUTE)
    assert "found 3 loads" in fitted(tmp_path, "washer", times[is_kept], watts[is_kept])[1]


def test_tumbles_in_every_step_are_no_beginning_with_a_turning_drum(tmp_path):
    def load(seconds):
        tumbles = np.tile(np.repeat([3, 150], [100, 20]), 15)
        parts = [phase(random, 25, 150), phase(random, 15, 2000), phase(random, 60, 450)]
        return np.hstack([*parts, np.full(seconds, 3), tumbles])

    random = np.random.default_rng(0)
    plan, _ = fitted(tmp_path, "washer", *recording(random, [load(0) for _ in range(3)], 10)[:2])
    times, watts, loads = recording(random, list(map(load, range(0, 120, 10))), 10)
    assert len(finishes_in(watch(plan, times, watts)[0])) == len(loads)


def test_marks_and_an_unset_clock_change_nothing_for_a_plug_that_is_silent_at_rest(tmp_path):
    random = np.random.default_rng(0)
    times, watts, loads = recording(random, [wash(random) for _ in range(3)], 10)
    plain = pd.DataFrame(dict(zip(("time", "power"), on_change(times, watts), strict=True)))
    marks = pd.DataFrame({"time": loads[:, 0] - 1800, "_event": "online"})
    table = pd.concat([pd.DataFrame({"time": [86400.0], "power": 0}), plain, marks])
    table.sort_values("time").to_csv(tmp_path / "marked.csv", index=False)
    start = ["--model", ROOT / "config/washer.yaml", "--stages", "washing"]
    said = cli("fit", tmp_path / "marked.csv", *start, "-o", tmp_path / "model.yaml")
    assert "found 3 loads" in said.stderr
    assert int(re.search(r"over ([\d,]+) steps", said.stdout)[1].replace(",", "")) < 6000
