"""History, change messages and corrections, with a real daemon and broker."""

import json
import random
import time
from datetime import datetime

import pytest

from streamfilter import Model
from tests.support.models import ROOM, UMBRELLA, config
from tests.support.processes import cli, eventually, json_lines

BRISK = ROOM | {"step": "50ms", "dwell": ["1h", "300ms"]}
INPUTS = [{"topic": "in/{entity}"}]


def told(client, entity):
    heard = [json.loads(payload) for payload in client.payloads(f"streamfilter/f/{entity}/change")]
    return list({change["time"]: change for change in heard}.values())


@pytest.mark.parametrize("seed", range(2))
def test_the_topic_the_api_and_a_replay_agree_across_kills(broker, client, launch, tmp_path, seed):
    daemon, dice = launch(config(broker.url, None, BRISK, INPUTS)), random.Random(seed)
    for turn in range(24):
        client.send(f"in/{dice.choice('ab')}", {"motion": dice.random() < 0.5})
        if turn == 12:
            client.send("streamfilter/f/a/set", "occupied")
        time.sleep(dice.choice([0, 0.02, 0.3]))
        if turn % 8 == 7:
            daemon.kill()
            client.send("in/a", {"motion": True})
            daemon.start()
    for entity in "ab":
        client.send(f"in/{entity}", {"motion": False})
    time.sleep(2)
    cli("export", daemon.path, "-o", tmp_path / "past.csv")
    replayed = json_lines(cli("replay", daemon.path, tmp_path / "past.csv", "--changes").stdout)
    for entity in "ab":
        listed = daemon.api(f"/f/{entity}/changes")
        assert len(listed) > 1
        assert told(client, entity) == listed
        assert [c for c in replayed if c["entity"] == entity and c["to"] != "unknown"] == listed


def test_a_restart_tells_nothing_again_and_a_reset_erases_nothing(broker, client, launch):
    daemon = launch(config(broker.url, None, BRISK, INPUTS))
    for motion in (False, True, False):
        client.send("in/e", {"motion": motion})
    eventually(lambda: len(told(client, "e")) == 2)
    daemon.stop()
    daemon.start()
    client.send("streamfilter/f/e/reset", "")
    eventually(lambda: not daemon.api("/f/e"))
    assert len(client.payloads("streamfilter/f/e/change")) == len(daemon.api("/f/e/changes")) == 2


def test_corrections_set_the_state_and_label_the_past(broker, client, launch, tmp_path):
    daemon = launch(config(broker.url, None, ROOM | {"step": "1s"}, INPUTS))
    client.send("in/e", {"motion": False})
    began = eventually(lambda: daemon.api("/f/e"))["time"]
    time.sleep(0.2)
    client.send("streamfilter/f/e/set", {"state": "empty", "from": began, "to": began + 0.1})
    client.send("streamfilter/f/e/set", "Occupied")
    client.send("streamfilter/f/e/set", "asleep")
    eventually(lambda: daemon.metric("rejected_total") == 1)
    assert daemon.api("/f/e")["belief"]["occupied"] > 0.99
    assert [daemon.api(f"/f?state={state}")["total"] for state in ("occupied", "empty")] == [1, 0]
    cli("export", daemon.path, "-o", tmp_path / "past.jsonl")
    rows = json_lines((tmp_path / "past.jsonl").read_text())
    assert [row["label"] for row in rows if "label" in row] == ["empty", "empty", "occupied"]
    assert "for START" in cli("fit", daemon.path, "-o", tmp_path / "better.yaml").stdout
    typed = daemon.path.read_text()
    assert "Left" in cli("fit", daemon.path, "--as-config", "-o", daemon.path).stdout
    assert daemon.path.read_text() == typed
    assert Model.load(tmp_path / "better.yaml").states == ["empty", "occupied"]


def test_check_live_says_why_nothing_matches(broker, client, tmp_path):
    inputs = [{"topic": "in/{entity}", "fields": {"motion": "ocupancy"}}, {"topic": "hall/motoin"}]
    (tmp_path / "c.yaml").write_text(json.dumps(config(broker.url, None, ROOM, inputs)))
    client.send("in/e", {"occupancy": True, "key": "secret"}, retain=True)
    client.send("hall/motion", {"motion": True}, retain=True)
    said = cli("check", tmp_path / "c.yaml", "--live", "--duration", "1s").stdout
    assert "no message has had `ocupancy`" in said
    assert "nothing has arrived on hall/motoin; but there was 'hall/motion'" in said
    assert ('"occupancy"' in said, "secret" in said) == (True, False)


