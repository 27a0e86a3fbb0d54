import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfilter.engine.reports import Reports, Summary
from streamfilter.messages.publishing.encode import Encoder
from tests.support.models import T0, UMBRELLA, Bench, plan


def test_the_documented_payload():
    bench = Bench(plan())
    belief = bench.send_all([("in/guard", {"umbrella": True}, False)] * 2, T0 + 0.125)[1]
    assert belief == {
        "entity": "guard",
        "step": 2,
        "time": T0 + 0.125,
        "state": "rain",
        "since": T0 + 0.125,
        "belief": {"rain": 0.883357, "dry": 0.116643},
        "predictions": {"1": {"rain": 0.653343, "dry": 0.346657}},
        "surprise": 0.447709,
    }


@given(st.text(), st.floats(0, 1), st.floats(allow_nan=False), st.integers(1, 2**53))
def test_any_name_and_number_is_json(name, share, surprise, step):
    states = ['a"\\', "é" * 40]
    filter_plan = plan(UMBRELLA | {"states": states}, predict=[])
    report = Reports(
        Summary.table(1, step=step, state=1, surprise=surprise), np.array([[share, 0]])
    )
    belief = json.loads(Encoder(filter_plan.model, filter_plan.settings).lines([name], report))
    assert (belief["entity"], belief["step"], belief["state"]) == (name, step, states[1])
    assert belief["belief"][states[0]] == pytest.approx(share, abs=5.001e-7)
    if abs(surprise) < 1e9:
        assert belief["surprise"] == pytest.approx(surprise, abs=6e-7)


def test_every_millionth_is_written_in_its_fewest_digits():
    millionths = np.array([*range(2000), *range(0, 10**6, 500), *range(998_000, 10**6)])
    numbers = np.repeat(millionths[:, None] / 1e6, 2, axis=1)
    filter_plan, reports = plan(predict=[]), Reports(Summary.table(len(numbers), step=1), numbers)
    written = Encoder(filter_plan.model, filter_plan.settings).payloads(
        ["e"] * len(numbers), reports
    )
    found = [json.loads(payload, parse_float=str)["belief"]["rain"] for payload in written]
    assert found == ["0." + (f"{n:06}".rstrip("0") or "0") for n in millionths]
