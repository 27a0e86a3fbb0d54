import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfilter.messages.decoding.payloads import MAX_DEPTH, MAX_PAYLOAD
from tests.support.models import ROOM, T0, UMBRELLA, Bench, plan, shares

MODEL = UMBRELLA | {
    "sensors": UMBRELLA["sensors"]
    | {
        "n": {"type": "poisson", "rate": [1, 3]},
        "x": {"type": "gaussian", "mean": [0, 1], "sd": [1, 2]},
    }
}
INPUTS = [
    {"topic": "flat/{entity}"},
    {
        "topic": "deep/{entity}",
        "fields": {"x": "a.x", "n": "a.n", "umbrella": "umbrella"},
        "time": "t",
    },
    {"topic": "bare/{entity}/{sensor}"},
    {"topic": "named", "entity": "{a.x}-{n?}", "where": {"umbrella": True}, "fields": {"x": "x.0"}},
]
scalars = (
    st.sampled_from(
        [None, True, False, 0, 1, 2.0, -1, 0.5, 1e200, T0, "ON", "1.5", "", "nan", "\ud800"]
    )
    | st.floats()
    | st.integers()
    | st.text(max_size=3)
)
keys = st.sampled_from(["a", "x", "n", "t", "umbrella", "other"])
documents = st.recursive(
    scalars, lambda inner: st.dictionaries(keys, inner) | st.lists(inner, max_size=2)
)
payloads = documents.map(lambda document: json.dumps(document).encode()) | st.binary(max_size=20)
topics = st.sampled_from(
    ["flat/e", "deep/e", "bare/e/x", "bare/e/n", "bare/e/umbrella", "named", "flat/"]
) | st.text(max_size=8)


@given(st.lists(st.tuples(topics, payloads, st.booleans()), min_size=1, max_size=20))
def test_any_message_is_harmless_and_the_shortcut_changes_nothing(messages):
    quick, careful = Bench(plan(MODEL, INPUTS)), Bench(plan(MODEL, INPUTS))
    for reader in careful.pipeline.router.readers:
        reader._shortcut = None
    beliefs = quick.send_all(messages)
    assert (beliefs, quick.problems) == (careful.send_all(messages), careful.problems)
    for belief in beliefs:
        assert math.isclose(sum(shares(belief)), 1, abs_tol=2e-6)


items = st.dictionaries(keys | st.just("\ud800"), scalars | st.just(10**400)) | documents


@given(st.lists(items, max_size=8), st.sampled_from(["{entity}", "{key}", "{entity}-{x}"]))
def test_the_shortcut_changes_nothing_in_a_pack(pack, entity):
    inputs = [{"topic": "{entity}", "each": ".", "entity": entity}]
    quick, careful = Bench(plan(MODEL, inputs)), Bench(plan(MODEL, inputs))
    careful.pipeline.router.readers[0]._shortcut = None
    wild = [{"x": math.nan, "n": 1}, {"x": math.inf}, {"x": True}, {"n": 1.5}, {"x": 1, "n": -1}]
    messages = [("e", json.dumps([*pack, *wild, {"x": 1}]).encode(), False)]
    assert quick.send_all(messages) == careful.send_all(messages) != []
    assert quick.problems == careful.problems


typed = {
    "x": st.floats(-9, 9) | st.integers(-9, 9),
    "n": st.integers(0, 9),
    "umbrella": st.booleans(),
}
usual_messages = st.one_of(
    st.tuples(
        st.just("flat/e"),
        st.fixed_dictionaries(
            {"x": typed["x"]},
            optional={
                "n": typed["n"],
                "umbrella": typed["umbrella"],
                "other": scalars.filter(lambda s: isinstance(s, int)),
            },
        ),
    ),
    st.tuples(
        st.just("deep/e"),
        st.fixed_dictionaries(
            {
                "t": st.sampled_from([T0, T0 * 1000 + 1, "2026-09-21T14:13:20Z"]),
                "umbrella": typed["umbrella"],
            },
            optional={"a": st.fixed_dictionaries({}, optional=typed)},
        ),
    ),
    *(st.tuples(st.just(f"bare/e/{name}"), values) for name, values in typed.items()),
)


@given(st.lists(usual_messages, min_size=1, max_size=5))
def test_the_shortcut_reads_usual_messages_by_itself_and_as_the_long_way_does(messages):
    quick, careful = Bench(plan(MODEL, INPUTS)), Bench(plan(MODEL, INPUTS))
    for reader in quick.pipeline.router.readers:
        reader._read_anything = None
    for reader in careful.pipeline.router.readers:
        reader._shortcut = None
    messages = [(topic, payload, False) for topic, payload in messages]
    assert quick.send_all(messages) == careful.send_all(messages) != []


@pytest.mark.parametrize(
    "payload",
    [
        b'{"x":"1.5","umbrella":"On"}',
        b'{"x":1.5,"umbrella":1.0,"n":NaN}',
        b'{"x":15e-1,"n":nan,"umbrella":"yes","y":"nan"}',
    ],
)
def test_json_as_devices_write_it(payload):
    clean = Bench(plan(MODEL, INPUTS)).send("flat/e", {"x": 1.5, "umbrella": True})
    assert Bench(plan(MODEL, INPUTS)).send("flat/e", payload) == clean


