"""Compiled loops over answer patterns. They release the GIL and are cached on disk.

`codes` (n, J) holds each answer as a row of a table with one row per category of every item, and a last row for
"no answer". Tables have one column per quadrature node. The kernels know nothing about item types.
"""

import numpy as np

from mi_toolkit.numerics.compiling import compiled, inner

# No "nnan" or "ninf": an impossible pattern must come back as an infinite log-likelihood.
_FAST = {"reassoc", "contract", "arcp", "nsz"}
kernel, subroutine = compiled(_FAST), inner(_FAST)


@kernel
def integrate(
    probabilities: np.ndarray,
    prior: np.ndarray,
    members: np.ndarray,
    bundles: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    posteriors: np.ndarray,
) -> float:
    """The weighted log-likelihood; fills `counts` (rows, Q) and `posteriors` (n, Q), unless they are empty.

    Items come in bundles, so that a few look-ups replace a product over all items: `bundles` (n, B) points to a
    row of `members`, which lists that combination's rows of `probabilities`.
    """
    nodes, width, ones = len(prior), bundles.shape[1], np.uint32(len(members))
    products = np.ones((len(members) + 1, nodes))
    totals = np.zeros((len(members), nodes))
    for c in range(len(members)):
        for row in members[c]:
            for q in range(nodes):
                products[c, q] *= probabilities[row, q]
    joint = np.empty(nodes)
    loglik = 0.0
    for i in range(len(bundles)):
        log_scale = likelihood = 0.0
        for q in range(nodes):
            joint[q] = prior[q]
        for b in range(0, width, 4):  # four bundles a loop, so that their rows are fetched from memory together
            if b and b % 16 == 0:  # long tests would underflow
                log_scale += np.log(likelihood)
                for q in range(nodes):
                    joint[q] /= likelihood
            first = bundles[i, b]
            second = bundles[i, b + 1] if b + 1 < width else ones
            third = bundles[i, b + 2] if b + 2 < width else ones
            fourth = bundles[i, b + 3] if b + 3 < width else ones
            likelihood = 0.0
            for q in range(nodes):
                joint[q] *= products[first, q] * products[second, q] * products[third, q] * products[fourth, q]
                likelihood += joint[q]
        loglik += weights[i] * (np.log(likelihood) + log_scale)
        if len(counts):
            share = weights[i] / likelihood
            for b in range(bundles.shape[1]):
                c = bundles[i, b]
                for q in range(nodes):
                    totals[c, q] += share * joint[q]
        if len(posteriors):
            for q in range(nodes):
                posteriors[i, q] = joint[q] / likelihood
    if len(counts):
        for c in range(len(members)):
            for row in members[c]:
                for q in range(nodes):
                    counts[row, q] += totals[c, q]
    return loglik


@kernel
def posterior_scores(
    codes: np.ndarray, posteriors: np.ndarray, slopes: np.ndarray, slots: np.ndarray, scores: np.ndarray
) -> None:
    """Add each pattern's posterior mean of `slopes` (rows, D, Q) to the columns `slots` (rows, D) of `scores`."""
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            row = codes[i, j]
            for d in range(slots.shape[1]):
                if slots[row, d] >= 0:
                    total = 0.0
                    for q in range(posteriors.shape[1]):
                        total += posteriors[i, q] * slopes[row, d, q]
                    scores[i, slots[row, d]] += total


@kernel
def count_pairs(answers: np.ndarray, weights: np.ndarray, tables: np.ndarray) -> None:
    """Add the weights to the tables (pairs, K + 1, K + 1) of all pairs of items; `answers` is K where missing."""
    for i in range(len(answers)):
        pair = 0
        for j in range(answers.shape[1]):
            for k in range(j + 1, answers.shape[1]):
                tables[pair, answers[i, j], answers[i, k]] += weights[i]
                pair += 1


@kernel
def look_up(answers: np.ndarray, items: np.ndarray, singles: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (n, T + pairs): column t with `singles[t]` at the answer to `items[t]`, then the pairs' cells."""
    for i in range(len(answers)):
        for t in range(len(items)):
            out[i, t] = singles[t, answers[i, items[t]]]
        pair = 0
        for j in range(answers.shape[1]):
            for k in range(j + 1, answers.shape[1]):
                out[i, len(items) + pair] = pairs[pair, answers[i, j], answers[i, k]]
                pair += 1
