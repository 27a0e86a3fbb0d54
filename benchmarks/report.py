"""Rounds and tables."""

import numpy as np

ROUNDS = 3


def interleaved(trials, rounds=ROUNDS):
    """Each trial gives some numbers. Take turns, so that drift in the machine hits all alike."""
    results = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            results[name].append(trial())
    return {name: np.median(rows, axis=0).tolist() for name, rows in results.items()}


def table(heading, rows):
    for row in (heading, ["---", *["---:"] * (len(heading) - 1)], *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
