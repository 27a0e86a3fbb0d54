"""Data from which a fit could go wrong without a word."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamfilter import Model
from tests.support.models import T0, shares
from tests.support.processes import ROOT
from tests.support.rooms import a_month, wrong_minutes


@pytest.fixture
def random():
    return np.random.default_rng(0)


def two_levels(random, rows=600):
    labels = np.arange(rows) // 50 % 2
    return pd.DataFrame({"x": random.normal(4 + 5 * labels, 0.5), "y": labels})


def test_a_low_level_is_found_beside_a_high_one(random):
    runs = [np.zeros(100), random.normal(3.3, 0.1, 100), random.normal(400, 60, 100)]
    learned = Model.learn({"watts": np.tile(np.concatenate(runs), 4)}, states=3).to_dict()
    assert shares(learned["sensors"]["watts"], "mean") == pytest.approx([0, 3.3, 400], rel=0.03)


@pytest.mark.parametrize("wild", [[4294967295], [-127] * 4])
def test_outliers_are_named_and_get_a_range(random, caplog, wild):
    table = two_levels(random)
    table.loc[np.arange(len(wild)) * 97 + 5, "x"] = wild
    sensor = Model.learn(table, states=2, sensors=["x"]).to_dict()["sensors"]["x"]
    assert shares(sensor, "mean") == pytest.approx([4, 9], abs=0.1)
    assert not sensor["range"][0] <= wild[0] <= sensor["range"][1]
    assert f"({wild[0]})" in caplog.text


@pytest.mark.parametrize("first", [T0 - 140 * 86400, 946_684_800])
def test_a_gap_is_a_gap(random, first):
    table = two_levels(random).assign(time=T0 + 10.0 * np.arange(600))
    table.loc[0, "time"] = first
    model = Model.learn(table, label="y", step="10s", readable=True)
    assert model.record["steps"] < 620
    assert model.to_dict()["sensors"]["x"]["hold"] == "20s"


def test_the_newest_row_may_come_first(random):
    labels = np.arange(900) // 10 % 3
    table = pd.DataFrame({"time": T0 + np.arange(900), "x": random.normal(labels), "y": labels})
    moves = Model.learn(table[::-1], label="y", readable=True).transitions
    assert (moves[0, 1], moves[1, 0]) == pytest.approx((0.1, 0), abs=0.005)


def test_no_better_than_a_constant_is_said_and_not_written(run, random):
    two_levels(random).assign(x=random.normal(size=600)).to_csv("data.csv", index=False)
    command = "fit", "data.csv", "--label", "y", "-o", "model.yaml"
    assert "no better than a constant" in run(*command, status=2)
    assert not Path("model.yaml").exists()
    assert "for a constant" in run(*command, "--force")


def test_a_counter_is_left_out(random):
    table = two_levels(random).assign(cycle=np.arange(600) % 200, entity=np.arange(600) // 200)
    assert list(Model.learn(table, label="y", readable=True).to_dict()["sensors"])[:1] == ["x"]
    assert "cycle" not in str(Model.learn(table, states=2).to_dict())


@pytest.mark.parametrize(("states", "has_spares"), [(2, False), (5, True)])
def test_spare_states_are_pointed_out(random, caplog, states, has_spares):
    Model.learn(two_levels(random), states=states, sensors=["x"])
    assert ("fewer --states" in caplog.text) == has_spares


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("corrects", [True, False])
def test_twenty_labels_mend_a_model_or_leave_it_alone(seed, corrects):
    preset, table = Model.load(ROOT / "config/occupancy.yaml"), a_month(seed)
    is_wrong = wrong_minutes(preset, table)
    moments = np.flatnonzero(np.diff(is_wrong, prepend=False) & is_wrong if corrects else ~is_wrong)
    chosen = np.random.default_rng(seed).choice(moments, 20, replace=False)
    labelled = table.assign(truth=table["truth"].where(table.index.isin(chosen)))
    after = wrong_minutes(Model.learn(labelled, model=preset, label="truth"), table).sum()
    assert after <= is_wrong.sum() * (0.5 if corrects else 1)


def test_corrections_long_after_the_timeout_are_met():
    preset, rows = Model.load(ROOT / "config/flat.yaml", "rooms"), []
    for visit in T0 + 4 * 3600 * np.arange(20):
        for stir in visit + 2100 * np.arange(4):
            rows += [(stir, True, None), (stir + 90, False, None)]
        rows.append((visit + 1500, np.nan, "occupied"))
    table = pd.DataFrame(rows, columns=["time", "motion", "truth"]).sort_values("time")
    learned = Model.learn(table, model=preset, label="truth")
    assert [m.evaluate(table, "truth")["accuracy"] for m in (preset, learned)] == [0, 1]


@pytest.mark.parametrize("wild", [32767, 125])
def test_one_wild_value_does_not_fail_a_machine_for_good(random, wild):
    lives = range(100, 160, 5)
    heat = np.concatenate([np.linspace(0, 3, n) ** 2 + random.normal(100, 1, n) for n in lives])
    model = Model.learn({"entity": np.repeat(lives, lives), "heat": heat}, wear=True)
    young = random.normal(100, 1, 60)
    young[30] = wild
    assert model.filter({"heat": young})[-1, model.states.index("working")] > 0.9


@pytest.mark.parametrize(("rise", "is_better"), [(10, True), (0, False)])
def test_wear_claims_to_beat_a_timer_only_where_readings_show_it(random, rise, is_better):
    lives = random.permutation(range(60, 240, 10))
    heat = np.concatenate([np.linspace(0, rise, n) + random.normal(100, 0.5, n) for n in lives])
    record = Model.learn({"entity": np.repeat(lives, lives), "heat": heat}, wear=True).record
    ours, timers = (float(record[key].split()[0]) for key in ("held_out_error", "timer_error"))
    assert (ours < 0.8 * timers) == is_better


def test_one_notch_of_a_coarse_sensor_is_no_alarm(random):
    table = {"entity": np.repeat(range(4), 30), "air": np.full(120, 20.0)}
    table["air"][[5, 17]] = 21
    model = Model.learn(table | {"heat": random.normal(60, 1, 120)}, normal=30)
    later = [
        {"air": [20] * 30 + [air] * 300, "heat": random.normal(60, 1, 330)} for air in (21, 26)
    ]
    assert [model.filter(each)[-1, 1] > 0.5 for each in later] == [False, True]


@pytest.mark.parametrize("way", [{"wear": True}, {"normal": 10}])
def test_columns_may_have_any_names_and_late_starts(random, way):
    names = ["oil", "oil level", "Oil Rise", "wear"]
    table = {name: random.normal(size=90) for name in names} | {"entity": np.repeat(range(3), 30)}
    table["oil"][:15] = np.nan
    assert list(Model.learn(table, **way).to_dict()["readings"]) == names


def test_sensors_may_be_named_as_on_the_command_line(random):
    table = {name: random.normal(size=50) for name in ("amps", "volts", "heat")}
    assert list(Model.learn(table, states=1, sensors="amps,heat").to_dict()["sensors"]) == [
        "amps",
        "heat",
    ]
