"""Scores on the real data, through the command line. Tests and benchmarks share them."""

import json

import numpy as np
import pandas as pd

from streamfilter.config import load_config
from tests.support.appliances import (
    MINUTE,
    delays,
    every,
    loads_in,
    read_power,
    timer_errors,
    watch,
)
from tests.support.processes import ROOT, cli, json_lines

# Each one's preset, its state, and the longest pause that is bridged in labelling its loads.
MACHINES = {
    "washer-b": ("washer", "washing", 8 * MINUTE),
    "dryer": ("dryer", "drying", 2 * MINUTE),  # so tumbling against creases is no part of a load
    "dishwasher-b": ("dishwasher", "washing", 35 * MINUTE),
    "dishwasher-c": ("dishwasher", "washing", 35 * MINUTE),
}


def minutes_left(data, machine, folder, share=0.5, seconds=10):
    """Fitted on the first days: its mean error, a timer's, and how the later loads finish.

    Each error is given twice: on all loads, and on those whose ends the recording shows.
    """
    preset, state, pause = MACHINES[machine]
    times, watts = read_power(data / f"tracebase/{machine}.csv")
    days = np.unique(times // 86400)
    is_early = times // 86400 < days[round(len(days) * share)]
    early, later = ((times[part], watts[part]) for part in (is_early, ~is_early))
    table = dict(zip(("time", "power"), every(seconds, *early), strict=True))
    pd.DataFrame(table).to_csv(folder / "early.csv", index=False)
    start, fitted = ROOT / f"config/{preset}.yaml", folder / f"{machine}-{share}-{seconds}.yaml"
    cli(
        "fit",
        folder / "early.csv",
        "--model",
        start,
        "--stages",
        state,
        "--as-config",
        "-o",
        fitted,
    )
    past, loads = loads_in(*early, pause), loads_in(*later, pause)
    told = every(seconds, *later)
    changes, left = watch(load_config(fitted).plan(None), *told)
    errors = [timer_errors(told[0], left, load, past) for load in loads]
    whole = [
        each
        for each, (began, end) in zip(errors, loads, strict=True)
        if all((abs(later[0] - at) < MINUTE).any() for at in (began - MINUTE, end + MINUTE))
    ]
    once = [found[0] / MINUTE for found in delays(changes, loads) if len(found) == 1]
    on_all, on_whole = (np.hstack(some).mean(axis=1) for some in (errors, whole))
    return on_all, on_whole, len(once), len(loads), np.median(once)


def remaining_life(data, folder, fold=0):
    """RMSE and coverage on a third of the engines, left out, at every cycle from the 31st."""
    table = pd.read_csv(data / "cmapss/engines.csv")
    is_left_out = table["entity"] % 3 == fold
    table[~is_left_out].to_csv(folder / "train.csv", index=False)
    (table := table[is_left_out]).to_csv(folder / "test.csv", index=False)
    cli("fit", folder / "train.csv", "--wear", "-o", folder / "wear.yaml")
    beliefs = json_lines(
        cli("replay", folder / "wear.yaml", folder / "test.csv", "--until", "failed").stdout
    )
    counts = (table.groupby("entity").cumcount() >= 30).to_numpy()
    low, median, high = np.array([list(b["until"]["failed"].values()) for b in beliefs])[counts].T
    truth = table.groupby("entity").cumcount(ascending=False).to_numpy()[counts]
    errors = np.minimum(median, 125) - np.minimum(truth, 125)
    return np.sqrt(np.mean(errors**2)), np.mean((low <= truth) & (truth <= high))


def alarms(data, folder):
    """From each run's first 400 rows, on the rest: F1, and the share of normal rows that alarm."""
    table = pd.concat(pd.read_csv(data / f"skab/{part}.csv") for part in ("train", "test"))
    truth, is_later = table.pop("label") == 1, table.groupby("entity").cumcount() >= 400
    table[~is_later].to_csv(folder / "first.csv", index=False)
    table.to_csv(folder / "all.csv", index=False)
    cli("fit", folder / "first.csv", "--normal", 400, "-o", folder / "normal.yaml")
    beliefs = json_lines(cli("replay", folder / "normal.yaml", folder / "all.csv").stdout)
    said, truth = np.array([b["state"] == "abnormal" for b in beliefs])[is_later], truth[is_later]
    return 2 * (said & truth).sum() / (said.sum() + truth.sum()), said[~truth].mean()


# Each task's training and test files, its label, its step, and any choice of sensors.
TASKS = {
    "occupancy": ("occupancy/datatraining.txt", "occupancy/datatest.txt", "Occupancy", "1m", None),
    "the same without light": (
        *("occupancy/datatraining.txt", "occupancy/datatest.txt", "Occupancy", "1m"),
        "Temperature,Humidity,CO2,HumidityRatio",
    ),
    "robod room 1": ("robod/room1-train.csv", "robod/room1-test.csv", "label", "5m", None),
    "robod room 2": ("robod/room2-train.csv", "robod/room2-test.csv", "label", "5m", None),
    "kasteren": ("kasteren/train.csv", "kasteren/test.csv", "label", "1m", None),
    "skab": ("skab/train.csv", "skab/test.csv", "label", "1s", None),
}


def labelled(data, task, folder, *options):
    """Fits `model.yaml` in the folder. Returns its scores on the test part."""
    train, test, label, step, sensors = TASKS[task]
    options += ("--sensors", sensors) if sensors else ()
    cli(
        "fit", data / train, "--label", label, "--step", step, *options, "-o", folder / "model.yaml"
    )
    return json.loads(
        cli("evaluate", folder / "model.yaml", data / test, "--label", label, "--json").stdout
    )
