import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamfilter import Model
from streamfilter.durations import parse_duration
from tests.support.models import ROOM, T0, shares
from tests.support.processes import ROOT, cli, json_lines

SECONDS = [T0, T0 + 15, T0 + 200]
MOTION = [True, False, False]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_timed_model_finds_times_in_any_column_or_the_index(zone):
    model, times = Model(ROOM), pd.to_datetime(SECONDS, unit="s").tz_localize(zone)
    expected = model.filter({"time": SECONDS, "motion": MOTION})
    assert expected != pytest.approx(model.filter({"motion": MOTION}))
    frame = pd.DataFrame({"seen": times, "motion": MOTION})
    for data in (frame, frame.set_index("seen"), frame.set_index("seen")["motion"]):
        assert model.filter(data) == pytest.approx(expected)


def test_a_horizon_may_be_a_duration():
    model = Model(ROOM)
    for horizon in ("15m", pd.Timedelta("15min")):
        assert model.predict([0, 1], horizon) == pytest.approx(model.predict([0, 1], 90))


@pytest.mark.parametrize(
    "data", [[True], {"motion": True}, {"moton": [True]}, {"motion": ["x"]}, {"motion": []}]
)
def test_mistakes_are_value_errors(data):
    with pytest.raises(ValueError, match=r"column|DataFrame|no rows"):
        Model(ROOM).smooth(data)


@given(*[st.integers(1, 10**12) | st.integers(1, 10**6).map(lambda n: n * 1000)] * 2)
@example(200_000, 10_800_000)
def test_saving_and_loading_changes_nothing(tmp_path_factory, step, stay):
    step = min(step, 10**11)
    model = Model(ROOM | {"step": f"{step}ms", "dwell": [f"{stay}ms", "20m"]})
    model.save(path := tmp_path_factory.mktemp("saved") / "model.yaml")
    loaded = Model.load(path)
    assert parse_duration(loaded.to_dict()["step"]) == step * 1000
    assert loaded.transitions == pytest.approx(model.transitions, rel=1e-12)


def test_a_configs_settings_apply_as_they_do_in_replay(run):
    frame = pd.DataFrame({"time": [T0, T0 + 3600, T0 + 1800], "vibration": [2, 2, 6.5]})
    frame.to_csv("pumps.csv", index=False)
    replayed = json_lines(run("replay", ROOT / "config/pump.yaml", "pumps.csv", "--smooth"))
    model = Model.load(ROOT / "config/pump.yaml")
    assert "rejected" not in replayed[-1]
    for method, key in ((model.filter, "belief"), (model.smooth, "hindsight")):
        assert method(frame) == pytest.approx(
            np.array([shares(b, key) for b in replayed]), abs=1e-6
        )


def test_nan_is_an_empty_cell_and_leaves_a_hold_alone(run):
    lux = {"type": "gaussian", "mean": [0, 9], "sd": [9, 9], "hold": "1h"}
    Model(ROOM | {"sensors": ROOM["sensors"] | {"lux": lux}}).save("model.yaml")
    Path("sparse.csv").write_text(f"time,motion,lux\n{T0},true,\n{T0 + 5},,8\n{T0 + 3000},,\n")
    expected = np.array(list(map(shares, json_lines(run("replay", "model.yaml", "sparse.csv")))))
    frame = pd.read_csv("sparse.csv")
    for data in (frame, frame.convert_dtypes(), frame.astype(float), frame.to_dict("list")):
        assert Model.load("model.yaml").filter(data) == pytest.approx(expected, abs=1e-6)
    assert expected[-1, 1] > 0.999


def test_the_kernels_run_as_plain_python(tmp_path):
    (path := tmp_path / "pumps.csv").write_text(
        f"time,current\n{T0},3\n{T0 + 10**6},4\n{T0 + 999_000},0\n"
    )
    arguments = "replay", ROOT / "config/pump.yaml", path, "--smooth", "--viterbi"
    plain = cli(*arguments, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    compiled = cli(*arguments)
    assert (plain.stdout, plain.stderr) == (compiled.stdout, compiled.stderr)


def an_office(days=4):
    random, minutes = np.random.default_rng(0), np.arange(days * 288)
    busy = np.repeat(random.random(len(minutes) // 12) < 0.4, 12)
    # Neither switch says anything alone.
    one = random.random(len(minutes)) < 0.5
    table = {"one": one, "other": one ^ busy, "co2": random.normal(500 + 20 * busy, 60).round()}
    times = pd.date_range("2026-03-02", periods=len(minutes), freq="5min")
    return pd.DataFrame(table | {"busy": np.where(busy, "yes", "no")}, times)


def test_learn_equals_the_command_line_and_a_tracker_equals_both(run):
    table = an_office()
    table.rename_axis("time").to_csv("office.csv")
    assert "a forest that" in run(
        "fit", "office.csv", "--label", "busy", "--step", "5m", "-o", "m.yaml"
    )
    model = Model.learn(table, label="busy", step="5m")
    offline = model.filter(table, frame=True)
    assert offline.to_numpy() == pytest.approx(Model.load("m.yaml").filter(table))
    assert model.evaluate(table, label="busy")["accuracy"] > 0.95
    tracker, live = pickle.loads(pickle.dumps(model)).tracker(), []
    for i, (time, row) in enumerate(table[["one", "other", "co2"]][:200].iterrows()):
        tracker = pickle.loads(pickle.dumps(tracker)) if i == 100 else tracker
        live.append(tracker.update(row, time=time, entity="desk")["belief"]["yes"])
    assert live == pytest.approx(offline["yes"][:200].tolist(), abs=1e-6)


def test_errors_name_arguments():
    with pytest.raises(ValueError, match="label=") as error:
        Model.learn({"x": [1.0, 2.0]})
    assert "--" not in str(error.value)
