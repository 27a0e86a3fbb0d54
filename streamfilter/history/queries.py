"""One entity's history, as the API and `export` give it."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfilter.durations import SECOND
from streamfilter.engine.events import ABSENT, Kind
from streamfilter.engine.layout import Meaning
from streamfilter.history.entries import Entries, Form, Note
from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.values import Vocabulary
from streamfilter.messages.publishing.changes import ChangeMessage
from streamfilter.messages.publishing.encode import UNKNOWN_STATE

log = logging.getLogger(__name__)

MOST_POINTS = 1500


def joined(parts: Iterable[Entries]) -> Iterator[tuple[Form, NDArray[Any]]]:
    for form, alike in groupby(parts, lambda part: part.form):
        yield form, np.concatenate([part.table for part in alike])


def changes(parts: Iterable[Entries], entity: str, since: float) -> list[ChangeMessage]:
    found = []
    for form, table in joined(parts):
        states, own = [*form.states, UNKNOWN_STATE], table[table["kind"] == Note.CHANGE]
        found += [
            ChangeMessage(entity, states[old], states[new], time / SECOND, lasted / SECOND)
            for time, new, old, lasted in own[["time", "state", "before", "length"]].tolist()
            if time >= since
        ]
    return found


def course(parts: list[Entries], entity: str, since: float) -> dict[str, Any]:
    """For drawing. Each series is pairs of time and value, from the last one before `since`."""
    series: dict[str, dict[str, list[Any]]] = {"beliefs": {}, "readings": {}}
    marks: list[dict[str, Any]] = []
    words = {}
    for form, unordered in joined(parts):
        table = unordered[np.argsort(unordered["time"], kind="stable")]
        times, is_reading = table["time"], table["kind"] == Kind.READING
        for name, shares in zip(form.states, table["belief"].T.astype(np.float64), strict=True):
            known = ~np.isnan(shares)
            series["beliefs"].setdefault(name, []).extend(
                _points(times[known], shares[known].round(3), since, peaks=False)
            )
        for column, values in zip(form.columns, table["values"].T, strict=True):
            known, name = is_reading & (values != ABSENT), f"{column.channel} {column.part}".strip()
            series["readings"].setdefault(name, []).extend(
                _points(times[known], values[known], since, peaks=True)
            )
            words[name] = column.words
        for kind in (Note.LABEL, Note.OUTAGE, Kind.RESET):
            own = table[(table["kind"] == kind) & (times + table["length"] >= since)][-MOST_POINTS:]
            marks += [
                {"kind": kind.name.lower(), "time": time / SECOND, "length": length / SECOND}
                | ({"state": form.states[state]} if kind == Note.LABEL else {})
                for time, length, state in own[["time", "length", "state"]].tolist()
            ]
    told = changes(parts, entity, since)[-MOST_POINTS:]
    return {**series, "words": words, "marks": marks, "changes": told}


def _points(times: Floats, values: Floats, since: float, *, peaks: bool) -> list[Any]:
    """At most so many. With `peaks`, each stretch that is thinned keeps its lowest and highest."""
    first = max(int(np.searchsorted(times, since)) - 1, 0)
    kept = np.arange(first, len(times))
    if (size := len(kept) * 2 // MOST_POINTS) > 1:
        blocks = kept[len(kept) % size :].reshape(-1, size)
        inner = np.nan_to_num(values[blocks])
        picks = (inner.argmin(axis=1), inner.argmax(axis=1)) if peaks else (0, size // 2)
        kept = np.unique([kept[0], kept[-1], *np.concatenate([blocks[:, 0] + p for p in picks])])
    return list(zip((times[kept] / SECOND).tolist(), values[kept].tolist(), strict=True))


def rows(parts: Iterable[Entries], model: Hmm, since: float) -> list[tuple[float, dict[str, Any]]]:
    """As a data file has them, each with its time, for the model as it is now."""
    found: list[tuple[float, dict[str, Any]]] = []
    spans = []
    for form, table in joined(parts):
        renamed = _as_named_now(form.states, model.published)
        states = list(renamed.values())
        labels = table[table["kind"] == Note.LABEL][["time", "length", "state"]].tolist()
        spans += [(start, start + length, states[state]) for start, length, state in labels]
        events = table[(table["kind"] < Note.CHANGE) & (table["time"] >= since)]
        for time, kind, undated, state, *_, values in events.tolist():
            row = _shown(form.columns, values, model, renamed)
            if kind == Kind.SET and states[state] in model.published:
                row["_event"] = f"set {states[state]}"
            elif kind not in (Kind.READING, Kind.SET) or undated:
                row["_event"] = "retained" if kind == Kind.READING else Kind(kind).name.lower()
            found.append((time, row))
    spans = [(max(start, since), end, state) for start, end, state in spans if end >= since]
    if gone := Counter(state for *_, state in spans if state not in model.published):
        lost = ", ".join(f"{count} of {state!r}" for state, count in gone.items())
        log.warning("leaving out labels of states that the model no longer has: %s", lost)
    spans = [span for span in spans if span[2] not in gone]
    return _labelled(found, spans, is_timed=bool(model.step))


def _as_named_now(states: list[str], published: Vocabulary) -> dict[str, str]:
    """If one state is gone and one is new, it was renamed."""
    gone = [name for name in states if name not in published]
    former = Vocabulary("state", states)
    new = [name for name in published.names if name not in former]
    renamed = {gone[0]: new[0]} if len(gone) == len(new) == 1 else {}
    return {name: renamed.get(name, name) for name in states}


def _shown(
    columns: list[Meaning], values: Floats, model: Hmm, renamed: dict[str, str]
) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for column, value in zip(columns, values.tolist(), strict=True):
        channel = model.channels.get(column.channel)
        if value == ABSENT or not channel or channel.sensor.kind != column.kind:
            continue
        if value != value:
            row[column.channel] = None
        elif column.part:
            if (state := renamed[column.part]) in model.published:
                row.setdefault(column.channel, {})[state] = value
        elif list(channel.sensor.words) == column.words:
            row[column.channel] = channel.sensor.show(np.array([value]))
        else:
            word = column.words[int(value)] if column.words else None
            row[column.channel] = word if word in channel.sensor.words else None
    return row


def _labelled(
    rows: list[tuple[float, dict[str, Any]]],
    spans: list[tuple[float, float, str]],
    *,
    is_timed: bool,
) -> list[tuple[float, dict[str, Any]]]:
    """A later label overrules an earlier one."""
    if not spans:
        return rows
    if is_timed:  # a span needs rows at its ends, and one just after it that has no label
        taken = {time for time, _ in rows}
        ends = sorted({time for start, end, _ in spans for time in (start, end, end + 1)} - taken)
        reached = np.maximum.accumulate(np.array([time for time, _ in rows]))
        for time, place in reversed(list(zip(ends, np.searchsorted(reached, ends), strict=True))):
            rows.insert(place, (time, {}))
    counted = [(time, row) for time, row in rows if is_timed or "_event" not in row]
    times = np.array([time for time, _ in counted])
    for start, end, state in spans:
        under = np.flatnonzero((start <= times) & (times <= end))
        for i in under if len(under) or is_timed else np.flatnonzero(times <= start)[-1:]:
            counted[i][1]["label"] = state
    return rows
