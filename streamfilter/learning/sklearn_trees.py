"""scikit-learn's fitted trees, as the text that a `forest` holds."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamfilter.errors import UserError
from streamfilter.hmm.jit import Floats, Ints


def tree_text(tree: Any, states: Ints, count: int, split: Callable[[int, float], str]) -> str:
    """`states` has the state of each of the tree's classes."""
    rows = np.zeros((tree.node_count, count))
    rows[:, states] = tree.value[:, 0] * tree.weighted_n_node_samples[:, None]
    first, second = tree.children_left.tolist(), tree.children_right.tolist()
    features, thresholds = tree.feature.tolist(), tree.threshold.tolist()
    tokens, stack = [], [0]
    while stack:
        node = stack.pop()
        if first[node] < 0:
            tokens.append(":".join(f"{each:.9g}" for each in rows[node].tolist()))
        else:
            tokens.append(split(features[node], thresholds[node]))
            stack += [second[node], first[node]]
    return " ".join(tokens)


def forest_document(forest: Any, names: Sequence[str] | None) -> dict[str, Any]:
    """Of a user's own classifier, which it follows exactly."""
    estimators = getattr(forest, "estimators_", [forest])
    if not hasattr(forest, "classes_") or not all(hasattr(each, "tree_") for each in estimators):
        raise UserError("needs a fitted random forest, extra-trees or decision tree classifier")
    names = list(names or getattr(forest, "feature_names_in_", ()))
    if len(names) != forest.n_features_in_:
        raise UserError(f"must name the forest's {forest.n_features_in_} features", "sensors")
    count = len(forest.classes_)
    trees = [tree_text(each.tree_, np.arange(count), count, _exact) for each in estimators]
    prior: Floats = np.mean([each.tree_.value[0, 0] for each in estimators], axis=0)
    return {"type": "forest", "of": list(map(str, names)), "prior": prior.tolist(), "trees": trees}


def _exact(feature: int, threshold: float) -> str:
    """scikit-learn asks whether a value, rounded to single precision, is at most the threshold."""
    below = np.float32(threshold)
    below = np.nextafter(below, np.float32(-np.inf)) if float(below) > threshold else below
    return f"{feature}<{(float(below) + float(np.nextafter(below, np.float32(np.inf)))) / 2!r}"
