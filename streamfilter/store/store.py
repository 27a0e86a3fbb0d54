"""Everything that the daemon must remember."""

import logging
from pathlib import Path

import msgspec

from streamfilter.engine.carry import carry_over
from streamfilter.engine.engine import Engine
from streamfilter.engine.snapshot import Definition
from streamfilter.messages.plan import Plan
from streamfilter.messages.publishing.destination import Destination
from streamfilter.mqtt.session import Receipt
from streamfilter.store.database import Database, Statement, set_setting
from streamfilter.store.ledger import Ledger

log = logging.getLogger(__name__)


class Entry(msgspec.Struct):
    definition: Definition
    outlet: (
        Destination | None
    )  # None once the config has dropped the filter and its topics are cleared


class Store:
    def __init__(self, path: Path) -> None:
        self.database = database = Database(path)
        self._ledgers: dict[str, Ledger] = {}
        self._unwritten: list[Statement] = []
        self._dropped_through = 0
        with database.reading():
            self.subscriptions: list[str] = database.setting("subscriptions", [])
            self.records = [blob for (blob,) in database.rows("SELECT content FROM deliveries")]
            self.uncleared = [topic for (topic,) in database.rows("SELECT topic FROM uncleared")]
            self._entries = {
                name: msgspec.msgpack.decode(content, type=Entry)
                for name, content in database.rows("SELECT name, content FROM filters")
            }
            query = "SELECT max(sequence) FROM journal UNION SELECT max(sequence) FROM pages"
            self._sequence: int = max(number or 0 for (number,) in database.rows(query))
            for name, entry in self._entries.items():
                self._ledgers[name] = Ledger(name, entry.definition.engine())
                self._ledgers[name].load(database)

    def adopt(self, plans: dict[str, Plan]) -> tuple[dict[str, Engine], list[str]]:
        """An engine for each plan, holding what is stored; and the retained topics now obsolete."""
        obsolete = []
        for name in dict.fromkeys([*plans, *self._entries]):
            old, plan = self._entries.get(name), plans.get(name)
            if plan:
                entry = Entry(Definition(plan.document, plan.settings), plan.destination)
                self._follow(plan, changed=not (old and _same(old.definition, entry.definition)))
            else:
                log.info("%s is not in the config; its beliefs stay in the store", name)
                entry = Entry(self._entries[name].definition, None)
            if _same(entry, old):
                continue
            if old and old.outlet and old.outlet != entry.outlet:
                entities = list(self._ledgers[name].engine.entities.rows)
                kept = set(entry.outlet.retained_topics(entities) if entry.outlet else ())
                obsolete += [t for t in old.outlet.retained_topics(entities) if t not in kept]
            self._entries[name] = entry
            content = msgspec.msgpack.encode(entry)
            self._unwritten.append(("REPLACE INTO filters VALUES (?, ?)", (name, content)))
        return {name: self._ledgers[name].engine for name in plans}, obsolete

    def _follow(self, plan: Plan, *, changed: bool) -> None:
        ledger = self._ledgers.get(plan.name)
        engine = ledger.engine if ledger and not changed else Engine(plan.model, plan.settings)
        if ledger and changed:
            log.info(
                "%s has changed; carrying over %d entities", plan.name, len(ledger.engine.entities)
            )
            for loss in carry_over(ledger.engine, engine):
                log.warning("%s: could not carry over %s", plan.name, loss)
        self._ledgers.setdefault(plan.name, Ledger(plan.name, engine)).follow(engine)

    def collect(
        self, receipt: Receipt, subscriptions: list[str], *, fold: bool = False
    ) -> list[Statement]:
        """One transaction that makes the present durable."""
        statements, self._unwritten = self._unwritten, []
        for ledger in self._ledgers.values():
            self._sequence += 1
            statements += ledger.statements(self._sequence, fold=fold)
        if receipt.record:
            statements.append(
                ("REPLACE INTO deliveries VALUES (?, ?)", (receipt.number, receipt.record))
            )
        if receipt.dropped_through > self._dropped_through:
            self._dropped_through = receipt.dropped_through
            statements.append(
                ("DELETE FROM deliveries WHERE number <= ?", (receipt.dropped_through,))
            )
        add, remove = "REPLACE INTO uncleared VALUES (?)", "DELETE FROM uncleared WHERE topic = ?"
        statements += [
            (add if due else remove, (topic,)) for topic, due in receipt.uncleared.items()
        ]
        if subscriptions != self.subscriptions:
            self.subscriptions = subscriptions
            statements.append(set_setting("subscriptions", subscriptions))
        return statements


def _same(first: object, second: object) -> bool:
    """Unlike `==`, this minds the order of keys, which is the order of the stored columns."""
    return msgspec.msgpack.encode(first) == msgspec.msgpack.encode(second)
