"""The same readings, in each form that people have them in."""

import gzip
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamfilter import Model
from tests.support.models import ROOM, config
from tests.support.processes import COMMAND, ROOT, json_lines

LEVEL = {"type": "gaussian", "mean": [20, 1000], "sd": [500, 500], "hold": "1h"}
MODEL = ROOM | {"sensors": ROOM["sensors"] | {"power": LEVEL}}
INPUTS = [{"topic": "z/{entity}", "fields": {"motion": "occupancy", "power": "power"}}]
ROWS = [
    (f"2026-03-10T08:0{minute}:00Z", room, minute % 2 == 0, 1250.0 if minute == 1 else 2.5)
    for minute, room in enumerate(["hall", "café"] * 3)
]
TABLE = pd.DataFrame(ROWS, columns=["time", "entity", "motion", "power"])
LONG = TABLE.melt(["time", "entity"], var_name="sensor")
INFLUX = "#group,false,false,false,false,true,true\n"
INFLUX += "#datatype,string,long,dateTime,string,string,string\n"
INFLUX += "#default,_result,,,,,\n,result,table,_time,_value,_field,room\n"


def home_assistant(path):
    ids = {"motion": "binary_sensor.{}_occupancy", "power": "sensor.{}_power"}
    rows = [(ids[name].format(room), value, time) for time, room, name, value in LONG.to_numpy()]
    pd.DataFrame(rows, columns=["entity_id", "state", "last_changed"]).to_csv(path, index=False)


def message_log(path):
    lines = [
        {
            "tst": t[:-1] + ".000000Z+0000",
            "topic": f"z/{e}",
            "payload": {"occupancy": m, "power": p},
        }
        for t, e, m, p in ROWS
    ]
    path.write_text("\n".join(map(json.dumps, lines)))


FORMS = {
    "long.csv": lambda path: LONG.to_csv(path, index=False),
    "influx.csv": lambda path: path.write_text(
        INFLUX + "".join(f",,0,{t},{v},{n},{e}\n" for t, e, n, v in LONG.to_numpy())
    ),
    "units.csv": lambda path: TABLE.replace({"power": {1250: "1.25 kW", 2.5: "2.5 W"}}).to_csv(
        path
    ),
    "history.csv": home_assistant,
    "messages.log": message_log,
    "zipped.csv.gz": lambda path: path.write_bytes(gzip.compress(TABLE.to_csv().encode())),
    "sheet.xlsx": lambda path: TABLE.to_excel(path, index=False),
}


@pytest.fixture
def expected(run):
    Path("c.yaml").write_text(json.dumps(config("host", None, MODEL, INPUTS)))
    TABLE.to_csv("clean.csv", index=False)
    return run("replay", "c.yaml", "clean.csv")


