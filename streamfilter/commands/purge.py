"""`streamfilter purge`"""

from argparse import Namespace
from contextlib import closing

from streamfilter.config import load_config
from streamfilter.errors import UserError, in_file, unknown
from streamfilter.store.files import reading
from streamfilter.store.store import Store


def main(options: Namespace) -> None:
    config, name = load_config(options.config), options.filter
    with in_file(config.store):
        config.store.stat()  # for its error; opening would create it
    store = Store(config.store)
    with closing(store.database), reading(config.store):
        if name not in store.entries:
            raise unknown("filter", name, store.entries)
        if name in config.plans or store.entries[name].destination:
            raise UserError(
                f"{name!r} is in use; take it out of the config and run the daemon once, "
                "which clears its topics"
            )
        store.purge(name)
        store.database.shrink()
    print(f"Removed {name} from {config.store}.")
