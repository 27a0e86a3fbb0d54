"""`streamfilter replay`"""

import sys
from argparse import Namespace

import msgspec

from streamfilter.commands.data_options import load_subject, open_source
from streamfilter.data.tables import reading
from streamfilter.errors import at
from streamfilter.messages.plan import read_horizons
from streamfilter.offline.replay import replay


def main(options: Namespace) -> None:
    subject = load_subject(options)
    settings = subject.settings
    if options.predict:
        with at("--predict"):
            settings = msgspec.structs.replace(
                settings, horizons=read_horizons(options.predict, subject.model)
            )
    if options.plot:
        from streamfilter.offline.plot import plot
    with reading(options.data):
        source = open_source(options, subject)
        if options.plot:
            plot(source, settings, options.plot)
        replay(source, settings, sys.stdout.buffer, smooth=options.smooth, viterbi=options.viterbi)
