"""The docs' examples run, and their reference leaves nothing out."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamfilter import Model
from streamfilter.cli import parser
from streamfilter.commands.schema import schema
from streamfilter.config import load
from streamfilter.documents import load_yaml
from streamfilter.messages.filter import REASONS
from streamfilter.web import views
from tests.support.kafka import WORKER, Cluster
from tests.support.models import ROOM, T0, Bench, config, plan
from tests.support.processes import COMMAND, ROOT, Process, cli, eventually

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = {page.stem: page.read_text() for page in PAGES}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "config", "config")
    return tmp_path


def test_configs_models_and_python_work(folder):
    everything = "\n".join(text for page, text in TEXT.items() if page != "recipes")
    for block in blocks(everything, "yaml"):
        Path("example.yaml").write_text(block)
        assert load(Path("example.yaml"))
    write_data()
    for example in blocks(everything, "python"):
        exec(example, {})
    cli("fit", "engines.csv", "--wear", "-o", "wear.yaml")
    cli("fit", "engines.csv", "--normal", 30, "-o", "alarm.yaml")
    for block in blocks(TEXT["guides"], "text"):
        if "filters:" in block:  # these name models that their guide has made
            Path("example.yaml").write_text(block)
            assert load(Path("example.yaml"))


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()


RECIPES = dict(
    re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", TEXT["recipes"], re.MULTILINE | re.DOTALL)
)


def plan_of(recipe, name="f"):
    Path("inputs.yaml").write_text(blocks(recipe, "yaml")[0])
    level = {"type": "gaussian", "mean": [0, 1], "sd": [9, 9]}
    sensors = ROOM["sensors"] | dict.fromkeys(["power", "temperature", "kitchen", "study"], level)
    sensors["people"] = {"type": "poisson", "rate": [0.1, 1]}
    used = {name: sensor for name, sensor in sensors.items() if name in recipe}
    return plan(ROOM | {"sensors": used}, load_yaml(Path("inputs.yaml")), name)


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_a_recipe_reads_its_own_messages_and_no_others(folder, recipe):
    bench, examples = Bench(plan_of(recipe)), "".join(blocks(recipe, "text"))
    for other in set(RECIPES.values()) - {recipe}:
        for example in "".join(blocks(other, "text")).splitlines():
            topic, payload, *_ = example.split("  ")
            assert (bench.send(topic, payload.encode()), bench.problems) == ([], [])
    for example in examples.splitlines():
        topic, payload, _, outcome = example.split("  ")
        (belief,) = bench.send(topic, payload.encode())
        entity, said = outcome.rsplit(": ", 1)
        assert (belief["entity"], bench.problems) == (entity, [])
        assert (belief["state"] == "unknown") == (said == "unknown")
        if said != "unknown":
            sensor, value = said.split(" = ")
            view = views.entity(bench.filter, 0, T0 * 1e6, with_history=False)
            assert view["evidence"][sensor]["value"] == json.loads(value)


def write_data():
    sensors = {
        "light": {"type": "gaussian", "mean": [20, 400], "sd": [90, 150]},
        "co2": {"type": "gaussian", "mean": [500, 900], "sd": [200, 300]},
    }
    office = Model(
        {"states": ["no", "yes"], "transitions": [[0.98, 0.02], [0.03, 0.97]], "sensors": sensors}
    )
    for seed, name in enumerate(["office.csv", "another-day.csv"]):
        path, readings = office.sample(1440, seed)
        pd.DataFrame(readings | {"occupied": path}).to_csv(name, index=False)
    random, lives = np.random.default_rng(0), range(100, 160, 10)
    heat = np.concatenate([np.linspace(0, 3, n) ** 2 + random.normal(n, 1, n) for n in lives])
    pd.DataFrame({"entity": np.repeat(lives, lives), "heat": heat}).to_csv(
        "engines.csv", index=False
    )


def write_loads(path):
    watts = np.tile(np.repeat([0, 90, 2000, 90, 2000, 0], [200, 5, 20, 30, 15, 200]), 3)
    pd.DataFrame({"time": T0 + 60 * np.arange(len(watts)), "power": watts}).to_csv(
        path, index=False
    )


SCRIPTS = [
    (page, lines)
    for page, text in TEXT.items()
    for section in text.split("\n## ")
    if (lines := re.findall("^streamfilter (.*)", "".join(blocks(section, "sh")), re.MULTILINE))
]


@pytest.mark.parametrize(("page", "lines"), SCRIPTS, ids=[lines[0] for _, lines in SCRIPTS])
def test_commands_run(folder, broker, launch, stack, page, lines):
    write_data()
    for block in blocks(TEXT[page], "yaml"):
        if named := re.match(r"# (\S+)\n", block):
            Path(named[1]).write_text(block.replace("mqtt://localhost:1883", broker.url))
    daemon = None
    for line in lines:
        command, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
        if command == "run":
            daemon = launch(load_yaml(Path(arguments[0])))
        elif command == "kafka":
            settings = load_yaml(Path(arguments[0]))
            settings["kafka"] |= stack.enter_context(Cluster()).section
            assert launch(settings, command=WORKER, cwd=ROOT).stop() == 0
        elif command == "record":
            recorder = stack.enter_context(
                Process([*COMMAND, command, *arguments], folder / "record.log")
            )
            recorder.wait_for_log("recording from")
            cli("simulate", arguments[0], "--steps", 20, "--interval", "10ms")
            assert recorder.stop() == 0
            write_loads(arguments[2])  # in place of a week's wait
        else:
            cli(command, *arguments)
        if command == "init":  # the docs say to set the broker
            written = Path(f"{arguments[0]}.yaml")
            written.write_text(written.read_text().replace("mqtt://localhost:1883", broker.url))
        if command in ("send", "simulate"):
            eventually(lambda daemon=daemon: daemon.metric("messages_total") > 0)


def test_every_key_command_option_and_reason_is_in_the_reference():
    keys = {
        key for part in schema("config")["$defs"].values() for key in part.get("properties", ())
    }
    reference = TEXT["config"] + TEXT["models"] + TEXT["kafka"]
    assert [key for key in keys if f"`{key}`" not in reference] == []
    assert [reason for reason in REASONS if f"`{reason}`" not in TEXT["outputs"]] == []
    for name, command in parser()._subparsers._group_actions[0].choices.items():
        assert TEXT["commands"].count(f"| `streamfilter {name}") == 1
        flags = [flag for action in command._actions[1:] for flag in action.option_strings]
        assert [flag for flag in flags if flag not in TEXT["commands"]] == []


def test_every_metric_is_in_the_reference_once(broker, launch):
    served = re.findall(r"# TYPE streamfilter_(\w+)", launch(config(broker.url)).get("/metrics")[1])
    table = TEXT["outputs"].partition("| Metric |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", " ".join(row.split("|")[1] for row in table.splitlines()[2:]))
    assert sorted(listed) == sorted(served)


def changes_in_the_guide(word, messages, until):
    """Each state of the guide's filter with that word in it, and the minute when it began."""
    (block,) = [block for block in blocks(TEXT["guides"], "yaml") if word in block]
    Path("guide.yaml").write_text(block)
    bench, changes = Bench(load(Path("guide.yaml")).plan(None)), {}
    for minute in range(until):
        for device, payload in messages.get(minute, ()):
            bench.send(f"zigbee2mqtt/{device}", payload, T0 + 60 * minute)
        bench.tick(T0 + 60 * minute)
        changes.setdefault(len(bench.changes), (bench.changes[-1], minute))
    return list(changes.values())


