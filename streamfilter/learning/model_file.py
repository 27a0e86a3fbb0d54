"""Writing a model for people to read."""

import logging
import math
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from streamfilter.durations import format_duration
from streamfilter.errors import UserError, in_file
from streamfilter.hmm.inference import Sequences, filtered
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.moves import parse_stay, spell_stay

log = logging.getLogger(__name__)

_EXACT = ("bins", "if", "range", "trees", "staged_from")  # given, not learned


def rounded(model: Hmm, data: Sequences) -> dict[str, Any]:
    """The model's document, with as few digits as leave its fit to the data the same."""
    exact, document = filtered(model, data), model.document()
    for digits in range(4, 17):
        short: dict[str, Any] = with_digits(document, digits)
        try:
            change = filtered(Hmm.from_document(short), data).log_likelihood - exact.log_likelihood
        except UserError:  # a covariance that needs more digits
            continue
        if abs(change) < 1e-3 + 1e-6 * len(data.values):
            return short
    return document


def with_digits(value: Any, digits: int) -> Any:
    if isinstance(value, dict):
        kept: dict[str, Any] = {
            key: item
            for key, item in value.items()
            if key in _EXACT and not isinstance(item, float)
        }
        stays = value.get("dwell")
        if (
            isinstance(stays, dict)
            and all(isinstance(stay, str) for stay in stays.values())
            and "type" not in stays
        ):
            kept["dwell"] = {
                state: spell_stay(*parse_stay(stay), partial(format_duration, digits=digits))
                for state, stay in stays.items()
            }
        return dict(zip(value, with_digits(list(value.values()), digits), strict=True)) | kept
    if isinstance(value, list):
        items = [with_digits(item, digits) for item in value]
        if (
            value
            and all(isinstance(item, float) and item >= 0 for item in value)
            and math.isclose(sum(value), 1)
        ):
            largest = items.index(max(items))  # it absorbs the others' rounding
            items[largest] = round(1 - sum(items[:largest] + items[largest + 1 :]), 15)
        return items
    if isinstance(value, float):
        if 0.9 < value < 1:  # never rounded to a certainty
            return round(1 - with_digits(1 - value, digits - 1), 15)
        return float(f"{value:.{digits}g}")
    return value


def write_model(document: dict[str, Any], path: Path) -> None:
    _write(_yaml(), _styled(document), path, path)


def write_config(start: Path, name: str, model: dict[str, Any], path: Path) -> None:
    """`start` as it is typed, comments and all, but for one filter's model."""
    yaml = _yaml()
    config = yaml.load(start)
    filters = next(part for key, part in config.items() if str(key).lower() == "filters")
    entry = next(part for key, part in filters.items() if str(key) == name)
    key = next(key for key in entry if str(key).lower() == "model")
    if (anchor := getattr(entry[key], "anchor", None)) and anchor.value:
        log.warning(
            "whatever used *%s keeps the old model, which is now written there", anchor.value
        )
    entry[key] = _styled(model)
    _write(yaml, config, path, start)


def _yaml() -> YAML:
    yaml = YAML()
    yaml.width, yaml.preserve_quotes = 2**30, True
    yaml.indent(sequence=4, offset=2)
    return yaml


def _write(yaml: YAML, document: Any, path: Path, like: Path) -> None:
    with in_file(path):  # never half a file, where a daemon may be about to read it
        draft = path.with_name(f".{path.name}.draft")
        draft.touch()
        if like.exists():  # a config may hold a password
            shutil.copymode(like, draft)
        yaml.dump(document, draft)
        draft.replace(path)


def _styled(value: Any) -> Any:
    """The innermost collections go on one line each."""
    if not isinstance(value, dict | list):
        return value
    items = list(map(_styled, value.values() if isinstance(value, dict) else value))
    styled = (
        CommentedMap(zip(value, items, strict=True))
        if isinstance(value, dict)
        else CommentedSeq(items)
    )
    if not any(isinstance(item, dict | list) or len(str(item)) > 200 for item in items):
        styled.fa.set_flow_style()
    return styled
