"""Scoring filtered beliefs against known states."""

import msgspec
import numpy as np

from streamfilter.data.source import Source
from streamfilter.errors import UserError
from streamfilter.hmm.jit import Floats
from streamfilter.offline.playback import Playback

FLOOR = 1e-6


class Scores(msgspec.Struct):
    rows: int
    accuracy: float  # of the most probable state
    state_accuracy: float  # of the published state, which waits for `switch_at` and the like
    brier: float
    log_loss: float
    switches: int
    label_switches: int
    confusion: dict[str, dict[str, int]]  # label, then most probable state

    def __str__(self) -> str:
        width = max(len(str(self.rows)), *map(len, self.confusion)) + 2
        table: list[list[object]] = [
            ["", *self.confusion],
            *([label, *row.values()] for label, row in self.confusion.items()),
        ]
        return "\n".join(
            [
                f"rows      {self.rows:,}",
                f"accuracy  {self.accuracy:.2%} (published state: {self.state_accuracy:.2%})",
                f"brier     {self.brier:.4f}",
                f"log loss  {self.log_loss:.4f}",
                f"switches  {self.switches:,} (the labels have {self.label_switches:,})",
                "",
                "confusion: a row for each label, a column for each most probable state",
                *("".join(f"{cell:>{width}}" for cell in row) for row in table),
            ]
        )


def losses(chances: Floats) -> Floats:
    """The log loss of the probabilities given to the truth."""
    return -np.log(np.maximum(chances, FLOOR))


def evaluate(source: Source) -> Scores:
    rows, states = source.whole(), source.model.published.names
    assert rows.labels is not None
    summaries, beliefs = Playback(source).reports(rows)
    order = np.argsort(rows.entities, kind="stable")
    order = order[(rows.labels[order] >= 0) & (summaries["step"][order] > 0)]
    if not len(order):
        raise UserError(f"no row has a label in the column {source.label!r}")
    labels, said, beliefs = rows.labels[order], summaries["state"][order], beliefs[order]
    chances = beliefs[np.arange(len(labels)), labels]
    confusion = np.zeros((len(states), len(states)), np.int64)
    np.add.at(confusion, (labels, beliefs.argmax(axis=1)), 1)
    same_entity = np.diff(rows.entities[order]) == 0
    return Scores(
        rows=len(labels),
        accuracy=float(confusion.trace() / len(labels)),
        state_accuracy=float((said == labels).mean()),
        brier=float(((beliefs**2).sum(axis=1) - 2 * chances + 1).mean()),
        log_loss=float(losses(chances).mean()),
        switches=int(np.count_nonzero(np.diff(said) * same_entity)),
        label_switches=int(np.count_nonzero(np.diff(labels) * same_entity)),
        confusion={
            label: dict(zip(states, row, strict=True))
            for label, row in zip(states, confusion.tolist(), strict=True)
        },
    )
