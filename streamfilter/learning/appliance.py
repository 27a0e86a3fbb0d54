"""Fitting an appliance: a timed model with one binned sensor, whose lowest bin is standby."""

import logging
from dataclasses import replace

import numpy as np

from streamfilter.durations import HOUR, format_duration
from streamfilter.hmm.chain import Chain, normalised
from streamfilter.hmm.inference import Sequences
from streamfilter.hmm.jit import Flags, Floats, Ints
from streamfilter.hmm.model import Hmm
from streamfilter.hmm.sensors.categorical import Categorical
from streamfilter.learning.endings import with_late_endings, with_unseen_endings
from streamfilter.learning.episodes import stretches
from streamfilter.learning.loads import LONG_PAUSE, in_loads, pauses_in, plug_of
from streamfilter.offline.steps import Steps

log = logging.getLogger(__name__)

# In a pausing state's mean stays: the longest pause of the data, and that which START is made for.
# The presets finish after 6 to 9.
PAUSES_IN_THE_LONGEST, PAUSES_WAITED = 3.5, 4.5


def working_state(model: Hmm) -> int | None:
    """Of an appliance, the published state in which it draws power."""
    sensor = model.sensors[0] if len(model.sensors) == 1 else None
    if not (isinstance(sensor, Categorical) and not sensor.words and sensor.name in model.channels):
        return None
    if model.chain.rates is None or len(model.published) != 2 or model.size != len(model.states):
        return None
    time = model.hidden.stationary() + 1e-12
    lowest = model.by_group(time * sensor.table[:, 0]) / model.by_group(time)
    return int(lowest.argmin()) if lowest.max() > 0.75 and lowest.min() < 0.5 else None


def adapted(
    model: Hmm, steps: Steps, entities: Ints, working: int, *, for_stages: bool
) -> tuple[Hmm, Flags]:
    """With the machine's own standby level and pauses. Also returns which steps are in loads."""
    model, data = _with_standby(model, steps, entities), steps.sequences
    is_load, resolution = in_loads(model, steps, working)
    pausing = np.flatnonzero((model.group_of == working) & (plug_of(model).table[:, 0] > 0.5))
    waited = round(PAUSES_WAITED * model.chain.mean_stay()[pausing].max(initial=0))
    may_drain_late = waited * model.step > LONG_PAUSE
    if may_drain_late:
        is_load = with_late_endings(model, data, is_load, resolution)
    patient = _with_own_pauses(model, data, is_load, pausing)
    if may_drain_late and for_stages:
        is_load = with_unseen_endings(model, data, is_load, resolution, waited)
    return patient, is_load


def _with_standby(model: Hmm, steps: Steps, entities: Ints) -> Hmm:
    """The lowest bin is made to hold the level at which each plug rests after a load."""
    sensor, window = plug_of(model), max(round(HOUR / model.step), 2)
    firsts = steps.row_steps[np.unique(entities, True)[1]]
    plugs = np.split(steps.sequences.values[:, 0], np.sort(firsts))
    standby = max(_standby(values[~np.isnan(values)], window, sensor.edges[0]) for values in plugs)
    if standby < 0.8 * sensor.edges[0]:
        return model
    shift = float(f"{standby * 1.25:.2g}") - sensor.edges[0] / 2
    log.info("%s rests at up to %.3g, so its bins have moved up by %g", sensor.name, standby, shift)
    return replace(model, sensors=(sensor.replace(bins=(sensor.edges + shift).tolist()),))


def _standby(values: Floats, window: int, lowest_edge: float) -> float:
    hours = values[: len(values) // window * window].reshape(-1, window)
    if not len(hours):
        return 0.0
    floor, peak = np.quantile(values, [0.1, 1])
    is_quiet = hours.max(axis=1) <= floor + max((peak - floor) / 30, lowest_edge)
    follows_load = np.append(False, hours[:-1].max(axis=1) > (floor + peak) / 4)
    quiet = hours[is_quiet & (follows_load | np.roll(follows_load, 1))]
    return float(np.quantile(np.quantile(quiet, 0.9, axis=1), 0.75)) if len(quiet) else 0.0


def _with_own_pauses(model: Hmm, data: Sequences, is_load: Flags, pausing: Ints) -> Hmm:
    lengths = np.diff(stretches(is_load, data.bounds))[:, 0]
    longest = np.diff(pauses_in(model, data, is_load)).max(initial=0)
    if len(lengths):
        log.info(
            "found %s of %s%s",
            f"{len(lengths)} loads" if len(lengths) > 1 else "1 load",
            " to ".join(
                format_duration(n * model.step) for n in sorted({*np.quantile(lengths, [0, 1])})
            ),
            f", with pauses of up to {format_duration(longest * model.step)}" if longest else "",
        )
    else:
        log.warning(
            "the data has no whole load: a rise from under %g and back, with a rest on each side",
            plug_of(model).edges[0],
        )
    chains = [_slowed(chain, pausing, longest / PAUSES_IN_THE_LONGEST) for chain in model.chains]
    return model.with_chains(chains)


def _slowed(chain: Chain, states: Ints, least_stay: float) -> Chain:
    assert chain.rates is not None
    rates = chain.rates.copy()
    rates[states] *= np.minimum(chain.mean_stay()[states] / max(least_stay, 1e-9), 1)[:, None]
    return Chain.from_rates(chain.initial, rates)


def with_finer_bins(sensor: Categorical, inside: Floats, everywhere: Floats) -> Categorical:
    """Edges are added between the levels that the values `inside` keep to.

    Each bin's chance is divided alike in all states, so they say just what they said.
    """
    inside, everywhere = (values[~np.isnan(values)] for values in (inside, everywhere))
    unit = abs(sensor.edges[0]) / 10 or 1.0
    edges = sensor.edges.tolist()
    for cut in _cuts(np.sort(np.arcsinh(inside / unit)), depth=4):
        if np.abs(np.arcsinh(np.array(edges) / unit) - cut).min() > 0.2:
            edges.append(float(f"{np.sinh(cut) * unit:.2g}"))
    edges.sort()
    parents = np.searchsorted(sensor.edges, [-np.inf, *edges], "right")
    seen = np.bincount(np.searchsorted(edges, everywhere, "right"), minlength=len(parents)) + 1.0
    # Hours at an unusual level must not favour some new state, so no such level may be unlikely.
    shares = 1 / np.bincount(parents)[parents]
    shares[parents == 0] = normalised(normalised(seen[parents == 0]) + 0.2 * shares[0])
    says_nothing = (sensor.table.min(axis=0) > 0.95 * sensor.table.max(axis=0))[parents]
    table = sensor.table[:, parents] * shares + says_nothing / max(says_nothing.sum(), 1)
    return sensor.replace(bins=edges, p=normalised(table).tolist())


def _cuts(levels: Floats, depth: int) -> list[float]:
    """Sorted logarithms are split where that leaves the least variance, while the parts differ."""
    if not depth or len(levels) < 10:
        return []
    below = np.arange(1, len(levels))
    lower = levels.cumsum()[:-1] / below
    upper = (levels.sum() - lower * below) / below[::-1]
    best = int((below * below[::-1] * (upper - lower) ** 2).argmax())
    if upper[best] - lower[best] < 0.45:
        return []
    parts = (_cuts(part, depth - 1) for part in np.split(levels, [best + 1]))
    return [float(levels[best : best + 2].mean()), *(cut for part in parts for cut in part)]
