"""`streamfilter backup`"""

from argparse import Namespace

from streamfilter.config import load_config
from streamfilter.store.backups import back_up


def main(options: Namespace) -> None:
    store = load_config(options.config).store
    back_up(store, options.backup)
    print(f"Wrote {options.backup}, a checked copy of {store}.")
