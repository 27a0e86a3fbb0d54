"""The daemon against hand-written clients."""

import io
import json
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import islice, product
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.driver import Driver, Packets
from benchmarks.jobs import Flat, Forest, Gateway, Hurried, Job, Senml, Sparkplug, Staged
from benchmarks.report import interleaved, table
from tests.support.processes import ROOT, Daemon, Mosquitto, Process

PEERS = ("gmqtt", "paho", "aiomqtt")
RELEASE = "b8a005b"
SECONDS, TRICKLE_SECONDS = 2.0, 120
JOBS = {
    "standard": Job(),
    "timed, with holds": Job(timed=True),
    "stamped": Job(form="stamped"),
    "nested fields": Job(form="nested"),
    "bare payloads": Job(form="bare"),
    "the flat preset": Flat(),
    **{
        f"{name}, {readings} to a message": kind(readings=readings)
        for name, kind in {"each": Gateway, "SenML": Senml, "Sparkplug": Sparkplug}.items()
        for readings in (1, 10)
    },
    "a fitted forest": Forest(messages=200_000),
}
SHAPES = {
    "standard": Job(),
    "500 inputs": Job(inputs=500),
    "5,000 inputs": Job(inputs=5000),
    "50 sensors": Job(sensors=50, messages=100_000),
    "500 sensors": Job(sensors=500, entities=1000, messages=20_000),
    "80 states": Job(states=80, entities=1000, messages=100_000),
    "200 states": Job(states=200, entities=1000, messages=50_000),
    "20 stages, with `until`": Staged(states=20, entities=1000, messages=200_000),
    "200 stages, with `until`": Staged(states=200, entities=1000, messages=100_000),
    "payloads of 10 kB": Job(padding=10_000, entities=1000, messages=50_000),
    "payloads of 100 kB": Job(padding=100_000, entities=100, messages=5000),
    "one entity": Job(entities=1, messages=200_000),
    "one entity, stamped": Hurried(entities=1, form="stamped", messages=200_000),
    "the same, every other 31 ms late": Hurried(
        entities=1, form="stamped", messages=200_000, lateness=0.031
    ),
    "every message a new entity": Job(entities=400_000),
    "`lag: 10` and `reach`": Job(keys={"lag": 10, "reach": ["s7"]}),
    "`lag: 100`": Job(entities=1000, messages=100_000, keys={"lag": 100}),
}
MILLION = Job(entities=10**6, messages=2 * 10**6, keys={"reach": ["s7"]})
ALL = (
    JOBS
    | SHAPES
    | {"home": Job(entities=20, messages=1000)}
    | {"million": MILLION, "100,000 held": replace(JOBS["timed, with holds"], entities=100_000)}
)


@cache
def packets(job, version):
    return Packets(ALL[job].stream(), version, ALL[job].readings)


def source_of(contestant):
    """`python -m` takes the package from the folder that it runs in."""
    folder = ROOT / f".bench-{RELEASE}" if contestant == "release" else ROOT
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


@contextmanager
def contest(name, job="standard", mosquitto=None, source=None):
    """A contestant that is online, and the driver that feeds it."""
    with ExitStack() as stack:
        # Beside the source, as the usual temporary folder may be in memory, where syncing is free.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT, prefix=".bench-")))
        if mosquitto is None:
            server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            port = server.getsockname()[1]
        else:
            settings = f"allow_anonymous true\nmax_inflight_messages 0\n{mosquitto}"
            broker = Mosquitto(folder, settings).start()
            stack.callback(broker.kill)
            port = broker.port
            driver = Driver.through(port)
        if name.startswith(("streamfilter", "release")):
            where = {"url": f"127.0.0.1:{port}", "protocol": "3.1.1" if "aiomqtt" in name else "5"}
            config = {"broker": where, "filters": ALL[job].filters()}
            process = Daemon(folder, config, ready=False, cwd=source or source_of(name))
        else:
            process = Process(
                [sys.executable, "-m", "benchmarks.peers", name, port], folder / "log", cwd=ROOT
            )
        stack.callback(process.start().kill)
        if mosquitto is None:
            server.settimeout(180)
            driver = Driver(server.accept()[0])
            process.server = server
        stack.callback(driver.connection.close)
        driver.wait_until_online()
        yield process, driver, packets(job, driver.version)


def megabytes(process):
    return psutil.Process(process.process.pid).memory_info().rss / 1e6


def rate(name, job="standard", mosquitto=None):
    with contest(name, job, mosquitto) as (process, driver, prepared):
        if ALL[job].entities < prepared.count:
            driver.flood(
                prepared, max(ALL[job].entities, 1000)
            )  # every entity exists before timing
        return driver.flood(prepared, prepared.count, SECONDS), megabytes(process)


def throughput():
    names = ["streamfilter", "release", *PEERS, "echo", "streamfilter on aiomqtt"]
    for title, mosquitto in (("Behind the stand-in", None), ("Through Mosquitto", "")):
        results = interleaved({name: partial(rate, name, mosquitto=mosquitto) for name in names})
        fastest = max(results[peer][0] for peer in PEERS)
        rows = [
            (name, f"{r:,.0f}", f"{r / fastest:.2f}", f"{memory:.0f}")
            for name, (r, memory) in results.items()
        ]
        table((title, "messages/s", "× fastest peer", "MB"), rows)


