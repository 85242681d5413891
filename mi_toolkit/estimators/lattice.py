"""One group's likelihood in an explanatory model, with its derivatives by the canonical parameters.

All respondents share a lattice of values t of the trait, so an item without DIF is worked out once for each answer and
node, whatever the predictors. Posteriors are log-concave: each respondent walks along the lattice from the prior's
mean until the posterior has vanished on both sides, which takes some 15 nodes in a test of any length.
"""

import math
from typing import NamedTuple

import numpy as np

from mi_toolkit.items.steps import LINKS, LOCATION, LOG, SLOPE, STEPS, add_bends, respond
from mi_toolkit.model.explanatory.parameters import Explanatory
from mi_toolkit.numerics.kernels import kernel

_REACH = 10.0  # prior standard deviations on either side of a respondent's mean
_DROP = 23.0  # in the log-posterior, beyond which nodes are left out
_BUFFER = 100_000  # numbers in the complete-data scores that are multiplied at once


class Totals(NamedTuple):
    loglik: float
    scores: np.ndarray  # (n, m)
    information: np.ndarray  # (m, m), zero unless asked for


def integrate(
    model: Explanatory,
    group: int,
    canonical: np.ndarray,
    answers: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    spacing: float,
    information: bool,
) -> Totals:
    """For respondents of one group. `answers` (n, J) count the group's own steps passed, and are −1 where missing.

    The observed information is the complete-data one, less the posterior covariance of the scores (Louis 1982).
    """
    layout, size = model.layout, len(canonical)
    means = x @ model.parts(canonical).mean
    # Means that lie far apart would need a long lattice, so each stretch of them gets its own.
    stretch = (means - means.min()) // (2 * _REACH)
    places, counts = model.places[group], model.step_counts[group]
    intercepts = np.zeros((len(counts), model.table.categories.max() - 1))
    steps = places >= STEPS
    intercepts[layout.item[steps], places[steps] - STEPS] = canonical[steps]
    links = np.array([LINKS[each.family] for each in model.table.types])
    items = (links, counts, np.append(0, (counts + 1).cumsum()), layout.starts, model.has_dif, intercepts)

    loglik, scores, hessian = np.zeros(len(x)), np.zeros((len(x), size)), np.zeros((size, size))
    for each in np.unique(stretch):
        units = np.flatnonzero(stretch == each)
        ends = np.array([means[units].min() - _REACH, means[units].max() + _REACH]) // spacing
        nodes = spacing * np.arange(ends[0], ends[1] + 1)
        cells = np.zeros((len(nodes), items[2][-1] + 2, STEPS + 2 * intercepts.shape[1]))
        tables = (cells, np.zeros(cells.shape[:2], np.bool_), np.zeros(cells.shape[:2]))
        buffer = np.empty((len(nodes) + max(_BUFFER // size, 256) if information else 0, size))
        given = (answers, x, weights, means, *items, places, layout.column, canonical, nodes)
        while len(units):
            done, filled = _walk(units, *given, *tables, loglik, scores, buffer, hessian)
            units = units[done:]
            hessian += buffer[:filled].T @ buffer[:filled]
    if information:
        root, mean = np.sqrt(weights)[:, None], slice(layout.starts[-1], None)
        weighted, predictors = root * scores, root * x[:, layout.column[mean]]
        hessian -= weighted.T @ weighted
        hessian[mean, mean] -= predictors.T @ predictors
    return Totals(float(weights @ loglik + weights.sum() * np.log(spacing / np.sqrt(2 * np.pi))), scores, -hessian)


@kernel
def _walk(
    units: np.ndarray,
    answers: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    links: np.ndarray,
    counts: np.ndarray,
    first_rows: np.ndarray,
    starts: np.ndarray,
    has_dif: np.ndarray,
    intercepts: np.ndarray,
    places: np.ndarray,
    columns: np.ndarray,
    canonical: np.ndarray,
    nodes: np.ndarray,
    cells: np.ndarray,
    known: np.ndarray,
    expected: np.ndarray,
    loglik: np.ndarray,
    scores: np.ndarray,
    buffer: np.ndarray,
    hessian: np.ndarray,
) -> tuple[int, int]:
    """Work through `units` until `buffer` is full; returns how many are done, and how many rows it holds.

    `cells` (nodes, rows, places) has a row for each category of each item, then one for "no answer" and one for the
    prior. `known` marks the cells that hold for everyone, and `expected` adds up their posterior weights. `buffer` gets
    the complete-data scores times the roots of their weights, and `hessian` the items' complete-data derivatives.
    """
    items, size, width, missing = len(links), len(canonical), cells.shape[2], first_rows[-1]
    flat = cells.reshape((len(nodes), -1))
    rows, sources = np.empty(items + 1, np.int64), np.empty(size, np.uint64)
    slopes, locations, factors = np.empty(items), np.empty(items), np.empty(size)
    joint, complete, bends = np.empty(len(nodes)), np.empty(size), np.empty((width, width))
    rows[items], filled = missing + 1, 0
    for done in range(len(units)):
        if 0 < len(buffer) < filled + len(nodes):
            return done, filled
        i = units[done]
        for j in range(items + 1):
            if j < items:
                rows[j] = missing if answers[i, j] < 0 else first_rows[j] + answers[i, j]
            slope = location = 0.0
            for p in range(starts[j], starts[j + 1] if j < items else size):
                sources[p], factors[p] = rows[j] * width + places[p], x[i, columns[p]]
                slope += (places[p] == SLOPE) * factors[p] * canonical[p]
                location += (places[p] == LOCATION) * factors[p] * canonical[p]
            if j < items:
                slopes[j], locations[j] = slope, location

        low = high = int((means[i] - nodes[0]) / (nodes[1] - nodes[0]))
        node, top = low, -1e300
        while True:
            t = nodes[node]
            cells[node, missing + 1, LOCATION] = t - means[i]
            log = -0.5 * (t - means[i]) ** 2
            for j in range(items):
                row = rows[j]
                if row != missing and not known[node, row]:
                    u = slopes[j] * t + locations[j]
                    respond(links[j], u, t, intercepts[j, : counts[j]], row - first_rows[j], cells[node, row])
                    known[node, row] = not has_dif[j]
                log += cells[node, row, LOG]
            joint[node], top = log, log if log > top else top
            upward = high + 1 < len(nodes) and joint[high] > top - _DROP
            if low > 0 and joint[low] > top - _DROP and not (upward and joint[high] > joint[low]):
                node = low = low - 1
            elif upward:
                node = high = high + 1
            else:
                break
        while joint[low] < top - _DROP:
            low += 1
        while joint[high] < top - _DROP:
            high -= 1
        total = 0.0
        for node in range(low, high + 1):
            joint[node] = math.exp(joint[node] - top)
            total += joint[node]
        loglik[i] = top + math.log(total)

        for node in range(low, high + 1):
            share = joint[node] / total
            for p in range(size):
                complete[p] = flat[node, sources[p]]
            for p in range(size):
                scores[i, p] += share * factors[p] * complete[p]
            if len(buffer):
                joint[node] = share * weights[i]
                root = math.sqrt(joint[node])
                for p in range(size):
                    buffer[filled, p] = root * factors[p] * complete[p]
                filled += 1
                for j in range(items):
                    expected[node, rows[j]] += joint[node]

        # The items without DIF have one term for everyone, which the last unit adds.
        for j in range(items if len(buffer) else 0):
            own = has_dif[j]
            if (rows[j] == missing) if own else (done + 1 < len(units)):
                continue
            bends.fill(0.0)
            for node in range(low if own else 0, high + 1 if own else len(nodes)):
                for row in range(rows[j] if own else first_rows[j], rows[j] + 1 if own else first_rows[j + 1]):
                    weight = joint[node] if own else expected[node, row]
                    add_bends(links[j], nodes[node], weight, counts[j], cells[node, row], bends)
            for p in range(starts[j], starts[j + 1]):
                for r in range(starts[j], starts[j + 1]):
                    bend = bends[places[p], places[r]] if places[p] < places[r] else bends[places[r], places[p]]
                    hessian[p, r] += factors[p] * factors[r] * bend
    return len(units), filled
