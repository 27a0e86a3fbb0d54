"""Decision trees as text, and as arrays for the kernel that walks them.

A tree is its nodes in preorder, with spaces between. `3<0.5` is a split: the next subtree is for
rows whose value number 3, counted from 0, is under 0.5. `12:0:3` is a leaf: each state's rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamfilter.errors import UserError, at
from streamfilter.hmm.jit import Floats, Ints, kernel

LEAF = -1
MAX_DEPTH = 1000


class Trees(NamedTuple):
    """By node. A split's first subtree begins at the next one."""

    features: Ints
    thresholds: Floats
    seconds: Ints  # where its other subtree begins; of a leaf, its row of `shares`
    first_share: Floats  # of its rows, that went to the first
    shares: Floats  # by leaf and state
    roots: Ints
    pending: Ints  # these two are a stack
    pending_weights: Floats


def read_trees(texts: Sequence[str], features: int, states: int) -> Trees:
    nodes: list[list[Any]] = []
    leaves: list[list[float]] = []
    roots = []
    for position, text in enumerate(texts):
        roots.append(len(nodes))
        with at(position):
            try:
                _read_tree(text, nodes, leaves, features, states)
            except (ValueError, IndexError) as error:
                raise UserError(f"is not a tree: {error}") from None
    if not roots:
        raise UserError("needs at least one tree")
    which, thresholds, seconds, first_share = map(np.array, zip(*nodes, strict=True))
    shares = np.array(leaves) / np.sum(leaves, axis=1, keepdims=True)
    stack = np.zeros(MAX_DEPTH + 1, np.int64), np.zeros(MAX_DEPTH + 1)
    return Trees(which, thresholds, seconds, first_share, shares, np.array(roots), *stack)


def _read_tree(
    text: str, nodes: list[list[Any]], leaves: list[list[float]], features: int, states: int
) -> None:
    open_splits: list[list[Any]] = []  # each with the rows of its first subtree, once that is read
    is_whole = False
    for token in text.split():
        feature, is_split, threshold = token.partition("<")
        if is_whole or len(open_splits) >= MAX_DEPTH:
            raise ValueError("it goes on after its end, or is too deep")
        if is_split:
            if not 0 <= int(feature) < features or float(threshold) != float(threshold):
                raise ValueError(f"{token} is no split of {features} values")
            nodes.append([int(feature), float(threshold), 0, 0.0])
            open_splits.append([nodes[-1], None])
            continue
        counts = list(map(float, token.split(":")))
        if len(counts) != states or min(counts) < 0 or not 0 < (rows := sum(counts)) < 1e100:
            raise ValueError(f"{token} is no count for each of {states} states")
        nodes.append([LEAF, 0.0, len(leaves), 0.0])
        leaves.append(counts)
        while open_splits and open_splits[-1][1] is not None:
            split, first_rows = open_splits.pop()
            rows += first_rows
            split[3] = first_rows / rows
        if open_splits:
            open_splits[-1][0][2], open_splits[-1][1] = len(nodes), rows
        is_whole = not open_splits
    if not is_whole:
        raise ValueError("it ends too soon")


@kernel
def vote(trees: Trees, rows: Floats, chances: Floats) -> None:
    """Add each tree's shares of the states. A missing value goes both ways, as the data did."""
    for root in trees.roots:  # one tree stays in the cache while all rows pass
        for row in range(len(rows)):
            node, weight, depth = root, 1.0, 0
            while True:
                feature = trees.features[node]
                if feature != LEAF:
                    value = rows[row, feature]
                    if value != value:
                        trees.pending[depth] = trees.seconds[node]
                        trees.pending_weights[depth] = weight * (1 - trees.first_share[node])
                        weight, depth = weight * trees.first_share[node], depth + 1
                    node = trees.seconds[node] if value >= trees.thresholds[node] else node + 1
                    continue
                for state in range(chances.shape[1]):
                    chances[row, state] += weight * trees.shares[trees.seconds[node], state]
                if not depth:
                    break
                depth -= 1
                node, weight = trees.pending[depth], trees.pending_weights[depth]
