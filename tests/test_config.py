import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from streamfilter import Model
from streamfilter.config import load
from streamfilter.durations import SECOND, parse_duration
from streamfilter.errors import UserError
from streamfilter.messages.decoding.compose import compose
from tests.support.models import Bench
from tests.support.processes import ROOT

GOOD = """\
filters:
  f:
    model:
      states: [rain, dry]
      transitions: {rain: [0.7, 0.3], dry: {rain: 0.3, dry: 0.7}}
      sensors:
        umbrella: {type: boolean, p: {rain: 0.9, dry: 0.2}}
    inputs:
      - topic: sensors/{entity}/umbrella
        sensor: umbrella
"""
MERGES = "m0: &m0 {a: 1}\n" + "".join(
    f"m{i + 1}: &m{i + 1} {{<<: [{', '.join([f'*m{i}'] * 10)}]}}\n" for i in range(10)
)
EXAMPLES = sorted([*ROOT.glob("config/**/*.yaml"), *ROOT.glob("deploy/*/streamfilter.yaml")])


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("inputs:", "input:", "filters.f.input: unknown key 'input'; did you mean 'inputs'?"),
        (
            "0.7, 0.3]",
            "0.7, 0.2]",
            "filters.f.model.transitions.rain: the probabilities sum to 0.9;",
        ),
        ("0.7, 0.3]", "1.3, -0.3]", "transitions.rain.rain: 1.3 is not a probability"),
        ("0.7, 0.3]", "1]", "transitions.rain: needs 2 values"),
        ("rain: 0.9, ", "", "sensors.umbrella.p: needs a value for the state 'rain'"),
        ("rain: 0.9", "rain: 0,9", "umbrella.p: has a number with a decimal comma"),
        ("rain: 0.9", "rain: !secret p", "use ${NAME}"),
        ("    inputs", "    stale_after: 6M\n    inputs", "minutes or months"),
        ("rain: 0.9", "rian: 0.9", "did you mean 'rain'?"),
        ("rain: 0.9", "rain: .nan", "umbrella.p.rain: '.nan' is not a number"),
        ("boolean", "bool", "umbrella.type: unknown value 'bool'; did you mean 'boolean'?"),
        ("boolean,", "boolean, hold: 1h,", "need the model to have a `step`"),
        ("boolean,", "boolean, weight: -1,", "umbrella.weight: must be above 0"),
        ("[rain, dry]", "[rain, Rain]", "states: the state 'Rain' is listed twice"),
        (
            "sensor: umbrella",
            "sensor: umbrela",
            "inputs.0.sensor: unknown sensor 'umbrela'; did you mean",
        ),
        ("{entity}", "+", "inputs.0.entity: is needed"),
        ("{entity}", "#", "inputs.0.topic: only one `#`"),
        (
            "    inputs",
            "    predict: [5m]\n    inputs",
            "filters.f.predict: '5m' is not a count of steps",
        ),
        (
            "    inputs",
            "    stale_after: 5\n    inputs",
            "stale_after: '5' is not a duration; write it like 90s",
        ),
        ("  f:", "  a/b:", "cannot have '/'"),
        ("    inputs", "\tinputs", "line 8"),
        (
            "filters:",
            "broker: ${NOT_SET}\nfilters:",
            "broker: the environment variable NOT_SET is not set",
        ),
        ("filters:", "broker: http://me:s3cret@host\nfilters:", "broker: is not a broker's URL"),
        ("filters:", "broker: mqtt://me:1/s3cret@host\nfilters:", "broker: is not a broker's URL"),
        (
            "filters:",
            "broker: {password: s3cret, password: s3cret}\nfilters:",
            'duplicate key "password"',
        ),
        ("filters:", "broker: {password: *s3cret}\nfilters:", "line 1"),
        ("filters:", "broker: {password:s3cret}\nfilters:", "broker.password: needs a space"),
        ("filters:", "broker: {password: a,s3cret}\nfilters:", "broker: has a stray word"),
        ("filters:", "broker: {ca: ca.pem}\nfilters:", "broker.ca: is for TLS"),
        (
            "filters:",
            "broker: {url: mqtts://a, ca: ~nobody-at-all/ca}\nfilters:",
            "no file ~nobody",
        ),
        ("filters:", 'store: "a\\0"\nfilters:', "store: a path cannot hold a NUL"),
        pytest.param("filters:", f"{MERGES}filters:", "limit of 1,000,000 values", id="merges"),
        ("filters:", "x: &x [*x]\nfilters:", "nested deeper"),
        pytest.param("filters:", f"x: {'[' * 5000}\nfilters:", "line 1", id="deep"),
    ],
)
def test_a_mistake_gives_the_file_the_key_and_the_fix(run, right, wrong, said):
    Path("my.yaml").write_text(GOOD.replace(right, wrong))
    error = run("check", "my.yaml", status=2)
    assert error.startswith("streamfilter: my.yaml: ") and said in error
    assert "s3cret" not in error and error.count("\n") == 1