def test_changes_in_one_batch_each_have_a_time_of_their_own(broker, client, launch, tmp_path):
    daemon = launch(config(broker.url, None, UMBRELLA, [{"topic": "in/{entity}", "each": "."}]))
    client.send("in/e", [{"umbrella": i % 4 < 2} for i in range(20)])
    listed = eventually(lambda: len(told(client, "e")) == 9 and daemon.api("/f/e/changes"))
    cli("export", daemon.path, "-o", tmp_path / "past.csv")
    replayed = cli("replay", daemon.path, tmp_path / "past.csv", "--changes", "--time", "time")
    assert told(client, "e") == listed == json_lines(replayed.stdout)


def test_labels_follow_a_renamed_state(broker, client, launch, tmp_path):
    def exported(states):
        model = ROOM | {"states": states, "dwell": ["1h"] * len(states), "sensors": {}}
        model["readings"] = {"motion": {"type": "boolean"}}
        model["when"] = [{"if": {"motion": True}, "dwell": {states[0]: "1m"}}]
        (tmp_path / "new.yaml").write_text(json.dumps(config(broker.url, None, model, INPUTS)))
        said = cli("export", tmp_path / "new.yaml", "-o", tmp_path / "past.jsonl").stderr
        rows = json_lines((tmp_path / "past.jsonl").read_text())
        return [(row["_event"], row["label"]) for row in rows if "label" in row], said

    daemon = launch(config(broker.url, None, ROOM, INPUTS))
    client.send("in/e", {"motion": False})
    client.belief("f/e")  # in one batch, the reading would share the label's moment
    client.send("streamfilter/f/e/set", "occupied")
    eventually(lambda: told(client, "e"))
    daemon.stop()
    assert exported(["empty", "busy"])[0] == [("set busy", "busy")]
    labels, said = exported(["empty", "busy", "asleep"])
    assert (labels, "1 of 'occupied'" in said) == ([], True)


def test_check_live_hears_topics_that_a_wildcard_leaves_out(broker, client, tmp_path):
    inputs = [{"topic": "$dev/{entity}"}]
    (tmp_path / "c.yaml").write_text(json.dumps(config(broker.url, None, ROOM, inputs)))
    client.send("$dev/e", {"motion": True}, retain=True)
    assert "1 matched" in cli("check", tmp_path / "c.yaml", "--live", "--duration", "1s").stdout


def test_an_entity_whose_history_has_gone_makes_room(broker, client, launch):
    limits = {"history": {"keep": "1s", "max_entities": 1}}
    daemon = launch(config(broker.url, None, UMBRELLA, INPUTS) | limits)
    client.send("in/first", {"umbrella": True})
    client.belief("f/first")
    assert not daemon.api("/f/nobody/course")

    def is_kept():
        client.send("in/second", {"umbrella": True})
        return (daemon.api("/f/second/course") or {}).get("readings")

    eventually(is_kept)


def test_an_export_has_its_span_in_order_and_scores_by_todays_names(
    broker, client, launch, tmp_path
):
    model = ROOM | {"sensors": {"guess": {"type": "scores"}}}
    daemon, now = launch(config(broker.url, None, model, INPUTS)), time.time()
    for entity in "ab":
        client.send(f"in/{entity}", {"guess": {"empty": 0.25, "occupied": 0.75}})
    client.send("streamfilter/f/a/set", {"state": "empty", "from": now - 7200, "to": now - 60})
    client.belief("f/b")
    eventually(lambda: daemon.api("/f/a/course")["marks"])
    renamed = json.loads(json.dumps(model).replace("occupied", "busy"))
    daemon.configure(config(broker.url, None, renamed, INPUTS))
    cli("export", daemon.path, "-o", tmp_path / "past.jsonl", "--since", "10m")
    *span, _, last = json_lines((tmp_path / "past.jsonl").read_text())
    assert [row.get("label") for row in span] == ["empty", "empty", None]
    assert datetime.fromisoformat(span[0]["time"]).timestamp() >= now - 600
    assert last["guess"] == {"empty": 0.25, "busy": 0.75}
