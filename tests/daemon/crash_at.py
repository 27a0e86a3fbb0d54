"""Runs the daemon, and kills it just before or after its nth call of one stage."""

import itertools
import os
import signal
import sys

from streamfilter.cli import main
from streamfilter.messages.filter import Filter
from streamfilter.mqtt.session import Session
from streamfilter.store.database import Database

STAGES = {
    "update": (Filter, "update"),
    "publish": (Session, "flush"),
    "commit": (Database, "write"),
    "acknowledge": (Session, "acknowledge"),
    "ping": (Session, "on_pong"),
}

if __name__ == "__main__":
    when, stage, config = sys.argv[1:]
    owner, name = STAGES[stage]
    original, calls = getattr(owner, name), itertools.count()

    def fatal(*arguments):
        is_last = next(calls) >= 12
        result = None if is_last and when == "before" else original(*arguments)
        if is_last:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, fatal)
    main(["run", config])
