"""`streamfilter replay`"""

import sys
from argparse import Namespace

import msgspec

from streamfilter.commands.data_options import load_subject, open_source
from streamfilter.errors import at
from streamfilter.messages.plan import read_horizons
from streamfilter.offline.replay import replay
from streamfilter.offline.tables import reading


def main(options: Namespace) -> None:
    subject = load_subject(options)
    rules = subject.rules
    if options.predict:
        with at("--predict"):
            rules = msgspec.structs.replace(
                rules, horizons=read_horizons(options.predict, subject.model)
            )
    if options.plot:
        from streamfilter.offline.plot import plot
    with reading(options.data):
        source = open_source(options, subject)
        if options.plot:
            plot(source, rules, options.plot)
        replay(source, rules, sys.stdout.buffer, smooth=options.smooth, viterbi=options.viterbi)
