"""Growing a forest. Only this module needs scikit-learn."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from streamfilter.hmm.chain import normalised
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.sensors.forest import log_ratios, with_least
from streamfilter.learning.features import Evidence
from streamfilter.learning.folds import FOLDS, Folds
from streamfilter.learning.sklearn_trees import tree_text

log = logging.getLogger(__name__)

TREES, LEAVES, ROWS_IN_A_LEAF = 40, 300, 3  # in each of two sets
MOST_ROWS = 40_000


class Grove:
    """Levels drift between seasons, so one of its two sets of trees is blind to them."""

    def __init__(self, evidence: Evidence, states: int, seed: int) -> None:
        assert evidence.data.labels is not None
        self._labels, self._states, self._seed = evidence.data.labels, states, seed
        features = evidence.features
        self.names = [n for n in features if np.nanstd(np.append(evidence.column(n), 0)) > 0]
        waits = [i for i, n in enumerate(self.names) if "since" in (features[n].signal or ())]
        self._least = waits if len(waits) > 1 else []
        columns = np.column_stack([evidence.column(name) for name in self.names])
        table = with_least(columns, self._least)
        # Splits are drawn evenly from a value's range, which for a wait should be its logarithm's.
        self._is_wait = np.isin(np.arange(table.shape[1]), waits)
        table[:, waits] = np.log1p(table[:, waits])
        self._centres = np.nanmean(table, axis=0)
        self._scales = np.nanstd(table, axis=0) + 1e-12
        self._table = ((table - self._centres) / self._scales).astype(np.float32)
        levels = [i for i, name in enumerate(self.names) if features[name].is_level]
        everything = np.arange(table.shape[1])
        steady = np.setdiff1d(everything, levels)
        self._views = [everything, steady if len(steady) else everything]
        counts = np.bincount(self._labels[self._labels >= 0], minlength=states)
        self.prior = normalised(counts.astype(np.float64) + 1)

    def held_out_scores(self, folds: Folds) -> Floats:
        chances = np.zeros((len(self._labels), self._states))
        for number, held_out in enumerate(folds, 1):
            for view, forest in self._grown(~held_out):
                found = forest.predict_proba(self._table[held_out][:, view])
                chances[np.ix_(held_out, forest.classes_)] += found
            log.info("grew forest %d of %d", number, FOLDS)
        return log_ratios(normalised(chances), self.prior)

    def document(self) -> tuple[dict[str, Any], dict[str, float]]:
        """The sensor, grown on all the data, and how much each feature counts in it."""
        trees, importances = [], np.zeros(self._table.shape[1])
        for view, forest in self._grown(np.ones(len(self._labels), np.bool_)):
            importances[view] += forest.feature_importances_ / 2
            split, classes = self._splitter(view), forest.classes_
            trees += [tree_text(t.tree_, classes, self._states, split) for t in forest.estimators_]
        least = {"least": [self.names[i] for i in self._least]} if self._least else {}
        sensor = {"type": "forest", "of": self.names, "prior": self.prior.tolist(), "trees": trees}
        return sensor | least, dict(zip(self.names, importances.tolist(), strict=False))

    def _splitter(self, view: Ints) -> Callable[[int, float], str]:
        def split(position: int, threshold: float) -> str:
            feature = view[position]
            value = self._centres[feature] + np.clip(threshold, -1e9, 1e9) * self._scales[feature]
            if self._is_wait[feature]:
                return f"{feature}<{np.expm1(min(value, 50)):.4g}"
            return f"{feature}<{round(value, 3 - int(np.log10(self._scales[feature]) // 1)):.12g}"

        return split

    def _grown(self, steps: Flags) -> list[tuple[Ints, Any]]:
        from sklearn.ensemble import ExtraTreesClassifier  # type: ignore[import-untyped]

        rows = np.flatnonzero(steps & (self._labels >= 0))
        rows = rows[:: len(rows) // MOST_ROWS + 1]

        def grow(position: int) -> tuple[Ints, Any]:
            view = self._views[position]
            forest = ExtraTreesClassifier(
                TREES,
                min_samples_leaf=ROWS_IN_A_LEAF,
                max_leaf_nodes=LEAVES,
                max_features=0.3,
                random_state=self._seed + position,
            )
            return view, forest.fit(self._table[rows][:, view], self._labels[rows])

        with ThreadPoolExecutor(2) as threads:
            return list(threads.map(grow, range(2)))
