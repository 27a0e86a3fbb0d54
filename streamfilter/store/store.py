"""Everything that the daemon must remember."""

import logging
import sqlite3
from collections import Counter, deque
from collections.abc import Collection
from functools import partial
from itertools import count
from pathlib import Path

from msgspec.msgpack import decode

from streamfilter.durations import SECOND
from streamfilter.engine.carry import carry_over
from streamfilter.engine.engine import Engine
from streamfilter.engine.entities import Entities
from streamfilter.engine.gaps import Trust, cut_holds
from streamfilter.history import tables as history
from streamfilter.messages.decoding.births import Birth, Births
from streamfilter.messages.early import EarlyReading, EarlyReadings
from streamfilter.messages.plan import Plan
from streamfilter.mqtt.session import Receipt
from streamfilter.store.database import Database
from streamfilter.store.entry import Entry
from streamfilter.store.files import reading
from streamfilter.store.journal import Journal, load_piece
from streamfilter.store.rows import Delete, Put, Write, delete, put
from streamfilter.store.unsent import Unsent

log = logging.getLogger(__name__)

HEARD_RESOLUTION = 10 * SECOND  # an older time makes a gap seem longer, which is safe


class Store:
    def __init__(self, path: Path) -> None:
        self.database = database = Database(path)
        self._journals: dict[str, Journal] = {}
        self._unwritten: list[Write] = []
        self._unrecorded: dict[int, bytes] = {}  # groups of deliveries that have changed nothing
        try:
            with reading(path):
                settings = {row.key: decode(row.content) for row in database.read("settings")}
                if "client_id" not in settings:
                    raise sqlite3.DatabaseError("it has no client id")
                groups = list(database.read("deliveries"))
                self.deliveries = [row.content for row in groups]
                self._recorded = deque(int(row.key) for row in groups)
                self.uncleared = [str(row.key) for row in database.read("uncleared")]
                self.births = Births(
                    (str(row.key), decode(row.content, type=Birth))
                    for row in database.read("births")
                )
                self.unsent = Unsent(database.read("unsent"))
                self.early = EarlyReadings(
                    (int(row.key), decode(row.content, type=EarlyReading))
                    for row in database.read("early")
                )
                self.entries = {
                    str(row.key): decode(row.content, type=Entry)
                    for row in database.read("filters")
                }
        except BaseException:
            database.close()
            raise
        self.client_id: str = settings["client_id"]
        self.subscriptions: list[str] = settings.get("subscriptions", [])
        self.heard_until: float = settings.get("heard_until", 0.0)
        self._is_copy: bool = settings.get("is_copy", False)
        self._keys: count[int] | None = None

    def adopt(
        self, plans: dict[str, Plan], heard_until: float
    ) -> tuple[dict[str, Engine], list[str]]:
        """An engine for each plan, holding what is stored; and the retained topics now obsolete."""
        active = {name for name, entry in self.entries.items() if entry.destination}
        self._load((active | plans.keys() & self.entries.keys()) - self._journals.keys())
        obsolete = [topic for name in sorted(active) for topic in self._obsolete(name, plans)]
        for name in sorted(active - plans.keys()):
            log.info("%s is not in the config; its beliefs stay in the store", name)
            self._unwritten += self._journals.pop(name).writes()
            self._enter(name, Entry(self.entries[name].layout, None, [], heard_until))
        engines = {name: self._engine(plan, heard_until) for name, plan in plans.items()}
        if self._is_copy:
            self._is_copy = False
            self._unwritten.append(delete("settings", "is_copy"))
        return engines, obsolete

    def _load(self, names: Collection[str]) -> None:
        if self._keys and not names:
            return
        loaded = {name: Entities(self.entries[name].layout) for name in names}
        sizes: Counter[str] = Counter()
        last_key = 0
        with reading(self.database.path):
            for row in self.database.read("snapshots"):
                last_key = int(row.key)
                if row.owner in loaded:
                    load_piece(loaded[row.owner], row.content)
                    sizes[row.owner] += len(row.content)
                elif row.owner not in self.entries:
                    raise sqlite3.DatabaseError(f"the filter {row.owner!r} is missing")
        self._keys = self._keys or count(last_key + 1)
        for name, entities in loaded.items():
            entities.reindex()
            self._journals[name] = Journal(name, entities, self._keys, sizes[name])

    def _obsolete(self, name: str, plans: dict[str, Plan]) -> list[str]:
        old, new = (
            self.entries[name].destination,
            plans[name].destination if name in plans else None,
        )
        if old is None or old == new:
            return []
        entities = list(self._journals[name].entities.rows)
        kept = {"", *(plan.destination.status for plan in plans.values())}
        kept.update(new.retained_topics(entities) if new else ())
        return [
            topic for topic in (*old.retained_topics(entities), old.status) if topic not in kept
        ]

    def _engine(self, plan: Plan, heard_until: float) -> Engine:
        name, old = plan.name, self._journals.get(plan.name)
        engine, losses = carry_over(old.entities if old else None, plan.model, plan.settings)
        if not old or engine.entities is not old.entities:
            assert self._keys
            self._journals[name] = Journal(name, engine.entities, self._keys, None)
            if old:
                size = len(engine.entities)
                log.info(
                    "%s has other states, sensors or settings; %d entities carry over", name, size
                )
        for loss in losses:
            log.warning("%s: could not carry over %s", name, loss)
        topics, before = (
            sorted({source.pattern.text for source in plan.inputs}),
            self.entries.get(name),
        )
        if before:
            self._cut_unheard(engine, before, set(before.topics) - set(topics), heard_until)
        known = {*before.former_states, *before.layout.published} if before else set()
        former = sorted(known - set(plan.model.published.names))
        layout = engine.entities.layout
        self._enter(name, Entry(layout, plan.destination, topics, 0.0, former, _owners(plan)))
        return engine

    def _cut_unheard(self, engine: Engine, before: Entry, dropped: set[str], until: float) -> None:
        """Holds that have missed messages which the broker no longer has, or will from now on."""
        only = None
        if before.destination and not self._is_copy and dropped <= before.owners.keys():
            only = [entity for topic in dropped for entity in before.owners[topic]]
        if only != []:
            since = until if before.destination else before.dropped_at
            for _ in cut_holds(engine, since, Trust.NONE, only):
                pass

    def _enter(self, name: str, entry: Entry) -> None:
        if entry != self.entries.get(name):
            self.entries[name] = entry
            self._unwritten.append(put("filters", name, entry))

    def purge(self, name: str) -> None:
        """Of a filter that the config has dropped."""
        del self.entries[name]
        owned = [Delete(table, "owner = ?", (name,)) for table in ("snapshots", "early")]
        self.database.write([delete("filters", name), *owned, partial(history.erase, name)])

    def changes(self, uncleared: dict[str, bool]) -> list[Write]:
        """All that messages, the timer and the config have changed since the last call."""
        writes, self._unwritten = self._unwritten, []
        for journal in self._journals.values():
            writes += journal.writes()
        early, self.early.unsaved = self.early.unsaved, {}
        writes += [
            put("early", number, reading, reading.filter) if reading else delete("early", number)
            for number, reading in early.items()
        ]
        births, self.births.unsaved = self.births.unsaved, {}
        writes += [put("births", key, birth) for key, birth in births.items()]
        return writes + [
            put("uncleared", topic, None) if is_due else delete("uncleared", topic)
            for topic, is_due in uncleared.items()
        ]

    def deliveries_for(self, receipt: Receipt, *, has_changes: bool) -> list[Write]:
        """A message that changed nothing may come twice, until a later one changes something."""
        writes: list[Write] = []
        proven, waiting, recorded = receipt.dropped_through, self._unrecorded, self._recorded
        if receipt.group:
            waiting[receipt.number] = receipt.group
        self._unrecorded = waiting = {n: group for n, group in waiting.items() if n > proven}
        if recorded and recorded[0] <= proven:
            self._recorded = recorded = deque(number for number in recorded if number > proven)
            writes.append(Delete("deliveries", "key <= ?", (proven,)))
        if has_changes:
            self._unrecorded = {}
            recorded += waiting
            writes += [Put("deliveries", number, group) for number, group in waiting.items()]
        return writes

    def hearing(
        self, subscriptions: list[str], heard_until: float, *, has_changes: bool, exact: bool
    ) -> list[Write]:
        writes: list[Write] = []
        if subscriptions != self.subscriptions:
            self.subscriptions = subscriptions
            writes.append(put("settings", "subscriptions", subscriptions))
        drift = heard_until - self.heard_until
        if drift < 0 or (exact and drift) or (has_changes and drift > HEARD_RESOLUTION):
            self.heard_until = heard_until
            writes.append(put("settings", "heard_until", heard_until))
        return writes


def _owners(plan: Plan) -> dict[str, list[str]]:
    fixed = [s for s in plan.inputs if len(s.template) == 1 and not s.is_gateway]
    owners: dict[str, list[str]] = {}
    for source in fixed:
        owners.setdefault(source.pattern.text, []).append(source.template[0])
    counts = Counter(source.pattern.text for source in plan.inputs)
    return {topic: sorted(names) for topic, names in owners.items() if len(names) == counts[topic]}
