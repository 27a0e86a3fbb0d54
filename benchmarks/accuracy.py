"""`fit --label` against a random forest, on the real data in STREAMFILTER_DATA."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from benchmarks.report import table
from tests.support import real_data


def _features(path, label, sensors):
    rows = pd.read_csv(path)
    hours = pd.to_datetime(rows.pop("time" if "time" in rows else "date")).dt.hour
    labels, entities = rows.pop(label), rows.pop("entity") if "entity" in rows else hours * 0
    values = (rows[sensors.split(",")] if sensors else rows).ffill().bfill()

    def average(count):
        return values.groupby(entities).transform(lambda x: x.rolling(count, 1).mean())

    return np.column_stack(
        [values, average(5), *(values - average(n) for n in (3, 12, 48)), hours]
    ), labels


def _forest(data, task):
    train, test, label, _, sensors = real_data.TASKS[task]
    forest = RandomForestClassifier(100, min_samples_leaf=3, random_state=0, n_jobs=2)
    forest.fit(*_features(data / train, label, sensors))
    rows, labels = _features(data / test, label, sensors)
    chances, truth = forest.predict_proba(rows), labels.to_numpy()[:, None] == forest.classes_
    return forest.score(rows, labels), -np.log((chances * truth).sum(axis=1).clip(1e-6)).mean()


def accuracy():
    data, results = Path(os.environ["STREAMFILTER_DATA"]), {}
    with tempfile.TemporaryDirectory() as folder:
        for task in real_data.TASKS:
            scores = real_data.labelled(data, task, Path(folder))
            results[task] = scores["accuracy"], scores["log_loss"], *_forest(data, task)
    results["mean"] = np.mean(list(results.values()), axis=0)
    rows = [
        (t, f"{a:.1%}", f"{b:.3f}", f"{c:.1%}", f"{d:.3f}") for t, (a, b, c, d) in results.items()
    ]
    table(("Data", "accuracy", "log loss", "the forest's", "its log loss"), rows)
