"""Files as people save them give the clean file's beliefs, or say what is ambiguous."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.support.processes import json_lines

MODEL = {
    "states": ["low", "high"],
    "step": "1m",
    "dwell": ["10m", "5m"],
    "sensors": {
        "air_temp": {"type": "gaussian", "mean": [0, 1200], "sd": [900, 900], "hold": "1h"},
        "door": {"type": "boolean", "p": [0.3, 0.6]},
    },
}
CLEAN = """\
time,air_temp,door
2026-03-13 08:15:00,1234.5,true
2026-03-13 08:16:30,,false
2026-03-13 14:19:00,-2.25,
"""
ROWS = CLEAN.partition("\n")[2]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "semicolons and decimal commas": SEMICOLONS,
    "grouped digits": SEMICOLONS.replace("1234", "1.234"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title": "Cellar, March\n\n" + CLEAN,
    "a padded title": "Cellar log,,\n,,\n" + CLEAN,
    "a separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "other names": "Timestamp, Air Temp (°C) ,DOOR\n" + ROWS,
    "padding": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "ragged": CLEAN.replace(",\n", "\n"),
    "R's row numbers": "time,air_temp,door\n"
    + "".join(f'"{i}",{row}\n' for i, row in enumerate(ROWS.splitlines())),
    "two files joined": CLEAN.replace("false\n", "false\ntime,air_temp,door\n"),
    "day first": CLEAN.replace("2026-03-13", "13/03/2026"),
    "month first": CLEAN.replace("2026-03-13 14:19:00", "3/13/26 2:19 PM").replace(
        "2026-03-13", "3/13/26"
    ),
    "month names": CLEAN.replace("2026-03-13", "13 Mar 2026"),
    "slashes": CLEAN.replace("2026-03-13", "2026/03/13"),
    "date and time apart": "Date," + CLEAN.replace("-13 ", "-13,"),
    "other words": CLEAN.replace("true", "ON").replace("false", "No").replace("-2", "−2"),
}


@pytest.fixture
def replay(run):
    Path("model.yaml").write_text(json.dumps(MODEL))

    def replay(text, *options, status=0, name="data.csv"):
        if text is not None:
            Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return run("replay", "model.yaml", name, *options, status=status)

    return replay


def test_the_clean_file(replay):
    beliefs = json_lines(replay(CLEAN))
    assert [(belief["step"], belief["time"]) for belief in beliefs] == [
        (1, 1773389700),
        (2, 1773389790),
        (365, 1773411540),
    ]


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_the_same_table_saved_otherwise(replay, text):
    assert replay(text) == replay(CLEAN)


@pytest.mark.parametrize("text", [ROWS, "a,b,c\n" + ROWS])
def test_columns_named_on_the_command_line(replay, text):
    assert replay(text, "--columns", "time,air_temp,door") == replay(CLEAN)


def test_json_lines_parquet_and_history(replay):
    expected = replay(CLEAN)
    frame = pd.read_csv("data.csv", parse_dates=["time"])
    frame.to_parquet("data.parquet")
    assert replay(None, name="data.parquet") == expected
    rows = [
        {key: value for key, value in row.items() if pd.notna(value)}
        for row in frame.to_dict("records")
    ]
    assert (
        replay("".join(json.dumps(row, default=str) + "\n" for row in rows), name="data.jsonl")
        == expected
    )
    history = """entity_id,state,last_changed
binary_sensor.cellar_door,on,2026-03-13T08:15:00.000Z
binary_sensor.cellar_door,off,2026-03-13T08:16:30.000Z
sensor.air_temp,1234.5,2026-03-13T08:15:00.000Z
sensor.air_temp,-2.25,2026-03-13T14:19:00.000Z
"""
    assert replay(history).splitlines()[1:] == expected.splitlines()


@pytest.mark.parametrize(
    ("text", "said", "remedy"),
    [
        (
            CLEAN.replace("2026-03-13", "08/01/2012"),
            "line 2, column 'time': '08/01/2012 08:15:00' may",
            "--date-order=dmy",
        ),
        (
            "time;air_temp\n2026-03-13;1,234\n",
            "is the comma in 1,234 a decimal mark?",
            "--decimal=,",
        ),
        (
            "time;air_temp\n2026-03-13;980\n2026-03-14;1.250\n",
            "is the point in 1.250 a decimal mark?",
            "--decimal=,",
        ),
        (ROWS, "--columns", "--columns=time,air_temp,door"),
        (CLEAN.replace("time", "when"), "--time", "--time=when"),
        (CLEAN.replace("air_temp", "air_tmp"), "no column for the sensor 'air_temp'", None),
        (CLEAN.replace("-2.25", "warm"), "line 4, column 'air_temp': 'warm' is not a number", None),
        (CLEAN.replace("1234.5", "1234,5"), "line 2: has 4 cells", None),
        (CLEAN.replace("2026-03-13 ", ""), "is not a date and time", None),
        (CLEAN.replace("true", '"true'), "unexpected end of data", None),
        (CLEAN.encode("utf-16"), "--encoding", None),
        ("time,door\n46092.34375,1\n", "a spreadsheet's count of days", None),
        ("", "is empty", None),
        ("time,air_temp,door\n", "has no rows", None),
        ('{"time": 1}\n[', "line 2", None),
        ("PAR1 but no more", "damaged Parquet", None),
        (
            "time,door\n" + "".join(f"2026-03-{day},1\n" for day in range(31, 9, -1)),
            "sort them oldest first",
            None,
        ),
    ],
)
def test_what_cannot_be_known_is_said(replay, text, said, remedy):
    error = replay(text, status=2)
    assert "data.csv" in error and said in error
    if remedy:
        assert remedy.partition("=")[0] in error
        assert replay(text, remedy)
