"""hmmlearn's models as documents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamfilter.errors import UserError


def hmmlearn_document(
    model: Any, states: Sequence[str] | None, sensors: Sequence[str] | None
) -> dict[str, Any]:
    kind = type(model).__name__
    specs: list[dict[str, Any]]
    if kind == "CategoricalHMM":
        specs = [
            {"type": "categorical", "p": [dict(enumerate(row)) for row in model.emissionprob_]}
        ]
    elif kind == "PoissonHMM":
        specs = [{"type": "poisson", "rate": rates} for rates in np.transpose(model.lambdas_)]
    elif kind == "GaussianHMM":
        model.n_features = features = np.shape(model.means_)[1]  # `covars_` needs it
        covariance = np.reshape(model.covars_, (model.n_components, -1, features, features))[:, 0]
        if features > 1 and model.covariance_type in ("full", "tied"):
            names = list(sensors or (f"x{i}" for i in range(features)))
            specs = [
                {
                    "type": "multigaussian",
                    "of": names,
                    "mean": model.means_,
                    "covariance": covariance,
                }
            ]
            sensors = ["+".join(names)]
        else:
            sd = np.sqrt(covariance.diagonal(axis1=1, axis2=2)).T
            specs = [
                {"type": "gaussian", "mean": mean, "sd": spread}
                for mean, spread in zip(np.transpose(model.means_), sd, strict=True)
            ]
    elif kind == "GMMHMM" and np.shape(model.means_)[2] == 1:
        mean = np.reshape(model.means_, np.shape(model.weights_))
        sd = np.sqrt(np.reshape(model.covars_, (len(mean), -1))) * np.ones_like(mean)
        specs = [{"type": "mixture", "share": model.weights_, "mean": mean, "sd": sd}]
    else:
        raise UserError(f"no sensor type matches this {kind}")
    return {
        "states": list(states or range(model.n_components)),
        "initial": model.startprob_,
        "transitions": model.transmat_,
        "sensors": dict(zip(sensors or [f"x{i}" for i in range(len(specs))], specs, strict=True)),
    }
