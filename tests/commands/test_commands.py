import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from streamfilter.cli import PRESETS
from streamfilter.documents import load_yaml
from tests.support.models import ROOM, config
from tests.support.processes import COMMAND, Process, cli, eventually, fetch, json_lines


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_works_with_simulated_readings(run, broker, launch, preset):
    run("init", preset)
    assert "already exists" in run("init", preset, status=2)
    assert "is a valid config" in cli("check", f"{preset}.yaml").stdout
    daemon = launch(load_yaml(Path(f"{preset}.yaml")) | {"broker": broker.url})
    cli("simulate", daemon.path, "--steps", 4, "--interval", "10ms", "--entities", 2)
    if preset == "flat":  # whose rooms are named, and feed another filter
        eventually(lambda: daemon.api("/home/flat"))
        assert daemon.metric("rejected_total") == 0
        return
    eventually(lambda: daemon.metric("messages_total") == 8)
    assert (daemon.metric("entities"), daemon.metric("rejected_total")) == (2, 0)


def test_check_says_what_a_model_implies(run):
    model = {
        "states": ["ok", "failed"],
        "step": "1m",
        "dwell": ["10h", "forever"],
        "sensors": {
            "alarm": {"type": "boolean", "p": [0.1, 0.2], "hold": "1h"},
            "smoke": {"type": "boolean", "p": [0, 0.5]},
            "moon": {"type": "gaussian", "mean": [1, 1], "sd": [2, 2]},
        },
    }
    Path("c.yaml").write_text(
        json.dumps(config("host", None, model, [{"topic": "a"}], reach=["failed"], predict=["10h"]))
    )
    said = run("check", "c.yaml")
    for line in (
        "ok lasts 10h on average",
        "comes to rest at ok 0%, failed 100%",
        "alarm held at true switches ok to failed in 9m",
        "within 10h: from ok 63.2%",
        "failed can never be left",
        "smoke has a probability of exactly 0 or 1",
        "moon is the same in every state",
    ):
        assert line in said


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_a_recording_replays_to_the_live_beliefs(broker, client, launch, stack, tmp_path, ending):
    model = ROOM | {
        "sensors": ROOM["sensors"]
        | {"lux": {"type": "gaussian", "mean": [1, 9], "sd": [5, 5], "hold": "1h"}}
    }
    daemon = launch(config(broker.url, None, model, [{"topic": "in/{entity}", "time": "t"}]))
    path = tmp_path / f"recorded.{ending}"
    recorder = stack.enter_context(
        Process([*COMMAND, "record", daemon.path, "-o", path], tmp_path / "record.log")
    )
    recorder.wait_for_log("recording from")
    readings = [{"motion": True, "lux": -1.5}, {"lux": 7}, {"motion": None}, {"lux": "3"}]
    for second, reading in enumerate(readings):
        client.send("in/=1,2", reading | {"t": 1.7e9 + 25.125 * second})
    live = [client.belief("f/=1,2") for _ in readings]
    client.send("streamfilter/f/=1,2/set", "empty")
    corrected = client.belief("f/=1,2")
    eventually(lambda: path.read_text().count("=1,2") == len(readings) + 1)
    assert recorder.stop() == 0
    *replayed, last = json_lines(cli("replay", daemon.path, path).stdout)
    assert (replayed, last["belief"]) == (live, corrected["belief"])
    assert ending != "csv" or '"\'=1,2"' in path.read_text()


def test_the_demo_takes_the_line_that_it_prints(stack, tmp_path):
    demo = stack.enter_context(
        Process([*COMMAND, "demo", "--http", "127.0.0.1:0"], tmp_path / "demo.log", cwd=tmp_path)
    )
    demo.wait_for_log("kitchen")
    subprocess.run(shlex.split(re.search("Send a reading: (.*)", demo.log)[1]), check=True)
    demo.wait_until(lambda: re.search(r"hall .* occupied", demo.log))
    assert "streamfilter" in fetch(int(re.search(r"http://127.0.0.1:(\d+)", demo.log)[1]), "/")[1]
    assert demo.stop() == 0
    assert "Traceback" not in demo.log and "WARNING" not in demo.log


def test_an_unreachable_broker_is_one_clear_line(broker):
    broker.kill()
    assert "cannot use the broker" in cli("send", "a", "1", "--broker", broker.url, status=2).stderr


def test_replay_lists_changes_in_silence_and_after_the_last_row(run):
    run("init", "occupancy")
    Path("day.csv").write_text(
        "time,entity,motion\n1000000000,hall,false\n1000000100,hall,true\n1000000200,hall,false\n"
    )
    changes = [
        json.loads(line)
        for line in cli("replay", "occupancy.yaml", "day.csv", "--changes").stdout.splitlines()
    ]
    assert [change["to"] for change in changes] == ["occupied", "empty", "unknown"]
    assert changes[0] == {
        "entity": "hall",
        "from": "empty",
        "to": "occupied",
        "time": 1e9 + 100,
        "lasted": 100,
    }
    assert changes[2]["time"] == 1e9 + 200 + 25 * 3600
