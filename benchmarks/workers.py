"""One Kafka worker on the standard job."""

import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.jobs import Job
from benchmarks.live import megabytes, source_of
from benchmarks.report import interleaved, table
from tests.support.kafka import WORKER, Cluster
from tests.support.processes import Daemon

MESSAGES = 50_000


def _rate(name):
    job, is_bare = Job(), name == "a bare Quix application"
    with tempfile.TemporaryDirectory() as folder, Cluster() as cluster:
        config = {"kafka": cluster.section, "filters": {"f": job.filter()}}
        command = [sys.executable, "-m", "benchmarks.bare_quix"] if is_bare else WORKER
        worker = Daemon(Path(folder), config, ready=False, command=command, cwd=source_of(name))
        stream = job.stream()
        try:
            worker.start()
            for count in (job.entities, MESSAGES):  # the first round creates the entities
                records, beliefs = list(islice(stream, count)), 0
                began = time.perf_counter()
                cluster.send(records)
                while beliefs < count:
                    assert time.perf_counter() < began + 180, worker.log
                    beliefs += sum(topic.endswith("/belief") for topic, _ in cluster.read())
            return MESSAGES / (time.perf_counter() - began), megabytes(worker)
        finally:
            worker.kill()


def kafka():
    names = "streamfilter", "release", "a bare Quix application"
    results = interleaved({name: partial(_rate, name) for name in names})
    rows = [(name, f"{rate:,.0f}", f"{size:.0f}") for name, (rate, size) in results.items()]
    table(("One Kafka worker", "messages/s", "MB"), rows)
