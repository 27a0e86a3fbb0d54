"""`streamfilter fit`"""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from streamfilter.commands.data_options import Subject, load_subject, open_data, source_of
from streamfilter.data.tables import reading
from streamfilter.documents import load_yaml
from streamfilter.durations import parse_duration
from streamfilter.engine.settings import Settings
from streamfilter.errors import UserError, at, in_file
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.states import MAX_STATES
from streamfilter.learning.fit import Effort, fit
from streamfilter.learning.guessing import blank_model, with_holds
from streamfilter.learning.model_file import write_model
from streamfilter.offline.explain import explain
from streamfilter.offline.steps import arrange


def main(options: Namespace) -> None:
    subject = _start(options)
    with in_file(options.output):
        _check_output(options.output)
    settings = subject.settings if subject else Settings()
    with reading(options.data):
        sensors = list(subject.model.channels) if subject else options.sensors or []
        table, said = open_data(options, sensors, subject.inputs if subject else [])
        if table.is_history and not (subject or options.step):
            raise UserError("has readings only when they change, so add --step, such as --step 1m")
        if subject:
            start = subject.model
        else:
            start = blank_model(table, said, options.states, options.sensors, options.step)
        source = source_of(table, said, start, settings)
        rows = source.whole()
        if rows.labels is not None and rows.labels.max() < 0:
            raise UserError(f"no row has a label in the column {options.label!r}")
        if not subject and start.step and rows.stamps is not None:
            start = with_holds(start, rows.entities, rows.stamps, rows.values)
        data = arrange(start, source.settings, rows).sequences
    effort = Effort(options.iterations, options.starts, options.seed)
    document = fit(start, data, effort, is_blank=not subject)
    write_model(document, options.output)
    score, steps = document["fit"]["log_likelihood"], document["fit"]["steps"]
    print(f"Wrote {options.output}: log-likelihood {score} over {steps:,} steps.")
    print(*explain(Hmm.from_document(document), settings), sep="\n")


def _start(options: Namespace) -> Subject | None:
    if not options.model:
        if not (options.states or options.label):
            raise UserError("say what to learn, with --states N, --label COLUMN or --model START")
        if (options.states or 0) > MAX_STATES:
            raise UserError(f"the limit is {MAX_STATES:,}", "--states")
        with at("--step"):
            parse_duration(options.step or "1s")
        return None
    subject = load_subject(options)
    if options.step or options.states not in (None, len(subject.model.states)):
        raise UserError("START gives the states and the step, so leave out --states and --step")
    if options.sensors:
        with at("--sensors"):
            subject = subject._replace(model=subject.model.with_only(options.sensors))
    return subject


def _check_output(path: Path) -> None:
    """Before the work, not after it."""
    if not path.parent.is_dir():
        raise UserError("its folder does not exist")
    if path.exists() and path.stat().st_size:
        with suppress(UserError):
            if isinstance(document := load_yaml(path), dict) and "states" in document:
                return
        raise UserError("is not a model, and would be overwritten; choose another name")
