import numpy as np
import pytest
from hmmlearn import hmm

from streamfilter import Model
from tests.support.models import UMBRELLA, random_gaussian


def test_each_iteration_is_hmmlearns():
    random = np.random.default_rng(0)
    start = random_gaussian(3, random)
    _, data = Model(random_gaussian(3, random)).sample(900, seed=1)
    oracle = hmm.GaussianHMM(3, n_iter=5, tol=0, init_params="", covars_prior=0, covars_weight=0)
    oracle.startprob_, oracle.transmat_ = start["initial"], start["transitions"]
    oracle.means_ = np.transpose([sensor["mean"] for sensor in start["sensors"].values()])
    oracle.covars_ = np.transpose([sensor["sd"] for sensor in start["sensors"].values()]) ** 2
    values = np.transpose(list(data.values()))
    oracle.fit(values, [30] * 30)
    data["entity"] = np.repeat(range(30), 30)
    learned = Model(start).fit(data, iterations=5)
    assert learned.transitions == pytest.approx(oracle.transmat_, abs=1e-8)
    assert learned.log_likelihood(data) == pytest.approx(oracle.score(values, [30] * 30))


def test_labels_make_it_counting():
    data = {"umbrella": [1, 1, 0, 0, 1, 0, 0], "sky": ["rain"] * 3 + ["dry"] * 4}
    learned = Model(UMBRELLA).fit(data, label="sky").to_dict()
    assert learned["transitions"]["rain"] == pytest.approx({"rain": 2 / 3, "dry": 1 / 3})
    assert learned["sensors"]["umbrella"]["p"] == pytest.approx({"rain": 2 / 3, "dry": 1 / 4})


def test_a_few_labels_say_which_state_is_which():
    path, data = Model(UMBRELLA | {"transitions": [[0.9, 0.1], [0.1, 0.9]]}).sample(5000, seed=0)
    data["sky"] = [state if i % 20 == 0 else None for i, state in enumerate(path)]
    blank = UMBRELLA | {"sensors": {"umbrella": {"type": "boolean", "p": [0.5, 0.5]}}}
    learned = Model(blank).fit(data, label="sky").to_dict()
    assert learned["sensors"]["umbrella"]["p"] == pytest.approx({"rain": 0.9, "dry": 0.2}, abs=0.03)


def test_dwell_times_are_recovered_and_forbidden_moves_stay_so():
    ring = {
        "states": ["a", "b", "c"],
        "step": "1m",
        "next": ["b", "c", "a"],
        "sensors": {"x": {"type": "state"}},
    }
    _, data = Model(ring | {"dwell": ["10m", "2m", "5m"]}).sample(60_000, seed=0)
    learned = Model(ring | {"dwell": ["1h"] * 3}).fit(data).to_dict()
    assert learned["next"] == {"a": {"b": 1}, "b": {"c": 1}, "c": {"a": 1}}
    minutes = [
        float(stay[:-1]) / (60 if stay[-1] == "s" else 1) for stay in learned["dwell"].values()
    ]
    assert minutes == pytest.approx([10, 2, 5], rel=0.05)
