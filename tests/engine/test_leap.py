"""Long silences, against taking every step."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import ROOM, T0, Bench, plan, shares

YEAR = 365 * 86400


@given(
    st.integers(0, 10**6), st.sampled_from([0, 0.45, 0.8]), st.sampled_from([0, 200]), st.booleans()
)
def test_one_gap_equals_its_steps(seed, switch_at, switch_after, is_held):
    random = np.random.default_rng(seed)
    states, gap = int(random.integers(2, 6)), int(random.integers(50, 4000))
    # A ring, so that the leader changes several times on the way to rest.
    model = {
        "states": list(range(states)),
        "initial": np.eye(states)[0],
        "step": "1s",
        "dwell": [f"{random.integers(50, 900)}s" for _ in range(states - 1)]
        + [str(random.choice(["300s", "forever"]))],
        "next": [str((state + 1) % states) for state in range(states)],
        "sensors": {
            "held": {
                "type": "boolean",
                "p": random.uniform(0.49, 0.495, states),
                "hold": "forever",
            },
            "idle": {"type": "boolean", "p": [0.5] * states},
        },
    }
    rules = {"switch_at": switch_at, "switch_after": f"{switch_after}s", "lag": 2}
    first = ("in/e", {"t": T0, "held": True if is_held else None, "idle": True}, False)
    ends = []
    for seconds in ([gap], range(1, gap + 1)):
        bench = Bench(plan(model, [{"topic": "in/{entity}", "time": "t"}], **rules))
        rest = [("in/e", {"t": T0 + second, "idle": None}, False) for second in seconds]
        ends.append(bench.send_all([first, *rest], T0 + YEAR)[-1])
    leapt, stepped = ends
    assert [leapt[key] for key in ("step", "state", "path")] == [
        stepped[key] for key in ("step", "state", "path")
    ]
    assert shares(leapt) == pytest.approx(shares(stepped), abs=1.1e-6)


def test_a_year_of_a_slow_failure_is_its_exponential():
    model = {
        "states": ["ok", "failed"],
        "initial": [1, 0],
        "step": "1s",
        "dwell": ["2y", "forever"],
    }
    bench = Bench(plan(model))
    bench.send("in/e", b"hello")
    belief = bench.look("e", T0 + YEAR)
    assert belief["step"] == YEAR + 1
    assert belief["belief"]["ok"] == pytest.approx(np.exp(-0.5), abs=1e-6)
    assert bench.look("e", T0 + 2 * YEAR)["state"] == "failed"


def test_drifting_to_a_tie_keeps_the_state():
    bench = Bench(plan(ROOM | {"initial": [0, 1], "dwell": ["1h", "1h"], "sensors": {}}))
    bench.send("in/e", b"hello")
    belief = bench.look("e", T0 + YEAR)
    assert (belief["state"], shares(belief)) == ("occupied", [0.5, 0.5])


@pytest.mark.parametrize("steps", [10**7, 10**7 + 1])
def test_a_cycle_that_never_rests_stays_exact(steps):
    model = {"states": ["a", "b"], "initial": [1, 0], "step": "1s", "transitions": [[0, 1], [1, 0]]}
    bench = Bench(plan(model))
    bench.send("in/e", b"hello")
    assert bench.look("e", T0 + steps)["belief"]["b"] == steps % 2


def test_evidence_that_stays_impossible_leaves_the_prediction():
    sensors = {"motion": {"type": "boolean", "p": [0, 0], "hold": "forever"}}
    bench = Bench(plan(ROOM | {"sensors": sensors}))
    bench.send("in/e", {"motion": True})
    assert bench.problems == ["impossible"]
    assert shares(bench.look("e", T0 + YEAR)) == [0.9, 0.1]
