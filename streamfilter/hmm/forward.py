"""The forward recursion: predict, then update.

Beliefs are *packed*: a probability is held as itself, unless it is below 1e-200, when it is held
as its logarithm, which is negative. Ordinary steps then cost no logarithms, yet underflow never
rules a state out. Zero means impossible.
"""

import math

from streamfilter.hmm.jit import Floats, Ints, fused_kernel, kernel
from streamfilter.hmm.links import count_sources, source_at

LOG_TINY = math.log(1e-200)
# A sum at least this large is exact in float64 even though it left the packed terms out.
EXACT_SUM = 1e-180
FEW_STATES = 8  # a loop over fewer gains nothing from the form that is vectorised


@kernel
def pack(log_probability: float) -> float:
    if log_probability > LOG_TINY:
        return math.exp(log_probability)
    return log_probability if log_probability > -math.inf else 0.0


@kernel
def log_of(packed: float) -> float:
    if packed > 0:
        return math.log(packed)
    return packed if packed < 0 else -math.inf


@fused_kernel
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@fused_kernel
def predict(belief: Floats, transitions: Floats, links: Ints, prior: Floats) -> None:
    """Move the belief one step along the chain, into `prior`."""
    states = len(belief)
    if len(links):
        for j in range(states):
            inflow = 0.0
            for i in links[links[j] : links[j + 1]]:
                inflow += max(belief[i], 0.0) * transitions[i, j]
            prior[j] = inflow
    else:
        add_rows(belief, transitions, prior)
    for j in range(states):
        if prior[j] < EXACT_SUM:
            prior[j] = pack(_log_inflow(belief, transitions, links, j))


@fused_kernel
def add_rows(weights: Floats, rows: Floats, total: Floats) -> None:
    """Add up each row times its weight, leaving out what is packed."""
    count = len(weights)
    if count < FEW_STATES:
        for j in range(len(total)):
            column = 0.0
            for i in range(count):
                column += max(weights[i], 0.0) * max(rows[i, j], 0.0)
            total[j] = column
        return
    for j in range(len(total)):
        total[j] = 0.0
    for i in range(0, count - 3, 4):  # four rows a pass spare loads and stores of `total`
        a, b = max(weights[i], 0.0), max(weights[i + 1], 0.0)
        c, d = max(weights[i + 2], 0.0), max(weights[i + 3], 0.0)
        for j in range(len(total)):
            first = a * max(rows[i, j], 0.0) + b * max(rows[i + 1, j], 0.0)
            total[j] += first + (c * max(rows[i + 2, j], 0.0) + d * max(rows[i + 3, j], 0.0))
    for i in range(count - count % 4, count):
        for j in range(len(total)):
            total[j] += max(weights[i], 0.0) * max(rows[i, j], 0.0)


@kernel
def _log_inflow(belief: Floats, transitions: Floats, links: Ints, j: int) -> float:
    total = -math.inf
    for position in range(count_sources(links, j, len(belief))):
        i = source_at(links, j, position)
        if belief[i] != 0 and transitions[i, j] != 0:
            term = log_of(belief[i]) + log_of(transitions[i, j])
            total = max(total, term) + math.log1p(math.exp(-abs(total - term)))
    return total


@fused_kernel
def update(prior: Floats, log_likelihood: Floats, belief: Floats) -> float:
    """Weigh the prior by the evidence, into `belief`, and return ln P(evidence).

    Impossible evidence returns -inf and leaves the belief equal to the prior.
    """
    states = len(prior)
    best = -math.inf
    for j in range(states):
        if prior[j] != 0:
            best = max(best, log_likelihood[j])
    if best == -math.inf:
        copy(prior, belief)
        return best
    total = 0.0
    for j in range(states):
        fit = log_likelihood[j] - best
        belief[j] = prior[j] * math.exp(fit) if prior[j] > 0 and fit > LOG_TINY else 0.0
        total += belief[j]
    ordinary, scale = total > 1e-50, 1 / total
    log_total = math.log(total) if ordinary else _log_total(prior, log_likelihood, best)
    for j in range(states):
        if ordinary and belief[j] > EXACT_SUM:
            belief[j] *= scale
        else:
            belief[j] = pack(log_of(prior[j]) + (log_likelihood[j] - best) - log_total)
    if not ordinary:
        _renormalise(belief)
    return best + log_total


@kernel
def _log_total(prior: Floats, log_likelihood: Floats, best: float) -> float:
    """The normaliser, when the evidence points to a state that the prior had all but ruled out."""
    top = -math.inf
    for j in range(len(prior)):
        top = max(top, log_of(prior[j]) + (log_likelihood[j] - best))
    total = 0.0
    for j in range(len(prior)):
        total += math.exp(log_of(prior[j]) + (log_likelihood[j] - best) - top)
    return top + math.log(total)


@kernel
def _renormalise(belief: Floats) -> None:
    """Logarithms of absurd size have too few digits left to sum to one."""
    total = 0.0
    for share in belief:
        total += max(share, 0.0)
    for j in range(len(belief)):
        if belief[j] > 0:
            belief[j] /= total


@fused_kernel
def rule_at(rules: Ints, step: int) -> int:
    """Which matrix moves into the step. Where a model has only one, `rules` is empty."""
    return int(rules[step]) if step < len(rules) else 0


@kernel
def filter_sequences(
    initial: Floats,
    transitions: Floats,
    links: Ints,
    rules: Ints,
    bounds: Ints,
    work: Floats,
    beliefs: Floats,
    prior: Floats,
) -> tuple[float, int]:
    """Filter sequences laid end to end, each from one bound to the next.

    `work` comes in as each step's log-likelihoods and goes out as its prior, which smoothing
    needs. `beliefs` comes in as their exponentials, which numpy takes several times faster.
    Returns the log-likelihood of the possible steps, and the number of impossible ones.
    """
    total, product, impossible = 0.0, 1.0, 0
    for sequence in range(len(bounds) - 1):
        copy(initial, prior)
        for t in range(bounds[sequence], bounds[sequence + 1]):
            evidence = _update_plainly(prior, beliefs[t])
            if evidence:
                product *= evidence
                if product < 1e-100 or product > 1e100:
                    total += math.log(product)
                    product = 1.0
            else:
                log_evidence = update(prior, work[t], beliefs[t])
                impossible += log_evidence == -math.inf
                total += log_evidence if log_evidence > -math.inf else 0.0
            copy(prior, work[t])
            predict(beliefs[t], transitions[rule_at(rules, t + 1)], links, prior)
    return total + math.log(product), impossible


@fused_kernel
def _update_plainly(prior: Floats, belief: Floats) -> float:
    """From likelihoods in `belief`. Returns P(evidence), or 0 where that needs logarithms."""
    total, is_plain = 0.0, True
    for j in range(len(prior)):
        belief[j] *= prior[j]
        total += belief[j]
        is_plain &= belief[j] > EXACT_SUM
    if not (is_plain and total < 1e20):
        return 0.0
    scale = 1 / total
    for j in range(len(prior)):
        belief[j] *= scale
    return total
