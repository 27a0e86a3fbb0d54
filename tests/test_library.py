import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamfilter import Model
from streamfilter.durations import parse_duration
from tests.support.models import ROOM, T0

SECONDS = [T0, T0 + 15, T0 + 200]
MOTION = [True, False, False]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_timed_model_finds_times_in_any_column_or_the_index(zone):
    model, times = Model(ROOM), pd.to_datetime(SECONDS, unit="s").tz_localize(zone)
    expected = model.filter({"time": SECONDS, "motion": MOTION})
    assert expected != pytest.approx(model.filter({"motion": MOTION}))
    frame = pd.DataFrame({"seen": times, "motion": MOTION})
    for data in (frame, frame.set_index("seen"), frame.set_index("seen")["motion"]):
        assert model.filter(data) == pytest.approx(expected)


def test_a_horizon_may_be_a_duration():
    model = Model(ROOM)
    for horizon in ("15m", pd.Timedelta("15min")):
        assert model.predict([0, 1], horizon) == pytest.approx(model.predict([0, 1], 90))


@pytest.mark.parametrize(
    "data", [[True], {"motion": True}, {"moton": [True]}, {"motion": ["x"]}, {"motion": []}]
)
def test_mistakes_are_value_errors(data):
    with pytest.raises(ValueError, match=r"column|DataFrame|no rows"):
        Model(ROOM).smooth(data)


@given(*[st.integers(1, 10**12) | st.integers(1, 10**6).map(lambda n: n * 1000)] * 2)
@example(200_000, 10_800_000)
def test_saving_and_loading_changes_nothing(tmp_path_factory, step, stay):
    step = min(step, 10**11)
    model = Model(ROOM | {"step": f"{step}ms", "dwell": [f"{stay}ms", "20m"]})
    model.save(path := tmp_path_factory.mktemp("saved") / "model.yaml")
    loaded = Model.load(path)
    assert parse_duration(loaded.to_dict()["step"]) == step * 1000
    assert loaded.transitions == pytest.approx(model.transitions, rel=1e-12)
