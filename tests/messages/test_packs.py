"""Messages with many readings: one suite for every format, and then each one's own."""

import json
import time

import pysparkplug as spark
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfilter.messages.decoding.compose import compose
from tests.support.models import ROOM, T0, Bench, config, plan, preset
from tests.support.processes import Client, eventually

LEVEL = {"type": "gaussian", "mean": [0, 9], "sd": [3, 3], "hold": "1h"}
MODEL = ROOM | {"sensors": {"temp": LEVEL}}
SPARK = {"topic": "spBv1.0/plant/#", "format": "sparkplug", "fields": {"temp": "Motor/Temp"}}


def metric(value, time=T0, name="Motor/Temp", kind=spark.DataType.INT16, **keys):
    return spark.Metric(int(time * 1000), name, kind, value=value, **keys)


def data(*metrics):
    return spark.DData(T0 * 1000, 1, metrics).encode(include_dtypes=False)


def birth(*metrics, time=T0):
    return spark.DBirth(int(time * 1000), 0, metrics).encode(include_dtypes=True)


def death(session):
    return spark.NDeath(None, metric(session, name="bdSeq", kind=spark.DataType.INT64)).encode(
        include_dtypes=True
    )


# Each one's input, topic, and a payload of the entity `press` from pairs of time and value.
FORMATS = {
    "each": (
        {"topic": "in/{entity}", "each": "log", "time": "t"},
        "in/press",
        lambda pairs: json.dumps({"log": [{"t": t, "temp": v} for t, v in pairs]}).encode(),
    ),
    "senml": (
        {"topic": "in/{entity}", "format": "senml"},
        "in/press",
        lambda pairs: json.dumps(
            [
                {"bn": "dev:", "bt": T0, "bv": 2},
                *({"n": "temp", "t": t - T0, "v": v - 2} for t, v in pairs),
            ]
        ).encode(),
    ),
    "sparkplug": (
        SPARK,
        "spBv1.0/plant/DDATA/line/press",
        lambda pairs: data(*(metric(v, t) for t, v in pairs)),
    ),
}
formats = pytest.mark.parametrize(("source", "topic", "encode"), FORMATS.values(), ids=FORMATS)
PAIRS = [(T0 - 50, 1), (T0 - 20, 8), (T0, 7)]


def value_of(bench, entity):
    return bench.engine.latest_values(bench.engine.entities.rows[entity])[0]


@formats
def test_a_pack_is_its_readings_sent_singly(source, topic, encode):
    single = Bench(plan(MODEL, [{"topic": "in/{entity}", "time": "t"}]))
    expected = single.send_all([("in/press", {"t": t, "temp": v}, False) for t, v in PAIRS])
    assert Bench(plan(MODEL, [source])).send(topic, encode(PAIRS)) == expected


@formats
@given(st.lists(st.tuples(st.integers(0, 200), st.binary(max_size=3)), max_size=4))
def test_no_damage_stops_it(source, topic, encode, damage):
    bench, payload = Bench(plan(MODEL, [source])), bytearray(encode(PAIRS))
    for place, patch in damage:
        payload[place % len(payload) : place % len(payload) + 1] = patch
    beliefs = bench.send(topic, bytes(payload))
    assert beliefs or bench.problems or bench.filter.tally.ignored


@pytest.mark.parametrize(
    "source",
    [
        SPARK,
        SPARK | {"topic": "spBv1.0/+/NDATA/{entity}"},
        {"topic": "in", "format": "senml", "entity": "{bn}"},
        {"topic": "in", "each": "all.items", "entity": "{key}", "time": "t"},
        {"topic": "in", "each": ".", "entity": "{key}", "sensor": "temp"},
    ],
)
def test_what_simulate_composes_is_read(source):
    bench = Bench(plan(MODEL, [source]))
    ((topic, payload),) = compose(bench.filter.plan.inputs[0], "e", {"temp": 7.5}, T0)
    assert [belief["time"] for belief in bench.send(topic, payload)] == [T0]
    assert value_of(bench, "e") == 7.5


def test_items_can_be_told_apart_by_where():
    source = {"topic": "in/{entity}", "each": ".", "where": {"id": "temp"}, "fields": {"temp": "v"}}
    bench = Bench(plan(MODEL, [source]))
    bench.send("in/e", [{"id": "run", "v": True}, {"id": "temp", "v": 21}])
    assert (value_of(bench, "e"), bench.problems) == (21, [])


def test_senml_times_may_count_from_now():
    bench = Bench(plan(MODEL, [FORMATS["senml"][0]]))
    beliefs = bench.send("in/e", [{"n": "temp", "v": 2}, {"n": "a/temp", "t": -5, "v": 1}])
    assert [belief["time"] for belief in beliefs] == [T0 - 5, T0]


