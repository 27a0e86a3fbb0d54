"""`streamfilter run`"""

from argparse import Namespace

import uvloop

from streamfilter.config import load_config
from streamfilter.daemon.daemon import run_daemon


def main(options: Namespace) -> None:
    uvloop.run(run_daemon(load_config(options.config)))