def _against_standard(jobs, rounds):
    results = interleaved({job: partial(rate, "streamfilter", job) for job in jobs}, rounds)
    rows = [
        (job, f"{r:,.0f}", f"{r / results['standard'][0]:.2f}") for job, (r, _) in results.items()
    ]
    table(("Job", "readings/s", "× standard"), rows)


def jobs():
    _against_standard(JOBS, 3)


def shapes():
    _against_standard(SHAPES, 1)


def round_trips(name):
    with contest(name, mosquitto="set_tcp_nodelay true") as (_, driver, prepared):
        driver.flood(prepared, 10_000)
        trips = [driver.trickle(prepared, *pace) for pace in ((200, 4), (10_000, 2))]
        return [np.quantile(each, level) * 1000 for each in trips for level in (0.5, 0.99)]


def latency():
    results = interleaved(
        {name: partial(round_trips, name) for name in ("streamfilter", "release", *PEERS, "echo")}
    )
    heading = ("Round trip, ms", "200/s median", "200/s 99%", "10,000/s median", "10,000/s 99%")
    table(heading, [(name, *(f"{ms:.2f}" for ms in row)) for name, row in results.items()])


def _megabytes_a_day(name, job):
    """Of one message every 2 s, through Mosquitto."""
    with contest(name, "home", mosquitto="") as (daemon, driver, prepared):
        driver.flood(prepared, 100)
        stream = islice(ALL["home"].stream(), 100, None)
        if job == "unused":
            stream = ((topic, b'{"battery":97}') for topic, _ in stream)
        counters = psutil.Process(daemon.process.pid).io_counters
        for count, message in enumerate(islice(stream, 10 + TRICKLE_SECONDS // 2)):
            if count == 10:
                before = counters().write_bytes
            driver.send(message, seconds=2)
        return (counters().write_bytes - before) * 86400 / TRICKLE_SECONDS / 1e6


def wear():
    """All at once, since they mostly wait."""
    trials = list(product(("streamfilter", "release"), ("used", "unused")))
    packets("home", 4), source_of("release")
    with ThreadPoolExecutor(len(trials)) as pool:
        found = [f"{size:,.0f}" for size in pool.map(_megabytes_a_day, *zip(*trials, strict=True))]
    table(
        ("MB written a day", "readings", "messages that no input uses"),
        [("streamfilter", *found[:2]), ("release", *found[2:])],
    )


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def _million():
    with contest("streamfilter", "million") as (daemon, driver, prepared):
        driver.flood(prepared, 10**6)
        messages, memory = driver.flood(prepared, prepared.count), megabytes(daemon)
        scrape = median(timed(partial(daemon.get, "/metrics")) for _ in range(5))
        daemon.kill()
        restart = timed(
            lambda: daemon.start() and Driver(daemon.server.accept()[0]).wait_until_online()
        )
        assert daemon.api("/f/e999999")["step"] == 2
        return messages, memory, scrape * 1000, restart


def _longest_wait(driver, seconds, sign):
    deadline = time.monotonic() + seconds
    return 1000 * max(iter(lambda: time.monotonic() < deadline and driver.probe(sign), False))


def _reload():
    """With other parameters, and then with one more state."""
    with contest("streamfilter", "million") as (daemon, driver, prepared):
        driver.flood(prepared, 10**6)
        config, waits = json.loads(daemon.path.read_text()), []
        changed = MILLION.filter()
        changed["model"]["sensors"]["x0"]["sd"] = [2] * MILLION.states
        for count, entry in enumerate((changed, replace(MILLION, states=9).filter()), 1):
            daemon.configure(config | {"filters": {"f": entry}})
            daemon.process.send_signal(signal.SIGHUP)
            waits.append(_longest_wait(driver, 12, "beliefs"))
            assert daemon.log.count("reloaded") == count
        return waits


def _stall():
    """With every entity due at every step, the timer never rests."""
    with contest("streamfilter", "100,000 held") as (_, driver, prepared):
        driver.flood(prepared, 100_000)
        return [_longest_wait(driver, 6, "acknowledged")]  # as beliefs never stop


def scale():
    results = interleaved(
        {
            "small": partial(rate, "streamfilter"),
            "million": _million,
            "stall": _stall,
            "reload": _reload,
        }
    )
    messages, memory, scrape, restart = results["million"]
    table(
        ("At scale", ""),
        [
            (
                "a million entities: messages/s",
                f"{messages:,.0f} ({messages / results['small'][0]:.2f} × standard)",
            ),
            ("a million entities: memory", f"{memory:.0f} MB"),
            ("a million entities: a scrape", f"{scrape:.0f} ms"),
            ("a million entities: ready again after `kill -9`", f"{restart:.1f} s"),
            (
                "longest wait for a message while the timer sweeps 100,000 held entities",
                f"{results['stall'][0]:.0f} ms",
            ),
            (
                "the same while a million reload: other parameters; another state",
                "{:.0f} ms; {:.0f} ms".format(*results["reload"]),
            ),
        ],
    )
