import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamfilter import Model
from tests.support.models import ROOM, T0, UMBRELLA, shares
from tests.support.processes import ROOT, json_lines

TRUTH = {
    "states": ["off", "on"],
    "transitions": [[0.95, 0.05], [0.1, 0.9]],
    "sensors": {
        "watts": {"type": "gaussian", "mean": [5, 9], "sd": [1, 2]},
        "clicks": {"type": "poisson", "rate": [1, 4]},
        "door": {"type": "boolean", "p": [0.1, 0.5]},
        "mode": {"type": "categorical", "p": [{"eco": 0.8, "hot": 0.2}, {"eco": 0.3, "hot": 0.7}]},
    },
}


def sampled(steps=4000):
    path, readings = Model(TRUTH).sample(steps, seed=0)
    return pd.DataFrame(readings), path


def test_replay_adds_hindsight_and_the_best_path(run):
    Path("days.csv").write_text("umbrella\ntrue\ntrue\nfalse\ntrue\ntrue\n")
    options = ["--smooth", "--viterbi", "--predict", "1,10", "--plot", "days.png"]
    rows = json_lines(run("replay", ROOT / "config/umbrella.yaml", "days.csv", *options))
    assert [row["best"] for row in rows] == ["rain", "rain", "dry", "rain", "rain"]
    assert [row["hindsight"]["rain"] for row in rows] == pytest.approx(
        [0.8673, 0.8204, 0.3075, 0.8204, 0.8673], abs=5e-5
    )
    assert list(rows[0]["predictions"]) == ["1", "10"]
    assert Path("days.png").read_bytes().startswith(b"\x89PNG")


def test_from_a_count_of_states_alone(run):
    frame, _ = sampled()
    frame.assign(constant=7.5, zeros=0, note=[f"n{i}" for i in frame.index]).to_csv("data.csv")
    assert "state2 lasts" in run("fit", "data.csv", "--states", 2, "-o", "model.yaml")
    learned = Model.load("model.yaml")
    sensors = learned.to_dict()["sensors"]
    assert {name: sensors[name]["type"] for name in frame} == {
        k: s["type"] for k, s in TRUTH["sensors"].items()
    }
    assert "note" not in sensors
    assert learned.transitions == pytest.approx(np.array(TRUTH["transitions"]), abs=0.02)
    assert shares(sensors["watts"], "mean") == pytest.approx([5, 9], abs=0.15)


@pytest.mark.parametrize(
    "column", [[0.0] * 500 + [1800.5, 1750.25] * 20, [3.0] * 30, [1e9, 1e9 + 0.5] * 20, [2.5]]
)
@pytest.mark.parametrize("options", [["--states", 4], ["--label", "y", "--states", 3]])
def test_awkward_data_gives_a_valid_model(run, column, options):
    pd.DataFrame({"x": column, "twin": column, "y": [int(x > 10) for x in column]}).to_csv(
        "data.csv", index=False
    )
    run("fit", "data.csv", *options, "-o", "model.yaml")
    assert np.isfinite(
        Model.load("model.yaml").log_likelihood({"x": [0.0, 5000.0], "twin": [1.0, 1.0]})
    )


def test_copies_of_one_sensor_are_weighted_down(run):
    frame, path = sampled()
    start = TRUTH | {"sensors": {f"copy{i}": TRUTH["sensors"]["door"] for i in range(8)}}
    Path("start.yaml").write_text(json.dumps(start))
    pd.DataFrame(dict.fromkeys(start["sensors"], frame["door"]) | {"y": path}).to_csv("data.csv")
    run("fit", "data.csv", "--model", "start.yaml", "--label", "y", "-o", "model.yaml")
    weights = [
        sensor.get("weight", 1) for sensor in Model.load("model.yaml").to_dict()["sensors"].values()
    ]
    assert sum(weights) == pytest.approx(1, abs=0.3)


def test_a_timed_model_from_a_history_of_changes(run):
    truth = Model(
        ROOM
        | {"dwell": ["30m", "20m"], "sensors": {"motion": {"type": "boolean", "p": [0.02, 0.5]}}}
    )
    path, readings = truth.sample(60_000, seed=0)
    times = pd.to_datetime(T0 + 10 * np.arange(len(path)), unit="s", utc=True)
    parts = []
    for name, values in (("binary_sensor.motion", readings["motion"]), ("input_select.room", path)):
        part = pd.DataFrame({"entity_id": name, "state": values, "last_changed": times})
        parts.append(part[part["state"] != part["state"].shift()])
    pd.concat(parts).to_csv("history.csv", index=False)
    assert "--step" in run("fit", "history.csv", "--states", 2, "-o", "model.yaml", status=2)
    for options in (["--label", "room"], ["--states", 2, "--sensors", "motion"]):
        run("fit", "history.csv", *options, "--step", "10s", "-o", "model.yaml")
        learned = Model.load("model.yaml")
        assert shares(learned.to_dict()["sensors"]["motion"], "p") == pytest.approx(
            [0.02, 0.5], rel=0.08
        )
        assert learned.transitions[[0, 1], [1, 0]] == pytest.approx(
            truth.transitions[[0, 1], [1, 0]], rel=0.2
        )


def test_evaluate_by_hand(run):
    Path("model.yaml").write_text(json.dumps(UMBRELLA))
    Path("days.csv").write_text("umbrella,sky\ntrue,rain\ntrue,dry\nfalse,\n")
    scores = json.loads(run("evaluate", "model.yaml", "days.csv", "--label", "sky", "--json"))
    wrong = np.array([1 - 0.818182, 0.883357])
    assert (scores["accuracy"], scores["switches"], scores["confusion"]["dry"]) == (
        0.5,
        0,
        {"rain": 1, "dry": 0},
    )
    assert (scores["brier"], scores["log_loss"]) == pytest.approx(
        ((2 * wrong**2).mean(), -np.log(1 - wrong).mean()), abs=1e-5
    )


def test_fit_overwrites_neither_the_data_nor_a_config(run):
    run("init", "umbrella")
    Path("days.csv").write_text("umbrella\ntrue\nfalse\n")
    for target in ("days.csv", "umbrella.yaml"):
        assert "would be overwritten" in run(
            "fit", "days.csv", "--model", "umbrella.yaml", "-o", target, status=2
        )


def test_a_value_that_was_never_seen_keeps_half_a_reading(run):
    Path("start.yaml").write_text(json.dumps(UMBRELLA))
    Path("days.csv").write_text("umbrella\n" + "true\n" * 100 + "false\n" * 100)
    run("fit", "days.csv", "--model", "start.yaml", "-o", "model.yaml")
    learned = Model.load("model.yaml").to_dict()["sensors"]["umbrella"]
    assert shares(learned, "p") == pytest.approx([0.995, 0.005], abs=1e-4)
