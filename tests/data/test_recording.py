"""Live, recorded and library results are the same."""

import csv
import json
import resource
import signal
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfilter import Model
from streamfilter.config import load_config
from streamfilter.data.cells import guarded, unguarded
from streamfilter.data.recording import Recording
from streamfilter.errors import UserError
from streamfilter.hmm.model import Hmm
from tests.support.models import ROOM, T0, UMBRELLA, Bench, config, shares
from tests.support.processes import json_lines

LUX = {"type": "gaussian", "mean": [1, 9], "sd": [5, 5]}
MODELS = [
    UMBRELLA | {"sensors": {"motion": UMBRELLA["sensors"]["umbrella"], "lux": LUX}},
    ROOM | {"sensors": ROOM["sensors"] | {"lux": LUX | {"hold": "1m", "reduce": "mean"}}},
    ROOM | {"sensors": {"motion": ROOM["sensors"]["motion"] | {"reduce": "changed"}, "lux": LUX}},
]
readings = st.fixed_dictionaries(
    {},
    optional={
        "motion": st.sampled_from([True, False, None]),
        "lux": st.sampled_from([0.5, 7, None]),
    },
)
happenings = st.lists(
    st.tuples(
        st.sampled_from([0.5, 7, 40, 900]),
        st.sampled_from("aab"),
        st.sampled_from(
            ["live", "live", "live", "retained", "offline", "online", "gap", "no", "yes"]
        ),
        readings,
    ),
    max_size=20,
)


class Recorded(Bench):
    def __init__(self, model, ending="csv", stamped=False):
        inputs = [
            {"topic": "in/{entity}"} | ({"time": "t"} if stamped else {}),
            {"topic": "up/{entity}", "availability": ["motion", "lux"]},
            {"topic": "gateway", "entity": "*", "availability": ["motion", "lux"]},
        ]
        Path("c.yaml").write_text(
            json.dumps(config("host", None, model, inputs, switch_after="15s"))
        )
        super().__init__(load_config(Path("c.yaml")).plan(None))
        self.recording = Recording(Path(f"recorded.{ending}"), self.engine.model)

    def _read(self, outputs):
        super()._read(outputs)
        if outputs.is_applied:
            self.recording.add(outputs.updates)

    def close(self):
        self.recording.close()


@settings(max_examples=60)
@given(st.sampled_from(MODELS), st.sampled_from(["csv", "jsonl"]), st.booleans(), happenings)
def test_live_recorded_and_library_agree(run, model, ending, stamped, timeline):
    Path(path := f"recorded.{ending}").unlink(missing_ok=True)
    time = T0
    with closing(Recorded(model, ending, stamped)) as bench:
        live = bench.send("in/a", {"t": T0, "motion": True, "lux": 1}, qos=0)
        for gap, entity, kind, reading in timeline:
            time += gap
            if kind == "gap":
                bench.outage(time - gap / 2, time, kept=False)
            elif kind in ("live", "retained"):
                reading, retained = reading | {"t": time}, kind == "retained"
                live += bench.send(f"in/{entity}", reading, time, retained=retained, qos=0)
            elif kind in ("no", "yes"):
                live += bench.send("gateway", kind == "yes", time)
            else:
                live += bench.send(f"up/{entity}", kind.encode(), time)
    assert json_lines(run("replay", "c.yaml", path, "--time", "time")) == live

    if ending == "csv":  # pandas would take an explicit null for an empty cell
        frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
        beliefs = Model.load("c.yaml").filter(frame, time="time")[frame["_event"] != "gap"]
        assert beliefs.tolist() == [pytest.approx(shares(belief), abs=1e-6) for belief in live]


def test_going_offline_is_no_step(run):
    with closing(Recorded(MODELS[0])) as bench:
        for topic, payload in (
            ("in", b'{"motion":1}'),
            ("up", b"offline"),
            ("up", b"online"),
            ("in", b'{"motion":1}'),
        ):
            bench.send(f"{topic}/e", payload)
    for options in ([], ["--smooth"]):
        last = json_lines(run("replay", "c.yaml", "recorded.csv", *options))[-1]
        assert (last["step"], last.get("hindsight", last["belief"])["rain"]) == (2, 0.883357)


def test_appending_to_an_earlier_recording_holds_nothing_across_the_break(run):
    Path("recorded.csv").write_text("time,entity,lux,motion\n2026-09-21T14:13:20+00:00,e,3.0,true")
    with closing(Recorded(MODELS[1])) as bench:
        bench.send("in/e", {"lux": 5}, T0 + 7200)
    first, last = json_lines(run("replay", "c.yaml", "recorded.csv"))
    assert (first["state"], last["state"], last["step"]) == ("occupied", "empty", 721)


@given(st.text("=+-@;,'\" \ta1\n", max_size=8))
def test_no_cell_is_a_formula_however_the_row_is_split(text):
    assert unguarded(guarded(text)) == text
    for separator in ";,\t":
        for row in csv.reader(guarded(text).splitlines(), delimiter=separator):
            assert not [cell for cell in row if cell.startswith(tuple("=+-@"))]


def test_a_full_disk_leaves_a_file_that_loads(run):
    with closing(Recorded(MODELS[0])) as bench:
        bench.send("in/a;=1+1;", {"motion": True})
        handler, limits = (
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
            resource.getrlimit(resource.RLIMIT_FSIZE),
        )
        resource.setrlimit(
            resource.RLIMIT_FSIZE, (Path("recorded.csv").stat().st_size + 9, limits[1])
        )
        try:
            with pytest.raises(UserError, match="too large"):
                bench.send("in/b", {"motion": True})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
    assert [belief["entity"] for belief in json_lines(run("replay", "c.yaml", "recorded.csv"))] == [
        "a;=1+1;"
    ]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_names_that_differ_only_in_spaces_stay_apart(run, ending):
    names = ["hall", " hall", "hall ", " ", "' hall'", "'hall'", "=hall ", "=x", "'=x"]
    Model(UMBRELLA).save("model.yaml")
    with closing(Recording(Path(f"data.{ending}"), Hmm.from_document(UMBRELLA))) as recording:
        for name in names:
            recording.add_rows(name, [(T0 * 1e6, {"umbrella": True})])
    assert [b["entity"] for b in json_lines(run("replay", "model.yaml", f"data.{ending}"))] == names
