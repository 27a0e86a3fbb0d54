"""Saving what has changed, and only then acknowledging the messages that changed it."""

import math
from collections.abc import Callable

from streamfilter import clock
from streamfilter.daemon.pace import Pace
from streamfilter.daemon.writer import Writer
from streamfilter.durations import SECOND
from streamfilter.history.keeper import Keeper
from streamfilter.messages.filter import Outputs
from streamfilter.messages.pipeline import Pipeline
from streamfilter.mqtt.connector import Connector
from streamfilter.mqtt.session import Receipt
from streamfilter.store.rows import Write
from streamfilter.store.store import Store

MAX_UNSAVED = 100_000  # messages, counting each batch as at least 10; then reading stops


class Saver:
    def __init__(
        self,
        store: Store,
        writer: Writer,
        pipeline: Pipeline,
        connector: Connector,
        now: Callable[[], float],
    ) -> None:
        self.pace, self.history = Pace(connector.session), Keeper(store.database.kept_in_history)
        self._store, self._writer, self._pipeline = store, writer, pipeline
        self._connector, self._session, self._now = connector, connector.session, now
        self._unsaved = 0
        self._owed: Receipt | None = None  # for messages whose effect has yet to be synced
        self._must_note_hearing = False
        self._silence_told_at = 0.0  # when the latest state that silence led to was published

    def note_messages(self, count: int) -> None:
        self._unsaved += max(count, 10)
        self._session.pause(self._unsaved > MAX_UNSAVED)
        self.pace.wake()

    def note_outputs(self, outputs: Outputs) -> None:
        if (outputs.retained or outputs.changes) and not outputs.is_applied:
            self._silence_told_at = clock.now()
        if outputs.changes:
            self._store.unsent.waiting += outputs.change_messages
        if self.history.note(outputs) or outputs.changes:
            self.pace.wake()

    def note_hearing(self, *, is_broken: bool = False) -> None:
        """Have the next save say exactly until when all was heard."""
        self._must_note_hearing = True
        if is_broken:
            self._silence_told_at = 0.0
        self.pace.wake()

    def heard_until(self) -> float:
        """A crash must not make a gap of the silence that led to a state, and so take it back."""
        heard = self._now() - round(self._session.hearing.silence * SECOND)
        deaf_since = self._pipeline.deaf_since
        return max(heard, self._silence_told_at) if deaf_since == math.inf else deaf_since

    async def save_and_acknowledge(self, *, at_once: bool = False) -> None:
        """What is saved is safe from a kill. The pace says when to sync, and acknowledge."""
        store, session, held = self._store, self._session, self._store.database.held
        heard_until = self.heard_until()
        self.pace.note_save()
        receipt, count = session.receipt().after(self._owed), self._unsaved
        writes, has_changes = self._collect(receipt, heard_until)
        self._owed = receipt if self._owed or (has_changes and receipt.group) else None
        must_commit = (writes and not held.add(writes)) or (at_once and held.writes)
        if must_commit or store.unsent.is_due or (self._owed and not self.pace.can_wait()):
            await (self._writer.commit() if must_commit else self._writer.sync())
            self.pace.note_sync()
            self._owed = None
        if not self._owed:
            for message in store.unsent.release():
                session.outbox.owe(*message)
            session.acknowledge(receipt)
            session.flush()
        self._unsaved -= count
        session.pause(self._unsaved > MAX_UNSAVED)

    def _collect(self, receipt: Receipt, heard_until: float) -> tuple[list[Write], bool]:
        """One transaction's writes, and whether any is more than bookkeeping."""
        store, now = self._store, clock.now()
        writes = store.changes(receipt.uncleared) + self.history.added(now)
        has_changes = bool(writes or store.unsent.waiting)
        exact = self._must_note_hearing or store.heard_until < self._silence_told_at
        self._must_note_hearing = False
        writes += store.deliveries_for(receipt, has_changes=has_changes)
        writes += store.hearing(
            self._connector.subscribed, heard_until, has_changes=has_changes, exact=exact
        )
        writes += store.unsent.collect(self._session.outbox.repaid)
        return writes + self.history.chores(now), has_changes
