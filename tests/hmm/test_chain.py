import numpy as np
import pytest
from scipy.linalg import expm

from streamfilter import Model
from streamfilter.hmm.chain import Chain
from tests.support.processes import ROOT


def test_the_weather_chain():
    model = Model.load(ROOT / "config/models/weather.yaml")
    assert model.predict([0, 1]) == pytest.approx([0.5, 0.5])
    assert model.predict({"rainy": 1}, steps=10**12) == pytest.approx([5 / 6, 1 / 6])
    assert model.stationary() == pytest.approx([5 / 6, 1 / 6])


def test_published_earthquake_forecasts():
    rows = [[0.9546, 0.0244, 0.0209], [0.0498, 0.8994, 0.0509], [0, 0.1966, 0.8034]]
    model = Model({"states": [1, 2, 3], "transitions": rows})
    assert model.stationary() == pytest.approx([0.4436, 0.4045, 0.1519], abs=1e-3)


@pytest.mark.parametrize(
    ("transitions", "expected"),
    [
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], [1 / 3] * 3),
        ([[0.6, 0.1, 0.3], [0, 1, 0], [0, 0, 1]], [0, 0.25, 0.75]),
    ],
)
def test_stationary_of_periodic_and_absorbing_chains(transitions, expected):
    model = Model({"states": ["a", "b", "c"], "initial": [1, 0, 0], "transitions": transitions})
    assert model.stationary() == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-9, 0.1, 300])
def test_rates_give_scipys_exponential_with_exact_zeros(scale):
    rates = np.triu(np.random.default_rng(0).random((5, 5)), 1) * scale
    chain = Chain.from_rates(np.eye(5)[0], rates)
    assert chain.after(2.5) == pytest.approx(expm(chain.rates * 2.5), abs=1e-13)
    assert not np.tril(chain.transitions, -1).any()


def test_reach_is_the_chance_of_any_visit():
    chain = Chain(np.array([1.0, 0]), np.array([[0.9, 0.1], [1, 0]]))
    assert chain.reach(np.arange(len(chain.initial)) == 1, 3) == pytest.approx([1 - 0.9**3, 1])
