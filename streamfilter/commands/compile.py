"""`streamfilter compile`"""

from argparse import Namespace
from typing import Any

from streamfilter.documents import convert
from streamfilter.hmm.model import Hmm
from streamfilter.messages.pipeline import warm_up
from streamfilter.messages.plan import FilterSpec, read_plan

_SENSORS: dict[str, dict[str, Any]] = {
    "boolean": {"p": [0.1, 0.9]},
    "categorical": {"bins": [0], "p": [[0.1, 0.9], [0.9, 0.1]]},
    "gaussian": {"mean": [0, 1], "sd": [1, 1]},
    "student": {"mean": [0, 1], "scale": [1, 1]},
    "mixture": {"share": [[1], [1]], "mean": [[0], [1]], "sd": [[1], [1]]},
    "poisson": {"rate": [1, 2]},
    "multigaussian": {"of": ["x"], "mean": [[0], [1]], "covariance": [[[1]], [[1]]]},
    "scores": {},
    "forest": {"of": ["gaussian"], "prior": [0.5, 0.5], "trees": ["0<1 1:0 0:1"]},
    "state": {},
}
_RULES = [{"if": {"boolean": True}, "dwell": ["1m", "1m"]}]


def main(options: Namespace) -> None:
    """Between them, these two filters need every kernel that a daemon can."""
    sensors = {kind: {"type": kind} | keys for kind, keys in _SENSORS.items()}
    model = {"states": ["a", "b"], "step": "1s", "dwell": ["1h", "1h"], "sensors": sensors}
    settings = {"inputs": [{"topic": "in", "time": "t"}], "until": ["b"]}
    for rules in ([], _RULES):
        spec = convert(settings | {"model": model | {"when": rules}}, FilterSpec)
        hmm = Hmm.from_document(model | {"when": rules})
        warm_up(read_plan("filter", spec, hmm, "streamfilter"))
    print("Compiled. The daemon will now start without that wait.")