def test_the_guides_radar_keeps_a_reader_and_lets_no_ghost_in(folder):
    motion, radar = (
        {on: (f"Study {device}", {key: on}) for on in (True, False)}
        for device, key in (("motion", "occupancy"), ("radar", "presence"))
    )
    ghost = {0: [motion[False], radar[False]], 30: [radar[True]], 60: [radar[False]]}
    visit = {200: [motion[True], radar[True]], 202: [motion[False]], 320: [radar[False]]}
    _, came, left = changes_in_the_guide("radar", ghost | visit, 400)
    assert (came, left[0], 320 < left[1] < 330) == (("occupied", 200), "empty", True)


def test_the_guides_shower_is_found_by_its_humidity(folder):
    humidity = np.interp(range(200), [0, 62, 70, 85, 140], [55, 55, 85, 95, 60])
    messages = {m: [("Bathroom climate", {"humidity": h})] for m, h in enumerate(humidity)}
    for minute, is_moving in {0: False, 60: True, 62: False, 85: True, 90: False}.items():
        messages[minute].append(("Bathroom motion", {"occupancy": is_moving}))
    _, came, left = changes_in_the_guide("humidity", messages, 200)
    assert (came, left[0], 90 < left[1] < 110) == (("occupied", 60), "empty", True)
