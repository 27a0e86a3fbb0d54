"""The library against hmmlearn, and the command line on large files."""

import json
import logging
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from hmmlearn.hmm import GaussianHMM

from benchmarks.jobs import Job
from benchmarks.live import contest, source_of, timed
from benchmarks.report import interleaved, table
from streamfilter import Model
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sampling import sample_path, sample_values
from tests.support.models import T0, Bench, plan
from tests.support.processes import COMMAND, ROOT

ITERATIONS = 3


def sampled(job, steps):
    model, random = Hmm.from_document(job.filter()["model"]), np.random.default_rng(0)
    return sample_values(model, sample_path(model, steps, random), random)


def _oracle(job):
    oracle = GaussianHMM(
        job.states, implementation="scaling", init_params="", n_iter=ITERATIONS, tol=-np.inf
    )
    moves, means = job.parameters()
    oracle.startprob_, oracle.transmat_ = np.full(job.states, 1 / job.states), moves
    oracle.means_, oracle.covars_ = means.T, np.ones_like(means.T)
    return oracle


def _ratios(states, sequences):
    job, steps = Job(states=states), 200_000 if states < 64 else 100_000
    model, values = Model(job.filter()["model"]), sampled(job, steps)
    lengths = [steps // sequences] * sequences
    data = dict(zip(job.names, values.T, strict=True))
    data |= {"entity": np.repeat(np.arange(sequences), lengths)} if sequences > 1 else {}
    tasks = {  # hmmlearn has no filter; its forward pass alone is `score`
        "score": model.filter,
        "predict_proba": model.smooth,
        "predict": model.viterbi,
        "fit": partial(model.fit, iterations=ITERATIONS, tolerance=0),
    }
    for theirs, ours in tasks.items():
        ours(data)
        seconds = interleaved(
            {
                "ours": lambda ours=ours: [timed(partial(ours, data))],
                "theirs": lambda theirs=theirs: [
                    timed(partial(getattr(_oracle(job), theirs), values, lengths))
                ],
            }
        )
        yield f"{seconds['theirs'][0] / seconds['ours'][0]:.1f}"


def library():
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    rows = [
        (f"{states} states, {name}", *_ratios(states, sequences))
        for name, sequences in (("one sequence", 1), ("10,000 sequences", 10_000))
        for states in (2, 8, 24, 64)
    ]
    table(("× hmmlearn", "filter", "smooth", "Viterbi", "fit"), rows)


def _command(*arguments):
    """Its seconds and peak megabytes."""
    began = time.perf_counter()
    process = psutil.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    peak = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    assert process.returncode == 0
    return time.perf_counter() - began, peak / 1e6


def files():
    job, rows = Job(), []
    with tempfile.TemporaryDirectory() as folder:
        model, path = Path(folder) / "model.yaml", Path(folder) / "data.csv"
        model.write_text(json.dumps(job.filter()["model"]))
        for count in (10**3, 10**6, 10**7):
            frame = pd.DataFrame(sampled(job, count).round(3), columns=job.names)
            frame.assign(time=T0 - 10**7 + np.arange(count)).to_csv(path, index=False)
            results = [
                _command("replay", model, path),
                _command("replay", model, path, "--time", "time"),
                _command(
                    "fit",
                    path,
                    "--model",
                    model,
                    "--iterations",
                    5,
                    "-o",
                    Path(folder) / "out.yaml",
                ),
            ]
            rows.append(
                (f"{count:,}", *(f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in results))
            )
    table(("Rows of CSV", "`replay`", "`replay --time`", "`fit`, 5 iterations"), rows)


def starts():
    def until_ready(name):
        began = time.perf_counter()
        with contest(name, "home"):
            return [time.perf_counter() - began]

    def first_ever(name):
        """A copy of the source, so that no kernel is found beside it."""
        with tempfile.TemporaryDirectory() as folder:
            unwanted = shutil.ignore_patterns("kernels-*")
            shutil.copytree(
                source_of(name) / "streamfilter", f"{folder}/streamfilter", ignore=unwanted
            )
            began = time.perf_counter()
            with contest(name, "home", source=folder):
                return [time.perf_counter() - began]

    trials = {
        "`--help`": partial(_command, "--help"),
        "`check`": partial(_command, "check", ROOT / "config/pump.yaml"),
        "`run`, until ready": partial(until_ready, "streamfilter"),
        "the release, until ready": partial(until_ready, "release"),
        "the gmqtt script, until ready": partial(until_ready, "gmqtt"),
    }
    firsts = {
        "the first `run` ever": partial(first_ever, "streamfilter"),
        "the release's first": partial(first_ever, "release"),
    }
    results = interleaved(trials, 5) | interleaved(firsts)
    table(("Start", "seconds"), [(name, f"{row[0]:.2f}") for name, row in results.items()])


def gaps():
    job, rows = Job(timed=True), []
    for name, hold in (("in silence", "1s"), ("with values held", "forever")):
        model = job.filter()["model"]
        for sensor in model["sensors"].values():
            sensor["hold"] = hold
        readings = [
            (f"in/{i}", dict(zip(job.names, row, strict=True)), False)
            for i, row in enumerate(sampled(Job(), 1000).tolist())
        ]
        bench = Bench(plan(model))
        bench.send_all(readings)
        costs = interleaved(
            {
                seconds: lambda seconds=seconds, engine=bench.engine: [
                    timed(partial(engine.project, np.arange(1000), (T0 + seconds) * 1e6))
                ]
                for seconds in (60, 86400, 365 * 86400)
            }
        )
        rows.append((name, *(f"{cost * 1000:.0f}" for (cost,) in costs.values())))
    table(("µs to cross a gap of 1 s steps", "a minute", "a day", "a year"), rows)
