"""One suite of checks, run on every sensor type."""

import json

import numpy as np
import pytest
from scipy import stats

from streamfilter import Model
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors import TYPES
from tests.support.models import Bench, plan, shares

COVARIANCE = np.array([[[1, 0.6], [0.6, 2]], [[2, -0.5], [-0.5, 1]]])
# For each type: a sensor, a poor first guess at it, and its log-likelihood by other means.
CASES = {
    "boolean": (
        {"p": [0.1, 0.8]},
        {"p": [0.4, 0.6]},
        lambda r: stats.bernoulli.logpmf(r["x"], [0.1, 0.8]),
    ),
    "categorical": (
        {"bins": [1, 5], "p": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]},
        {"p": [[0.4, 0.3, 0.3], [0.3, 0.3, 0.4]]},
        lambda r: np.log([[0.7, 0.1], [0.2, 0.3], [0.1, 0.6]][(r["x"] >= 1) + (r["x"] >= 5)]),
    ),
    "gaussian": (
        {"mean": [0, 3], "sd": [1, 2]},
        {"mean": [1, 2], "sd": [3, 3]},
        lambda r: stats.norm.logpdf(r["x"], [0, 3], [1, 2]),
    ),
    "poisson": ({"rate": [1, 6]}, {"rate": [2, 3]}, lambda r: stats.poisson.logpmf(r["x"], [1, 6])),
    "student": (
        {"mean": [0, 4], "scale": [1, 2], "df": 3},
        {"mean": [1, 2], "scale": [3, 3]},
        lambda r: stats.t.logpdf(r["x"], 3, [0, 4], [1, 2]),
    ),
    "mixture": (
        {"share": [[1], [0.3, 0.7]], "mean": [[0], [3, 9]], "sd": [[1], [1, 2]]},
        {"share": [[1], [0.5, 0.5]], "mean": [[1], [4, 7]], "sd": [[2], [2, 2]]},
        lambda r: np.log(
            [stats.norm.pdf(r["x"]), stats.norm.pdf(r["x"], [3, 9], [1, 2]) @ [0.3, 0.7]]
        ),
    ),
    "multigaussian": (
        {"of": ["x", "y"], "mean": [[0, 0], [2, 3]], "covariance": COVARIANCE},
        {"mean": [[0, 1], [1, 2]], "covariance": [np.eye(2) * 3] * 2},
        lambda r: [
            stats.multivariate_normal.logpdf([r["x"], r["y"]], mean, covariance)
            for mean, covariance in zip([[0, 0], [2, 3]], COVARIANCE, strict=True)
        ],
    ),
    "scores": ({"prior": [0.3, 0.7]}, {}, lambda r: np.log([r["x"]["a"] / 0.3, r["x"]["b"] / 0.7])),
    "state": ({}, {}, lambda r: [0 if r["x"] == state else -np.inf for state in "ab"]),
}
CHAIN = {"states": ["a", "b"], "transitions": [[0.95, 0.05], [0.1, 0.9]]}


@pytest.fixture(params=sorted(TYPES.keys() - {"forest"}))  # which receives no values of its own
def kind(request):
    return request.param


def document(kind, **changes):
    return CHAIN | {"sensors": {"x": {"type": kind} | CASES[kind][0] | changes}}


def rows(readings):
    return [
        dict(zip(readings, values, strict=True)) for values in zip(*readings.values(), strict=True)
    ]


@pytest.mark.parametrize("weight", [1, 0.3])
def test_the_likelihood_is_the_distributions(kind, weight):
    model = Model(document(kind, weight=weight))
    for row in rows(model.sample(20, seed=1)[1]):
        expected = np.logaddexp.reduce(weight * np.array(CASES[kind][2](row)) + np.log(0.5))
        assert model.log_likelihood({k: [v] for k, v in row.items()}) == pytest.approx(expected)


