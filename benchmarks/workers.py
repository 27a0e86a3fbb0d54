"""One Kafka worker on the standard job."""

import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks.jobs import Job
from benchmarks.live import megabytes
from benchmarks.report import table
from tests.support.kafka import WORKER, Cluster
from tests.support.processes import ROOT, Daemon


def kafka():
    job = Job()
    with tempfile.TemporaryDirectory() as folder, Cluster() as cluster:
        config = {"kafka": cluster.section, "filters": {"f": job.filter()}}
        worker, stream = Daemon(Path(folder), config, command=WORKER, cwd=ROOT), job.stream()
        try:
            worker.start()
            rates = []
            for _ in range(4):  # the first round creates the entities
                began, beliefs = time.perf_counter(), 0
                cluster.send(islice(stream, job.entities))
                while beliefs < job.entities:
                    assert time.perf_counter() < began + 120
                    beliefs += sum(topic.endswith("/belief") for topic, _ in cluster.read())
                rates.append(beliefs / (time.perf_counter() - began))
            table(
                ("Kafka", "messages/s", "MB"),
                [("one worker", f"{sorted(rates[1:])[1]:,.0f}", f"{megabytes(worker):.0f}")],
            )
        finally:
            worker.kill()