def test_a_mistake_in_a_model_names_that_file(run):
    Path("my.yaml").write_text("filters: {f: {model: m.yaml, inputs: [{topic: a}]}}")
    assert "filters.f.model: there is no file m.yaml" in run("check", "my.yaml", status=2)
    Path("m.yaml").write_text("states: [a]\ntransitions: [[2]]")
    assert run("check", "my.yaml", status=2).startswith("streamfilter: m.yaml: transitions.a.a:")


def test_a_model_as_people_type_it(tmp_path):
    text = """\
States: [on, no, 1]
Transitions:
  ON: [0.333, 0.333, 0.333]
  no: {on: 25%, 1.0: 75 %}
  1: {1: 1}
"""
    (tmp_path / "m.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    model = Model.load(tmp_path / "m.yaml")
    assert model.states == ["on", "no", "1"]
    assert model.transitions.ravel() == pytest.approx([1 / 3] * 3 + [0.25, 0, 0.75, 0, 0, 1])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        ("2 days", 172800),
        ("1.5 Hours", 5400),
        ("1 min, 5 s", 65),
        ("0:02:00", 120),
        ("250ms", 0.25),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds * SECOND


def places(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from places(node[key], (*path, key))


@settings(max_examples=300)
@given(st.sampled_from(EXAMPLES), st.data())
def test_any_damaged_config_is_refused_or_works(tmp_path_factory, path, data):
    document = YAML(typ="safe").load(path)
    *parents, key = data.draw(st.sampled_from(list(places(document))))
    node = document
    for parent in parents:
        node = node[parent]
    oddities = [
        None,
        "",
        "x",
        0,
        -1,
        1,
        1e-300,
        1e99,
        "1ms",
        "999999999y",
        "forever",
        [],
        {},
        [[]],
        {"x": {}},
        "{",
        "\x00",
        True,
    ]
    node[key] = data.draw(st.sampled_from(oddities))
    damaged = tmp_path_factory.mktemp("fuzz") / "damaged.yaml"
    damaged.write_text(json.dumps(document))
    try:
        loaded = load(damaged)
    except UserError as error:
        assert str(error).startswith(str(damaged))
        return
    plans = list(getattr(loaded, "plans", {}).values())
    for position, plan in enumerate(plans):
        bench, source = Bench(plan, feeders=plans[:position]), plans[0].inputs[0]
        for at in (1e9, 2e9):
            for message in compose(source, "e", dict.fromkeys(source.paths, 1), at):
                for belief in bench.send(*message, at):
                    assert sum(belief["belief"].values()) == pytest.approx(1, abs=1e-5)
                    assert "null" not in json.dumps(belief["predictions"])


@pytest.mark.parametrize("kind", ["config", "model"])
def test_the_published_schema_is_current_and_takes_the_examples(run, kind):
    text = run("schema", kind)
    assert text == (ROOT / f"config/{kind}.schema.json").read_text()
    validator = jsonschema.Draft202012Validator(json.loads(text))
    for path in EXAMPLES:
        assert validator.is_valid(YAML(typ="safe").load(path)) == (
            ("models" in path.parts) == (kind == "model")
        ), path
