"""`streamfilter export`"""

import logging
import math
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from streamfilter.clock import now
from streamfilter.config import Config, load_config
from streamfilter.data.recording import Recording
from streamfilter.durations import parse_duration
from streamfilter.errors import UserError, at, in_file
from streamfilter.history import queries, tables
from streamfilter.messages.plan import Plan
from streamfilter.store import files
from streamfilter.store.held import history_in
from streamfilter.store.rows import FORMAT

log = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    config, target = load_config(options.config), options.output
    with at("--since"):
        since = now() - parse_duration(options.since) if options.since else -math.inf
    with in_file(target), TemporaryDirectory(dir=target.parent) as folder:
        if target.suffix.lower() not in (".csv", ".jsonl", ".ndjson"):
            raise UserError("must end in .csv or .jsonl")
        rows, labels = export(config, config.plan(options.filter), Path(folder, target.name), since)
        Path(folder, target.name).replace(target)
    log.info("wrote %s rows to %s, of which %s have a label", f"{rows:,}", target, f"{labels:,}")


def export(config: Config, plan: Plan, path: Path, since: float = -math.inf) -> tuple[int, int]:
    """Entity by entity. Returns how many rows there are, and how many have a label."""
    labels = 0
    with files.reading(config.store):
        config.store.stat()  # for its error
        with (
            history_in(config.store) as connection,
            closing(Recording(path, plan.model, ["label"])) as recording,
        ):
            is_current = files.ask(connection, "PRAGMA user_version") == FORMAT
            for entity in sorted(tables.entities_of(connection, plan.name) if is_current else ()):
                parts = tables.read(connection, plan.name, entity, since)
                rows = queries.rows(parts, plan.model, since)
                labels += sum("label" in row for _, row in rows)
                recording.add_rows(entity, rows)
        if not recording.rows:
            raise UserError(f"has no history of {plan.name} in that time; see `history`")
    return recording.rows, labels
