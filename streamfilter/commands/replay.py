"""`streamfilter replay`"""

import sys
from argparse import Namespace

import msgspec

from streamfilter.clock import now
from streamfilter.commands.data_options import load_subject, open_source
from streamfilter.data.source import Source
from streamfilter.data.tables import reading
from streamfilter.errors import UserError, at
from streamfilter.hmm.values import BadValue
from streamfilter.messages.decoding.stamps import parse_stamp
from streamfilter.messages.plan import read_horizons, read_targets
from streamfilter.offline.replay import replay, replay_changes


def main(options: Namespace) -> None:
    if options.changes and (options.smooth or options.viterbi):
        raise UserError(
            "prints changes in place of beliefs, so leave out --smooth and --viterbi", "--changes"
        )
    subject = load_subject(options)
    for option, key, read in (
        ("predict", "horizons", read_horizons),
        ("reach", "reach", read_targets),
        ("until", "until", read_targets),
    ):
        if given := getattr(options, option):
            with at(f"--{option}"):
                changed = {key: read(given, subject.model)}
            subject = subject._replace(
                settings=msgspec.structs.replace(subject.settings, **changed)
            )
    if options.plot:
        from streamfilter.offline.plot import plot
    with reading(options.data):
        source, rows = open_source(options, subject), None
        if options.plot:
            span = [_moment(options, key, source) for key in ("start", "end")]
            plot(source, rows := source.whole(), options.plot, options.plot_entity, span)
        if options.changes:
            replay_changes(source, rows, sys.stdout.buffer)
        else:
            replay(source, rows, sys.stdout.buffer, smooth=options.smooth, viterbi=options.viterbi)


def _moment(options: Namespace, key: str, source: Source) -> float | None:
    if not (text := getattr(options, key)):
        return None
    with at("--from" if key == "start" else "--to"):
        if not source.time:
            raise UserError("needs data with times")
        try:
            return parse_stamp(text, source.options.zone, now())
        except BadValue as error:
            raise UserError(str(error)) from None
