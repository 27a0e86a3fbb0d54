"""Fitting stages again begins from the model that they were added to."""

import logging
from dataclasses import replace

from streamfilter.errors import UserError, at
from streamfilter.hmm.measurement import MeasurementSpec
from streamfilter.hmm.model import Hmm

log = logging.getLogger(__name__)

_UNLEARNED = MeasurementSpec.__struct_fields__


def without_stages(model: Hmm, state: str | None) -> Hmm:
    """As it was before that state had any, but reading its sensors as it does now."""
    if not (state and model.staged_from and f"before {state}" in model.states):
        return model
    log.info("START has stages already, so beginning with the model under its `staged_from`")
    with at("staged_from"):
        earlier = Hmm.from_document(model.staged_from)
        if added := model.channels.keys() - earlier.channels.keys():
            raise UserError(f"lacks {min(added)!r}, which the model now has; add it here too")
        specs = {sensor.name: sensor.spec for sensor in model.sensors}
        sensors = tuple(
            sensor.replace(**{key: getattr(specs[sensor.name], key) for key in _UNLEARNED})
            if sensor.name in specs
            else sensor
            for sensor in earlier.sensors
        )
        kept = replace(earlier, sensors=sensors).with_only(
            [n for n in earlier.channels if n in model.channels]
        )
    return without_stages(kept, state)
