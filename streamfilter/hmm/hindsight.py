"""Looking back: smoothing and the best path."""

import math

from streamfilter.hmm.forward import EXACT_SUM, FEW_STATES, add_rows, copy, log_of, rule_at
from streamfilter.hmm.jit import Floats, Ints, fused_kernel, kernel
from streamfilter.hmm.links import count_sources, source_at

LEAST_GAIN = 1e-100  # a smaller one does not matter, and subnormal products are slow


@fused_kernel
def smooth_step(
    filtered: Floats,
    arrivals: Floats,
    links: Ints,
    next_prior: Floats,
    next_smoothed: Floats,
    smoothed: Floats,
    moves: Floats,
) -> None:
    """Carry hindsight one step back. It needs no likelihoods, only what the filter believed.

    `arrivals` is the transposed transition matrix. Unless `moves` is empty, the expected
    transitions are added to it, also transposed. `next_prior` may be overwritten.
    """
    states, counting, is_plain = len(filtered), len(moves) > 0, not len(links)
    for i in range(states):
        is_plain &= (next_prior[i] >= EXACT_SUM) | (next_smoothed[i] < LEAST_GAIN)
    if is_plain:  # the usual case, in a form that is vectorised
        gains = next_prior
        for j in range(states):
            gain = next_smoothed[j] / next_prior[j]
            gains[j] = gain if (gain >= LEAST_GAIN) & (next_prior[j] >= EXACT_SUM) else 0.0
        add_rows(gains, arrivals, smoothed)
        for i in range(states):
            smoothed[i] *= max(filtered[i], 0.0)
        for j in range(states if counting else 0):
            gain = gains[j]
            for i in range(states):
                moves[j, i] += max(filtered[i], 0.0) * arrivals[j, i] * gain
        return
    for i in range(states):
        smoothed[i] = 0.0
    for j in range(states):
        is_exact = next_prior[j] >= EXACT_SUM
        gain = next_smoothed[j] / next_prior[j] if is_exact else next_smoothed[j]
        if not gain >= LEAST_GAIN:
            continue
        for position in range(count_sources(links, j, states)):
            i = source_at(links, j, position)
            share = max(filtered[i], 0.0) * arrivals[j, i] * gain
            if not is_exact:
                origin = log_of(filtered[i]) + log_of(arrivals[j, i]) - log_of(next_prior[j])
                share = math.exp(min(origin, 0.0)) * gain
            smoothed[i] += share
            if counting:
                moves[j, i] += share


@kernel
def smooth_sequences(
    arrivals: Floats,
    links: Ints,
    rules: Ints,
    bounds: Ints,
    priors: Floats,
    beliefs: Floats,
    moves: Floats,
    spare: Floats,
) -> None:
    """Turn packed filtered beliefs into smoothed ones, in place."""
    for sequence in range(len(bounds) - 1):
        first, last = bounds[sequence], bounds[sequence + 1] - 1
        if last < first:
            continue
        for i in range(len(spare)):
            beliefs[last, i] = max(beliefs[last, i], 0.0)
        for t in range(last - 1, first - 1, -1):
            rule = rule_at(rules, t + 1)
            smooth_step(
                beliefs[t], arrivals[rule], links, priors[t + 1], beliefs[t + 1], spare, moves[rule]
            )
            copy(spare, beliefs[t])


@fused_kernel
def extend_paths(scores: Floats, log_transitions: Floats, links: Ints, extended: Floats) -> None:
    """The score of the best path into each state, one step on and before its evidence."""
    states = len(scores)
    for j in range(states):
        extended[j] = -math.inf
    if len(links):
        for j in range(states):
            for i in links[links[j] : links[j + 1]]:
                extended[j] = max(extended[j], scores[i] + log_transitions[i, j])
        return
    if states < FEW_STATES:
        for j in range(states):
            best = -math.inf
            for i in range(states):
                best = max(best, scores[i] + log_transitions[i, j])
            extended[j] = best
        return
    last = states - 1
    for i in range(0, states, 4):  # four rows a pass; repeating the last is harmless
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = scores[i], scores[i1], scores[i2], scores[i3]
        for j in range(states):
            first = max(a + log_transitions[i, j], b + log_transitions[i1, j])
            second = max(c + log_transitions[i2, j], d + log_transitions[i3, j])
            extended[j] = max(extended[j], max(first, second))


@fused_kernel
def weigh_paths(extended: Floats, log_likelihood: Floats, scores: Floats) -> None:
    """Add the evidence, unless it is impossible, and keep the best score at zero."""
    best = -math.inf
    for j in range(len(scores)):
        best = max(best, extended[j] + log_likelihood[j])
    for j in range(len(scores)):
        scores[j] = extended[j] + log_likelihood[j] - best if best > -math.inf else extended[j]


@fused_kernel
def best_origin(scores: Floats, log_transitions: Floats, state: int) -> int:
    """The state before `state` on its best path, or the best last state if `state` is -1."""
    if state >= 0:  # most paths stay, and this look need not wait for the step before's answer
        staying, as_good = scores[state] + log_transitions[state, state], 0
        for i in range(len(scores)):
            as_good += scores[i] + log_transitions[i, state] >= staying
        if as_good == 1:
            return state
    origin, best = 0, -math.inf
    for i in range(len(scores)):
        score = scores[i] + (log_transitions[i, state] if state >= 0 else 0.0)
        if score > best:
            origin, best = i, score
    return origin


@kernel
def best_paths(
    log_initial: Floats,
    log_transitions: Floats,
    links: Ints,
    rules: Ints,
    bounds: Ints,
    work: Floats,
    path: Ints,
    spare: Floats,
) -> None:
    """Viterbi. `work` comes in as log-likelihoods and is overwritten."""
    for sequence in range(len(bounds) - 1):
        first, end = bounds[sequence], bounds[sequence + 1]
        copy(log_initial, spare)
        for t in range(first, end):
            weigh_paths(spare, work[t], work[t])
            extend_paths(work[t], log_transitions[rule_at(rules, t + 1)], links, spare)
        state = -1
        for t in range(end - 1, first - 1, -1):
            state = path[t] = best_origin(work[t], log_transitions[rule_at(rules, t + 1)], state)
