"""`streamfilter restore`"""

from argparse import Namespace

from streamfilter.config import load_config
from streamfilter.store.backups import restore


def main(options: Namespace) -> None:
    store = load_config(options.config).store
    replaced = restore(options.backup, store)
    print(f"Restored {store} from {options.backup}.")
    if replaced:
        print(f"The store that was there is now {replaced}; delete it when you are sure.")
