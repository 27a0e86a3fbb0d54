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