def test_a_bad_field_is_rejected_alone():
    bench = Bench(plan(MODEL, INPUTS))
    (belief,) = bench.send("flat/e", {"x": "wet", "n": -1, "umbrella": True})
    assert (belief["belief"]["rain"], bench.problems) == (0.818182, ["value", "value"])


def nested(depth):
    return b'{"x":1,"other":%s}' % (b"[" * (depth - 1) + b"]" * (depth - 1))


@pytest.mark.parametrize(
    ("topic", "payload", "problems"),
    [
        ("flat/e", b"", []),
        ("flat/e", b'{"battery":80}', []),
        ("bare/e/battery", b"80", []),
        ("named", b'{"umbrella":false,"x":[1]}', []),
        ("flat/e", b'{"x":', ["json"]),
        ("flat/e", b"true", ["json"]),
        ("bare/e/x", b"\xff", ["value"]),
        ("deep/e", b'{"umbrella":true}', ["time"]),
        ("deep/e", b'{"umbrella":true,"t":"noon"}', ["time"]),
        ("named", b'{"umbrella":true,"x":[1]}', ["entity"]),
        ("flat/" + "e" * 257, b'{"x":1}', ["entity"]),
        pytest.param("flat/e", b" " * MAX_PAYLOAD + b"1", ["too_large"], id="large"),
        pytest.param("flat/e", nested(MAX_DEPTH + 1), ["too_deep"], id="deep"),
        pytest.param("flat/e", b"[" * 500_000, ["too_deep"], id="endless"),
    ],
)
def test_what_is_ignored_or_rejected_creates_nothing(topic, payload, problems):
    bench = Bench(plan(MODEL, INPUTS))
    assert (bench.send(topic, payload), bench.problems, len(bench.engine.entities)) == (
        [],
        problems,
        0,
    )


@pytest.mark.parametrize("payload", [nested(MAX_DEPTH), b'{"x":1,"other":"%s"}' % (b"[" * 999)])
def test_depth_within_the_limit(payload):
    assert len(Bench(plan(MODEL, INPUTS)).send("flat/e", payload)) == 1


@pytest.mark.parametrize(
    "stamp",
    [
        T0 + 0.5,
        T0 * 1000 + 500,
        f"{T0}500000",
        T0 * 10**9 + 5 * 10**8,
        "2026-09-21T14:13:20.500000000Z",
        "2026-09-21 16:13:20.5",
    ],
)
def test_spellings_of_a_stamp(stamp):
    bench = Bench(plan(inputs=[{"topic": "in", "time": "t", "timezone": "Europe/Paris"}]))
    assert bench.send("in", {"t": stamp, "umbrella": True})[0]["time"] == T0 + 0.5


@pytest.mark.parametrize("arrival", [1792888200, 1792891800])
def test_the_hour_that_occurs_twice_is_settled_by_arrival(arrival):
    bench = Bench(plan(inputs=[{"topic": "in", "time": "t", "timezone": "Europe/Paris"}]))
    assert (
        bench.send("in", {"t": "2026-10-25T02:30:00", "umbrella": True}, arrival)[0]["time"]
        == arrival
    )


def test_a_message_feeds_each_input_once_and_own_output_none():
    bench = Bench(plan(inputs=[{"topic": "#", "entity": "all"}, {"topic": "in/{entity}"}]))
    assert [belief["entity"] for belief in bench.send("in/e", {"umbrella": True})] == ["all", "e"]
    for topic in ("streamfilter/f/e/belief", "streamfilter/f/e/state", "streamfilter/status"):
        assert bench.send(topic, {"umbrella": True}) == []


@pytest.mark.parametrize("odd", [None, b"[", b"{}", b'{"umbrella": "yes", "t": 1790000000}'])
def test_many_messages_are_read_as_each_alone(odd):
    sent = [(f"in/e{i % 3}", {"umbrella": i % 4 > 0, "t": T0 - 99 + i}, False) for i in range(40)]
    sent += [("in/e0", odd, False)] * bool(odd)
    together, alone = (Bench(plan(inputs=[{"topic": "in/{entity}", "time": "t"}])) for _ in "ab")
    assert together.send_all(sent) == [b for each in sent for b in alone.send_all([each])]
    assert together.problems == alone.problems


def test_an_inputs_counts_outlast_a_reload():
    bench = Bench(plan())
    bench.send("in/e", {"umbrella": True})
    bench.pipeline.load([(plan(), bench.engine)])
    assert [reader.matched for reader in bench.pipeline.router.readers] == [1]


@pytest.mark.parametrize(
    ("name", "qos", "retained"), [("e" * 257, 1, False), ("e", 0, False), ("e", 1, True)]
)
def test_many_messages_keep_their_flags_and_limits(name, qos, retained):
    sent = [(f"in/{name}", {"motion": i % 2 == 0}, retained) for i in range(40)]
    together, alone = Bench(plan(ROOM)), Bench(plan(ROOM))
    assert together.send_all(sent, qos=qos) == [
        b for m in sent for b in alone.send_all([m], qos=qos)
    ]
    assert together.problems == alone.problems
    holds = [bench.engine.entities.used("holds").tobytes() for bench in (together, alone)]
    assert holds[0] == holds[1]
