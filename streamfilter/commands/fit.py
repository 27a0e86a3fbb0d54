"""`streamfilter fit`"""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from streamfilter.commands.data_options import load_subject, open_data
from streamfilter.commands.export import export
from streamfilter.config import load_config
from streamfilter.data.source import TIME_NAMES
from streamfilter.data.tables import reading
from streamfilter.documents import load_yaml
from streamfilter.errors import UserError, at, in_file
from streamfilter.hmm.model import Hmm
from streamfilter.learning.fit import fit, verdict
from streamfilter.learning.model_file import write_config, write_model
from streamfilter.learning.request import Request
from streamfilter.offline.explain import MOST_STATES, explain


def main(options: Namespace) -> None:
    if options.data.suffix.lower() not in (".yaml", ".yml"):
        _fit(options)
        return
    config = load_config(options.data)
    with TemporaryDirectory() as folder:
        data = Path(folder, "history.csv")
        _, labels = export(config, config.plan(options.filter), data)
        if not (labels or options.stages):
            raise UserError(
                "the history has no labels yet; send a state's name to an entity's `set` topic"
            )
        options.model, options.data = options.model or options.data, data
        options.label, options.time = "label" if labels else None, "time"
        _fit(options)


def _fit(options: Namespace) -> None:
    subject = load_subject(options) if options.model else None
    if subject and options.sensors:
        with at("--sensors"):
            subject = subject._replace(model=subject.model.with_only(options.sensors))
    asked = {key: value for key, value in vars(options).items() if key in Request.__annotations__}
    asked |= {"start": subject.model, "settings": subject.settings} if subject else {}
    request = Request(**asked)
    if options.as_config and not (subject and subject.plan):
        raise UserError("needs START to be a config", "--as-config")
    with in_file(options.output):
        _check_output(options.output, options.model if options.as_config else None)
    with reading(options.data):
        table, said = open_data(options, subject)
        if (request.step or (subject and subject.model.step)) and not (
            said.time or table.find(*TIME_NAMES)
        ):
            raise UserError("the model has a `step`, so name the column of times with --time")
        document = fit(table, said, request)
    is_in_place = options.as_config and options.output.exists()
    if is_in_place and document["fit"].get("kept_start"):
        print(*verdict(document["fit"]), f"Left {options.output} as it is.", sep="\n")
        return
    if subject and subject.plan and options.as_config:
        write_config(options.model, subject.plan.name, document, options.output)
    else:
        write_model(document, options.output)
    score, steps = document["fit"]["log_likelihood"], document["fit"]["steps"]
    model = Hmm.from_document(document)
    settings = msgspec.structs.replace(request.settings, horizons={})  # the step may have changed
    if len(model.states) <= MOST_STATES:
        print(*explain(model, settings), sep="\n")
    else:
        print(f"It has {len(model.states)} states, which `streamfilter check` describes.")
    print(f"Wrote {options.output}: log-likelihood {score} over {steps:,} steps.")
    for line in verdict(document["fit"]):
        print(line)


def _check_output(path: Path, config: Path | None) -> None:
    """Before the work, not after it. A config may replace only itself."""
    if not path.parent.is_dir():
        raise UserError("its folder does not exist")
    if config:
        if path.exists() and not path.samefile(config):
            raise UserError("would be overwritten; choose another name")
    elif path.exists() and path.stat().st_size:
        with suppress(UserError):
            if isinstance(document := load_yaml(path), dict) and "states" in document:
                return
        raise UserError("is not a model, and would be overwritten; choose another name")
