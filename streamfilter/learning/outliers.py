"""Values that no sensor meant, such as a probe's -127."""

import logging
from dataclasses import replace

import numpy as np

from streamfilter.hmm.jit import Floats
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.base import Sensor
from streamfilter.learning.episodes import stretches

log = logging.getLogger(__name__)

FAR = 10  # times the width of all but the outer 2 % at each end
MOST_KINDS, LONGEST_RUN = 3, 5  # more than this is a rare state, not a fault


def with_ranges(model: Hmm, values: Floats) -> Hmm:
    """The same model, unless a sensor has to be given a `range`."""
    sensors = tuple(
        _ranged(sensor, values[:, model.channels[sensor.name].column])
        if sensor.name in model.channels and sensor.kind == "number" and sensor.thresholds() is None
        else sensor
        for sensor in model.sensors
    )
    return model if sensors == model.sensors else replace(model, sensors=sensors)


def _ranged(sensor: Sensor, values: Floats) -> Sensor:
    values = values[np.isfinite(values)]
    if sensor.spec.range or len(values) < 50:
        return sensor
    low, high = np.quantile(values, [0.02, 0.98])
    is_wild = (values < low - FAR * (high - low)) | (values > high + FAR * (high - low))
    wild, runs = np.unique(values[is_wild]), np.diff(stretches(is_wild, np.array([-1])))
    if low == high or not 0 < len(wild) <= MOST_KINDS or runs.max() > LONGEST_RUN:
        return sensor
    tame, margin = values[~is_wild], FAR / 2 * (high - low)
    ends = [min(tame.min(), low - margin), max(tame.max(), high + margin)]
    decimals = 1 - int(np.log10(margin) // 1)
    limits = [
        round(float(end + way * 10.0**-decimals), decimals)
        for end, way in zip(ends, (-1, 1), strict=True)
    ]
    named = ", ".join(f"{value:.12g}" for value in wild)
    log.warning("%s has outliers (%s), so it gets `range: %s`", sensor.name, named, limits)
    return sensor.replace(range=limits)