def test_sparkplug_signs_nulls_and_a_stale_will():
    bench = Bench(plan(MODEL, [SPARK]))
    session = metric(4, name="bdSeq", kind=spark.DataType.INT64)
    bench.send("spBv1.0/plant/NBIRTH/line", birth(session))
    bench.send("spBv1.0/plant/DBIRTH/line/press", birth(metric(0, alias=3)))
    bench.send("spBv1.0/plant/DDATA/line/press", data(metric(-7, T0 + 1, None, alias=3)), T0 + 1)
    bench.send("spBv1.0/plant/NDEATH/line", death(3), T0 + 2)
    assert (value_of(bench, "press"), bench.states) == (-7, ["empty"])
    null = metric(None, T0 + 3, None, alias=3, is_null=True)
    bench.send("spBv1.0/plant/DDATA/line/press", data(null), T0 + 3)
    assert str(value_of(bench, "press")) == "nan"


@pytest.mark.parametrize("kind", ["FLOAT", "DOUBLE", "INT32", "UINT64"])
@pytest.mark.parametrize("value", [0, 7])
def test_sparkplug_numbers_of_each_type(kind, value):
    bench = Bench(plan(MODEL, [SPARK]))
    bench.send("spBv1.0/plant/DDATA/line/press", data(metric(value, kind=spark.DataType[kind])))
    assert value_of(bench, "press") == value


def test_a_nodes_life_across_a_kill(broker, client, launch, stack):
    daemon = launch(config(broker.url, None, MODEL, [SPARK | {"rebirth": True}]))
    node = stack.enter_context(Client(broker.port, ["spBv1.0/+/NCMD/+"]))
    topic = "spBv1.0/plant/{}/line/press".format
    client.send(topic("DDATA"), data(metric(9, time.time(), None, alias=3)))
    request = spark.NCmd.decode(node.next("spBv1.0/plant/NCMD/line").payload)
    assert [(m.name, m.value) for m in request.metrics] == [("Node Control/Rebirth", True)]
    assert daemon.metric("rejected_total", reason="alias") == 1
    client.send(topic("DBIRTH"), birth(metric(0, alias=3), time=time.time()))
    assert client.state("f/press") == "empty"
    time.sleep(0.3)
    daemon.kill()
    daemon.start()
    client.send(topic("DDATA"), data(metric(9, time.time(), None, alias=3)))
    eventually(lambda: daemon.api("/f/press")["evidence"]["temp"]["value"] == 9)
    client.send("spBv1.0/plant/NDEATH/line", death(0))
    eventually(lambda: daemon.api("/f/press")["state"] == "unknown")
    client.send(topic("DBIRTH"), birth(metric(1, alias=8), time=time.time()))
    eventually(lambda: daemon.api("/f/press")["state"] != "unknown")


def test_a_dead_bridge_makes_rooms_unknown_and_its_other_topics_are_ignored():
    bench = Bench(preset("occupancy"))
    bench.send("zigbee2mqtt/hall", {"occupancy": True})
    for topic, payload in {
        "hall/action": b"single",
        "hall/set": {"occupancy": 1},
        "bridge/devices": b"x",
    }.items():
        bench.send(f"zigbee2mqtt/{topic}", payload)
    bench.send("zigbee2mqtt/bridge/state", {"state": "offline"})
    assert (bench.states, bench.problems) == (["occupied", "unknown"], [])


@pytest.mark.parametrize(
    ("payload", "value"),
    [
        (b'{"temp":1}\0', "1.0"),
        ({"temp": "21 °C"}, "21.0"),
        ({"temp": -127}, "nan"),
        ({"temp": "ERR"}, "nan"),
    ],
)
def test_values_as_devices_send_them(payload, value):
    bench = Bench(
        plan(ROOM | {"sensors": {"temp": LEVEL | {"range": [-40, 125], "missing_values": ["err"]}}})
    )
    bench.send_all([("in/e", {"temp": 5}, False), ("in/e", payload, False)])
    assert (str(value_of(bench, "e")), bench.problems) == (value, [])


def test_a_device_that_restarts_in_1970_takes_its_arrival_time():
    bench = Bench(plan(MODEL, [{"topic": "in/{entity}", "time": "t"}]))
    times = [
        bench.send("in/e", {"t": t, "temp": 1}, T0 + i)[0]["time"]
        for i, t in enumerate([T0, 12, 72])
    ]
    assert times == [T0, T0 + 1, T0 + 2]


def test_a_backlog_over_the_hour_that_repeats():
    bench = Bench(plan(MODEL, [{"topic": "in/{entity}", "time": "t", "timezone": "Europe/Berlin"}]))
    backlog = [("in/e", {"t": f"2026-10-25T02:{m}:00", "temp": 1}, False) for m in ("00", "30") * 2]
    times = [belief["time"] for belief in bench.send_all(backlog, 1_792_910_000)]
    assert times == [1_792_886_400 + 1800 * i for i in range(4)]


def test_a_newer_senml_is_rejected():
    bench = Bench(plan(MODEL, [{"topic": "in/{entity}", "format": "senml"}]))
    assert (bench.send("in/e", [{"bver": 11, "n": "temp", "v": 1}]), bench.problems) == (
        [],
        ["json"],
    )


