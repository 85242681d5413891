"""Compiled loops for posterior moments and the observed information, on the nodes of `adaptive.py`."""

import numpy as np

from mi_toolkit.numerics.adaptive import Curves, Layout, Sample, Work, basis, basis_slopes, combine, dot, spread, weigh
from mi_toolkit.numerics.kernels import kernel, subroutine


@kernel
def powers(
    layout: Layout, curves: Curves, sample: Sample, work: Work, mixes: np.ndarray, blocks: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out` (n, k, 4) the first four posterior moments of `mixes` (k, F) of x, each within its block."""
    for i in range(len(out)):
        weigh(i, layout, curves, sample, work)
        for k in range(len(mixes)):
            for n in range(work.x.shape[1] if blocks[k] else len(sample.outer_logs)):
                value, term = 0.0, work.mass[blocks[k], n]
                for f in range(len(work.x)):
                    value += mixes[k, f] * work.x[f, n]
                for power in range(4):
                    term *= value
                    out[i, k, power] += term


@kernel
def curvature(
    layout: Layout,
    curves: Curves,
    sample: Sample,
    work: Work,
    weights: np.ndarray,
    counts: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """Add the weighted second derivatives by Louis's (1982) identity, but for those of an item's log-probability by
    its own parameters, which the caller gets from `counts` (R + 1, Q).

    The posterior covariance of the complete-data scores is that of their means at the outer nodes, plus each specific
    factor's own at a given outer node.
    """
    outer, nodes = len(sample.outer_logs), work.x.shape[1]
    most = len(layout.items) * curves.slots.shape[1] + layout.slots.size
    slots, means, buffer = np.zeros(most, np.int64), np.zeros(most * outer), np.zeros(most * nodes)
    marginal, tilted, roots = np.zeros(work.sums.shape[1]), np.zeros(nodes), np.zeros(nodes)
    for i in range(len(weights)):
        weigh(i, layout, curves, sample, work)
        used = 0
        for b in range(len(work.mass)):
            mass, count, first = work.mass[b], nodes if b else outer, used
            values = (buffer if b else means)[: most * count].reshape((most, count))
            for d in range(layout.first_composite[b], layout.first_composite[b + 1]):
                place, total, before = work.places[d], work.sums[d], used
                spread(place, mass, count, marginal)
                for k in range(layout.first_item[d], layout.first_item[d + 1]):
                    code = sample.codes[i, layout.items[k]]
                    for q in range(len(marginal)):
                        counts[code, q] += weights[i] * marginal[q]
                    for s in range(curves.slots.shape[1]):
                        if curves.slots[code, s] >= 0:
                            table, row = curves.slopes[code, s], values[used - first]
                            for n in range(count):
                                row[n] = combine(table, basis(place[n]))
                                tilted[n] = mass[n] * combine(table, basis_slopes(place[n]))
                            slots[used] = curves.slots[code, s]
                            _by_direction(
                                d, slots[used], weights[i] / curves.spacing, tilted, count, layout, work, hessian
                            )
                            used += 1
                for w in range(layout.axes.shape[1] if used > before else 0):
                    if layout.slots[d, w] >= 0:
                        along, row = work.x[layout.axes[d, w]], values[used - first]
                        for n in range(count):
                            cell, u = np.uint64(np.int32(place[n])), place[n] - np.int32(place[n])
                            row[n] = along[n] * combine(total, basis_slopes(place[n])) / curves.spacing
                            tilted[n] = mass[n] * along[n] * combine(total, (cell, 1 - u, 3 * u - 2, 1 - 3 * u, u))
                        slots[used] = layout.slots[d, w]
                        half = weights[i] / curves.spacing**2 / 2  # each pair of coordinates comes up twice
                        _by_direction(d, slots[used], half, tilted, count, layout, work, hessian)
                        used += 1
            if b and used > first:
                for n in range(count):
                    roots[n] = np.sqrt(mass[n])
                for r in range(used - first):
                    _centre_inner(values[r], mass, roots, work.mass[0], means[(first + r) * outer :], outer)
                _add_products(values[: used - first], slots[first:], weights[i], hessian)
        values = means[: used * outer].reshape((used, outer))
        for m in range(outer):
            roots[m] = np.sqrt(work.mass[0, m])
        for row in values:
            mean = dot(row, work.mass[0], outer)
            for m in range(outer):
                row[m] = (row[m] - mean) * roots[m]
        _add_products(values, slots, weights[i], hessian)


@subroutine
def _by_direction(
    d: int, slot: int, weight: float, tilted: np.ndarray, count: int, layout: Layout, work: Work, hessian: np.ndarray
) -> None:
    """Add the derivatives of one complete-data score by the direction of its composite, on both sides."""
    for w in range(layout.axes.shape[1]):
        if layout.slots[d, w] >= 0:
            term = weight * dot(tilted, work.x[layout.axes[d, w]], count)
            hessian[slot, layout.slots[d, w]] += term
            hessian[layout.slots[d, w], slot] += term


@subroutine
def _centre_inner(
    row: np.ndarray, mass: np.ndarray, roots: np.ndarray, outer_mass: np.ndarray, mean: np.ndarray, outer: int
) -> None:
    """Put the row's mean at each outer node into `mean`, and leave its weighted deviations from that."""
    for m in range(outer):
        mean[m] = 0.0
    for start in range(0, len(row), outer):
        values, masses = row[start:], mass[start:]
        for m in range(outer):
            mean[m] += values[m] * masses[m]
    for m in range(outer):
        mean[m] /= outer_mass[m] + 1e-300
    for start in range(0, len(row), outer):
        values, scales = row[start:], roots[start:]
        for m in range(outer):
            values[m] = (values[m] - mean[m]) * scales[m]


@subroutine
def _add_products(values: np.ndarray, slots: np.ndarray, weight: float, hessian: np.ndarray) -> None:
    products = np.dot(values, values.T)
    for r in range(len(values)):
        row = hessian[slots[r]]
        for s in range(len(values)):
            row[np.uint64(slots[s])] += weight * products[r, s]