@pytest.mark.parametrize("name", FORMS)
def test_a_form_gives_the_clean_files_beliefs(run, expected, name):
    FORMS[name](Path(name))
    found = {belief["time"]: belief for belief in json_lines(run("replay", "c.yaml", name))}
    keys = "entity", "time", "belief"  # a history has a row for each value, and a first decides
    assert [[b[key] for key in keys] for b in found.values()] == [
        [b[key] for key in keys] for b in json_lines(expected)
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(run, expected, encoding):
    TABLE.to_csv("other.csv", encoding=encoding)
    assert "--encoding" in run("replay", "c.yaml", "other.csv", status=2)
    assert run("replay", "c.yaml", "other.csv", "--encoding", encoding) == expected


def test_a_thermostats_history_has_its_temperature_in_an_attribute(run):
    model = ROOM | {"sensors": {"temperature": LEVEL | {"mean": [17, 21], "sd": [1, 1]}}}
    Path("m.yaml").write_text(json.dumps(model))
    rows = [(f"2026-03-10T08:0{i}:00Z", room, 17 + i) for i, room in enumerate(["hall", "den"] * 2)]
    pd.DataFrame(rows, columns=["time", "entity", "temperature"]).to_csv("clean.csv", index=False)
    Path("history.csv").write_text(
        "entity_id,state,last_changed,current_temperature,hvac_action,temperature\n"
        + "".join(f"climate.{room},heat,{time},{now},idle,30\n" for time, room, now in rows)
    )
    assert run("replay", "m.yaml", "history.csv") == run("replay", "m.yaml", "clean.csv")


def test_a_pipe(expected):
    command = [*COMMAND, "replay", "c.yaml", "/dev/stdin"]
    assert subprocess.check_output(command, input=TABLE.to_csv(), text=True) == expected


def test_an_error_names_the_line_of_the_users_own_file(run, expected):
    LONG.replace({1250.0: "lots"}).to_csv("long.csv", index=False)
    assert "line 9, column 'power'" in run("replay", "c.yaml", "long.csv", status=2)


def test_the_hour_that_repeats(run, expected):
    rows = "".join(f"2026-10-25 02:{minute},1,1\n" for minute in ("00", "30") * 2)
    Path("autumn.csv").write_text("time,motion,power\n" + rows)
    beliefs = json_lines(run("replay", "c.yaml", "autumn.csv", "--timezone", "Europe/Berlin"))
    assert [belief["time"] for belief in beliefs] == [1_792_886_400 + 1800 * i for i in range(4)]


def test_check_prints_in_an_ascii_locale(expected):
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert b"?/state" in subprocess.check_output([*COMMAND, "check", "c.yaml"], env=ascii_only)


@pytest.mark.parametrize("compression", [None, "snappy", "zstd", "gzip"])
@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin"])
def test_parquet_as_pandas_writes_it(run, expected, compression, zone):
    times = pd.to_datetime(TABLE["time"]).dt.as_unit("ns").dt.tz_convert(zone)
    typed = TABLE.assign(time=times).astype({"entity": "category", "power": "float32"})
    typed.to_parquet("data.parquet", compression=compression)
    assert run("replay", "c.yaml", "data.parquet") == expected


def test_entities_in_a_long_table_are_trimmed_and_their_line_is_named(run, expected):
    LONG.assign(entity=LONG["entity"] + np.where(LONG["sensor"] == "power", " ", "")).to_csv(
        "long.csv"
    )
    assert run("replay", "c.yaml", "long.csv") == expected
    LONG.assign(entity=LONG["entity"].where(LONG.index != 3)).to_csv("long.csv")
    assert "line 5, column 'entity'" in run("replay", "c.yaml", "long.csv", status=2)


def test_names_that_differ_only_in_case_are_pointed_out(run, expected, caplog):
    TABLE.assign(entity=["Hall", "hall"] * 3).to_csv("twins.csv")
    run("replay", "c.yaml", "twins.csv")
    assert "'Hall' and 'hall' are two entities" in caplog.text


def test_a_plot_of_one_entity_and_a_range_of_dates(run, expected):
    span = "--from", "2026-03-10T08:02", "--to", "2026-03-10T08:04"
    command = "replay", "c.yaml", "clean.csv", "--plot", "p.svg", "--plot-entity"
    assert run(*command, "café", *span) == expected
    labels = re.findall(r"<!-- (.*?) -->", Path("p.svg").read_text())
    assert ("café" in labels, "08:03" in labels, "08:05" in labels) == (True, True, False)
    assert "did you mean 'hall'" in run(*command, "hal", status=2)


@pytest.mark.parametrize(
    "spelling",
    [
        "Sat Oct 24 2026 14:30:00 GMT+0200 (Central European Summer Time)",
        "2026-10-24 14:30:00 UTC+02:00",
        "24.10.2026 07:30 GMT-5",
        "2026-10-24 12-30-00",
        "2026-10-24_12-30",
        "202610241230",
        "Sat Oct 24 14:30:00 GMT+02:00 2026",
        "2026-10-24T07-30-00-0500",
    ],
)
def test_a_time_that_libraries_misread(run, expected, spelling):
    Path("one.csv").write_text(f"time,motion,power\n{spelling},1,1\n")
    assert json.loads(run("replay", "c.yaml", "one.csv"))["time"] == 1_792_845_000


def test_times_without_a_zone_are_in_the_models(run):
    model = Model(MODEL | {"timezone": "America/New_York"})
    model.save("m.yaml")
    Path("one.csv").write_text("time,motion,power\n2026-10-24 08:30,1,1\n")
    tracked = model.tracker().update({"motion": True}, time="2026-10-24 08:30")
    assert (
        json.loads(run("replay", "m.yaml", "one.csv"))["time"] == tracked["time"] == 1_792_845_000
    )


def test_a_long_table_of_two_devices_is_not_read_as_one(run, expected):
    both = pd.concat([LONG.drop(columns="entity").assign(device=name) for name in "ab"])
    both.to_csv("long.csv", index=False)
    assert "add --entity device" in run("replay", "c.yaml", "long.csv", status=2)
    assert len(json_lines(run("replay", "c.yaml", "long.csv", "--entity", "device"))) == 12


@pytest.mark.parametrize(
    "ids",
    [
        ("kitchen_motion_occupancy", "bathroom_motion_occupancy", "bathroom_door_contact"),
        ("kitchen_motion", "bathroom_motion", "bathroom_door"),
        ("kitchen_motion", None, "bathroom_door"),
    ],
)
def test_a_flats_history_has_its_rooms_and_shut_doors(run, ids):
    places = [("kitchen", "motion"), ("bathroom", "motion"), ("bathroom", "door")]
    clean, history = [], []
    for minute, (device, state) in enumerate(
        [(0, "on"), (2, "on"), (1, "on"), (2, "off"), (1, "on")]
    ):
        (room, sensor), time = places[device], f"2026-03-10T08:0{minute}:00Z"
        if ids[device]:
            clean.append(
                {"time": time, "entity": room, sensor: (state == "on") != (sensor == "door")}
            )
            history.append((f"binary_sensor.{ids[device]}", state, time))
    if ids[0].endswith("occupancy"):  # the other filter's
        history.append(("binary_sensor.bedroom_door_contact", "off", time))
    pd.DataFrame(clean).to_csv("clean.csv", index=False)
    pd.DataFrame(history, columns=["entity_id", "state", "last_changed"]).to_csv(
        "ha.csv", index=False
    )
    flat = ROOT / "config/flat.yaml"
    found, wanted = (
        run("replay", flat, name, "--filter", "rooms") for name in ("ha.csv", "clean.csv")
    )
    assert found == wanted


def test_fit_finds_the_sensors_of_labelled_rooms(run):
    rows = [
        (
            f"{domain}.{room}_{name}",
            "on" if minute % 10 < 5 else "off",
            f"2026-03-10T08:{minute:02}:00Z",
        )
        for minute in range(60)
        for room in ("den", "den_two")
        for domain, name in (("binary_sensor", "motion"), ("input_boolean", "truth"))
    ]
    pd.DataFrame(rows, columns=["entity_id", "state", "last_changed"]).to_csv("ha.csv", index=False)
    run("fit", "ha.csv", "--label", "truth", "--step", "1m", "--readable", "-o", "m.yaml")
    assert "motion" in Model.load("m.yaml").to_dict()["sensors"]