@pytest.mark.parametrize("may_ask", [False, True])
def test_a_rebirth_is_asked_for_only_if_allowed_and_once_a_minute(may_ask):
    bench = Bench(plan(MODEL, [SPARK | {"rebirth": may_ask}]))
    for second in (0, 30, 61):
        bench.send("spBv1.0/plant/DDATA/n/d", data(metric(1, name=None, alias=7)), T0 + second)
    asked = [topic for topic, _ in bench.pipeline.births.requests]
    assert (asked, bench.problems) == (["spBv1.0/plant/NCMD/n"] * 2 * may_ask, ["alias"] * 3)


@given(st.lists(st.tuples(st.sampled_from(["hall/availability", "bridge/state"]), st.booleans())))
def test_a_room_is_known_only_while_its_sensor_and_the_bridge_are_both_online(said):
    bench = Bench(preset("occupancy"))
    bench.send("zigbee2mqtt/hall", {"occupancy": True})
    for topic, is_online in said:
        bench.send(f"zigbee2mqtt/{topic}", {"state": "online" if is_online else "offline"})
    assert (bench.look("hall", T0)["state"] != "unknown") == all(dict(said).values())
    bench.send("zigbee2mqtt/hall", {"occupancy": True})
    assert bench.states[-1] == "occupied"


@pytest.mark.parametrize("is_retained", [False, True])
def test_a_relative_time_in_an_old_message_is_no_stamp(is_retained):
    def outcome(times):
        bench = Bench(plan(ROOM, [{"topic": "in/{entity}", "format": "senml"}]))
        bench.send("in/e", [{"n": "motion", "vb": False}])
        visit = [("in/e", [{"n": "motion", "vb": on} | times], is_retained) for on in (True, False)]
        bench.outage(T0 + 5, T0 + 600, visit)
        return bench.changes, bench.look("e", T0 + 700)

    assert outcome({"t": -1}) == outcome({})


def test_a_relative_time_in_a_retained_message_is_no_stamp():
    bench = Bench(plan(MODEL, [{"topic": "in/{entity}", "format": "senml"}]))
    pack = [{"n": "temp", "v": 1, "t": -50}]
    beliefs = [bench.send(f"in/{flag}", pack, retained=flag)[0] for flag in (False, True)]
    assert [belief["time"] for belief in beliefs] == [T0 - 50, T0]


def relative(*values):
    return [{"n": "temp", "v": v, "t": 5 * (i - len(values))} for i, v in enumerate(values)]


def test_a_retained_pack_does_not_revive_a_dead_device():
    bench = Bench(plan(MODEL, [{"topic": "in/{entity}", "format": "senml"}]))
    bench.send("in/e", relative(8, 9))
    bench.send("in/e", relative(8, 9), T0 + 90_000, retained=True)
    assert bench.look("e", T0 + 90_001)["state"] == "unknown"


def test_a_live_pack_follows_the_backlog_however_far_back_it_counts():
    bench = Bench(plan(MODEL, [{"topic": "in/{entity}", "format": "senml"}]))
    bench.send("in/e", relative(0))
    bench.outage(T0 + 100, T0 + 3000, [("in/e", relative(9, 9), False)])
    bench.send("in/e", relative(0), T0 + 3002)
    assert bench.look("e", T0 + 3500)["state"] == "empty"


def spark_bench(**keys):
    return Bench(plan(MODEL | {"sensors": {"temp": LEVEL | keys}}, [SPARK]))


@pytest.mark.parametrize(
    ("sent", "value"), [(99.9, "99.9"), (-999.9, "nan"), (2**-13, str(2**-13))]
)
def test_a_float_is_the_number_that_was_typed(sent, value):
    bench = spark_bench(range=[-1000, 99.9], missing_values=[-999.9])
    metrics = metric(0, T0 - 1, kind=spark.DataType.FLOAT), metric(sent, kind=spark.DataType.FLOAT)
    for each, kind in zip(metrics, ("DBIRTH", "DDATA"), strict=True):
        bench.send(f"spBv1.0/plant/{kind}/line/press", birth(each, time=T0 - 1))
    assert str(bench.engine.latest_values(0)[0]) == value


def test_a_births_historical_value_is_not_its_present_one():
    bench = spark_bench()
    old = metric(90, T0 - 60, is_historical=True)
    bench.send("spBv1.0/plant/DBIRTH/line/press", birth(metric(20), old))
    assert bench.engine.latest_values(0) == [20]


def test_a_missing_value_may_come_with_its_unit():
    bench = Bench(plan(MODEL | {"sensors": {"temp": LEVEL | {"missing_values": [85]}}}))
    for text, value in (("21 °C", "21.0"), ("85 °C", "nan")):
        bench.send("in/e", {"temp": text})
        assert str(bench.engine.latest_values(0)[0]) == value