@pytest.mark.parametrize(
    "missing", [None, float("nan"), "", "NaN", "None", "unknown", "Unavailable"]
)
def test_a_missing_value_is_a_step_without_evidence(kind, missing):
    bench = Bench(plan(document(kind) | {"initial": [1, 0]}))
    beliefs = bench.send_all([("in/e", {"x": missing}, False)] * 2)
    assert (shares(beliefs[1]), beliefs[1]["surprise"], bench.problems) == ([0.95, 0.05], 0, [])


@pytest.mark.parametrize("bad", ["banana", {"what": 1}, [[1]], float("inf"), "1_0"])
def test_a_bad_value_is_rejected(kind, bad):
    bench = Bench(plan(document(kind)))
    assert (bench.send("in/e", {"x": bad}), bench.problems) == ([], ["value"])


def test_messages_give_the_librarys_beliefs_in_any_field_order(kind):
    model = Model(document(kind))
    _, readings = model.sample(30, seed=2)
    payloads = [json.dumps(dict(reversed(row.items()))).encode() for row in rows(readings)]
    beliefs = Bench(plan(document(kind))).send_all(
        [("in/e", payload, False) for payload in payloads]
    )
    assert list(map(shares, beliefs)) == pytest.approx(model.filter(readings), abs=1e-6)


def test_it_is_the_same_after_saving(kind, tmp_path):
    model = Model(document(kind, weight=0.5))
    model.save(tmp_path / "model.yaml")
    _, readings = model.sample(30, seed=3)
    assert Model.load(tmp_path / "model.yaml").filter(readings) == pytest.approx(
        model.filter(readings)
    )


def test_it_is_recovered_from_its_own_samples_with_gaps(kind):
    truth = Model(document(kind))
    _, readings = truth.sample(20_000, seed=4)
    for offset, values in enumerate(readings.values()):
        values[offset::7] = [None] * len(values[offset::7])
    guess = document(kind, **CASES[kind][1]) | {"transitions": [[0.7, 0.3], [0.3, 0.7]]}
    learned = Model(guess).fit(readings)
    assert learned.transitions == pytest.approx(truth.transitions, abs=0.015)
    found, wanted = (
        Hmm.from_document(m.to_dict()).sensors[0].parameters() for m in (learned, truth)
    )
    for key in wanted:
        for found_row, wanted_row in zip(found[key], wanted[key], strict=True):
            assert np.array(found_row) == pytest.approx(np.array(wanted_row), rel=0.06, abs=0.04)


def test_constant_data_and_a_state_without_any_give_a_valid_model(kind):
    model = Model(document(kind) | {"initial": [1, 0], "transitions": [[1, 0], [0.5, 0.5]]})
    constant = {name: values * 50 for name, values in model.sample(1, seed=5)[1].items()}
    learned = Model(model.fit(constant).to_dict())
    assert np.isfinite(learned.log_likelihood(constant))
    assert learned.transitions.tolist() == [[1, 0], [0.5, 0.5]]


def test_typical_values_tell_the_states_apart(kind):
    (sensor,) = Hmm.from_document(document(kind)).sensors
    assert set(sensor.log_likelihoods(sensor.typical()).argmax(axis=1)) == {0, 1}
    assert not sensor.tells_nothing()
    assert sensor.describe(0)


def test_multigaussian_marginalises_what_is_missing():
    alone = Model(
        CHAIN | {"sensors": {"y": {"type": "gaussian", "mean": [0, 3], "sd": [2**0.5, 1]}}}
    )
    readings = {"x": [None, None], "y": [0.5, 2.5]}
    assert Model(document("multigaussian")).filter(readings) == pytest.approx(
        alone.filter(readings)
    )


def test_declared_words_beat_the_missing_ones():
    p = [{"none": 0.9, "1": 0.1}, {"none": 0.2, "1": 0.8}]
    model = Model(CHAIN | {"sensors": {"x": {"type": "categorical", "p": p}}})
    for value, chance in (("None", 0.55), (1.0, 0.45), ("1.0", 0.45), (None, 1)):
        assert np.exp(model.log_likelihood({"x": [value]})) == pytest.approx(chance)
