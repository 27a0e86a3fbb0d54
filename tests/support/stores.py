"""A store with filters on it, and no daemon."""

from streamfilter.mqtt.session import Receipt
from streamfilter.store.store import Store
from tests.support.models import Bench, micros

NOTHING = Receipt(None, [], 0, None, 0, {})


class Kept:
    def __init__(self, path, *plans):
        self.store = Store(path)
        self.adopt(*plans)

    def adopt(self, *plans):
        try:
            named = {plan.name: plan for plan in plans}
            engines, self.obsolete = self.store.adopt(named, self.store.heard_until)
        except BaseException:
            self.close()
            raise
        self.benches = {p.name: Bench(p, engines[p.name], self.store.early) for p in plans}
        self.bench = self.benches[plans[0].name]

    def commit(self, heard_until=0, receipt=NOTHING):
        store = self.store
        writes = store.changes(receipt.uncleared) + store.deliveries_for(receipt, has_changes=True)
        writes += store.hearing([], micros(heard_until), has_changes=True, exact=True)
        store.database.write(writes)

    def close(self):
        self.store.database.close()


def everything(bench, at):
    return {name: bench.look(name, at) for name in bench.engine.entities.rows}
