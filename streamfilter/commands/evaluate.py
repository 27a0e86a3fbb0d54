"""`streamfilter evaluate`"""

from argparse import Namespace

import msgspec

from streamfilter.commands.data_options import load_subject, open_source
from streamfilter.data.tables import reading
from streamfilter.offline.evaluate import evaluate


def main(options: Namespace) -> None:
    subject = load_subject(options)
    with reading(options.data):
        scores = evaluate(open_source(options, subject))
    print(msgspec.json.encode(scores).decode() if options.json else scores)
