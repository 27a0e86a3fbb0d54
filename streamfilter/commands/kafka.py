"""`streamfilter kafka`"""

from argparse import Namespace
from importlib.util import find_spec

from streamfilter.config import load_config
from streamfilter.errors import missing_extra


def main(options: Namespace) -> None:
    config = load_config(options.config)
    if not find_spec("quixstreams"):
        raise missing_extra("kafka")
    from streamfilter.kafka.application import run_worker

    run_worker(config)
