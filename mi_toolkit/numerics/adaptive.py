"""Compiled loops for integrals over several factors, on nodes that each answer pattern has for itself.

The integrand is the standard normal density of x times a function of each composite `w'x`. Those functions are sums
of rows of tables, as in `kernels.py`, which here hold the coefficients of cubic B-splines on an even grid. So these
loops, too, know nothing about item types. Composites come in blocks (`model/tiers.py`): block 0 lives on the M outer
nodes, and every other block on those times the K inner nodes of its own specific factor, numbered `k·M + m`.
"""

from typing import NamedTuple

import numpy as np

from mi_toolkit.numerics.kernels import kernel, subroutine


class Layout(NamedTuple):
    items: np.ndarray  # (J,) in the order of their composites
    first_item: np.ndarray  # (D + 1,)
    first_composite: np.ndarray  # (B + 1,)
    axes: np.ndarray  # (D, W) the coordinates of x that a direction has
    slots: np.ndarray  # (D, W) the directions' canonical parameters, or −1


class Curves(NamedTuple):
    """One group's parameters. Coefficient q of a table belongs to the composite's value `(q − (Q − 1) / 2)·spacing`."""

    logs: np.ndarray  # (R + 1, Q) log-probabilities
    slopes: np.ndarray  # (R + 1, S, Q) their derivatives by the parameters in `slots`
    slots: np.ndarray  # (R + 1, S)
    directions: np.ndarray  # (D, W)
    spacing: float


class Sample(NamedTuple):
    """A pattern's nodes are `centre + root·u`; a root has P columns, and a last one for the inner node."""

    codes: np.ndarray  # (n, J)
    centres: np.ndarray  # (n, F)
    roots: np.ndarray  # (n, F, P + 1)
    outer: np.ndarray  # (P, M)
    outer_logs: np.ndarray  # (M,)
    inner: np.ndarray  # (K,)
    inner_logs: np.ndarray  # (K,)


class Work(NamedTuple):
    """What `weigh` leaves of one pattern."""

    x: np.ndarray  # (F, K·M)
    sums: np.ndarray  # (D, Q) each composite's log-likelihood
    places: np.ndarray  # (D, K·M) its value, in steps of the grid
    mass: np.ndarray  # (B, K·M) the posterior probabilities of each block's nodes
    totals: np.ndarray  # (B, M)
    windows: np.ndarray  # (D, 2) the coefficients that its places touch; `sums` holds no others


def workspace(layout: Layout, curves: Curves, sample: Sample) -> Work:
    blocks, composites = len(layout.first_composite) - 1, len(layout.axes)
    outer, nodes = len(sample.outer_logs), len(sample.outer_logs) * len(sample.inner)
    shapes = (sample.centres.shape[1], nodes), (composites, curves.logs.shape[1]), (composites, nodes), (blocks, nodes)
    x, sums, places, mass = map(np.zeros, shapes)
    return Work(x, sums, places, mass, np.zeros((blocks, outer)), np.zeros((composites, 2), np.uint64))


@subroutine
def basis(place: float) -> tuple[np.uint64, float, float, float, float]:
    """The first of the four coefficients that count at a place, and their weights."""
    cell = np.uint64(np.int32(place))
    u = place - np.int32(place)
    v = 1 - u
    return cell, v * v * v / 6, 2 / 3 - u * u * (1 - u / 2), 2 / 3 - v * v * (1 - v / 2), u * u * u / 6


@subroutine
def basis_slopes(place: float) -> tuple[np.uint64, float, float, float, float]:
    u = place - np.int32(place)
    v = 1 - u
    return np.uint64(np.int32(place)), -v * v / 2, u * (1.5 * u - 2), v * (2 - 1.5 * v), u * u / 2


@subroutine
def combine(row: np.ndarray, terms: tuple[np.uint64, float, float, float, float]) -> float:
    cell, a, b, c, d = terms
    one = np.uint64(1)  # unsigned positions need no check for wrapping around
    return a * row[cell] + b * row[cell + one] + c * row[cell + one + one] + d * row[cell + one + one + one]


@subroutine
def decay(x: float) -> float:
    """`exp(x)` for x ≤ 0, within 1e-12. Unlike a call to the C library, this runs in vector registers."""
    r = max(x, -64.0) / 64
    y = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))))
    for _ in range(6):
        y *= y
    return y


@subroutine
def weigh(i: int, layout: Layout, curves: Curves, sample: Sample, work: Work) -> float:
    """Pattern i's log-likelihood, less the log-determinant of its root."""
    x, sums, places, mass, totals, windows = work
    (primary, outer), inner, size = sample.outer.shape, len(sample.inner), sums.shape[1]
    for f in range(len(x)):
        row, centre = x[f], sample.centres[i, f]
        for m in range(outer):
            row[m] = centre
        for h in range(primary):
            factor, nodes = sample.roots[i, f, h], sample.outer[h]
            for m in range(outer):
                row[m] += factor * nodes[m]
        for k in range(inner - 1, -1, -1):
            shift, part = sample.roots[i, f, primary] * sample.inner[k], row[k * outer :]
            for m in range(outer):
                part[m] = row[m] + shift

    log_scale = 0.0
    for b in range(len(mass)):
        logs, count = mass[b], outer * inner if b else outer
        for k in range(inner if b else 1):
            part = logs[k * outer :]
            for m in range(outer):
                part[m] = sample.inner_logs[k] if b else sample.outer_logs[m]
        for f in range(primary + b - 1 if b else 0, primary + b):
            row = x[f]
            for n in range(count):
                logs[n] -= 0.5 * row[n] * row[n]
        for d in range(layout.first_composite[b], layout.first_composite[b + 1]):
            total, place = sums[d], places[d]
            for n in range(count):
                place[n] = (size - 3) / 2
            for w in range(layout.axes.shape[1]):
                factor, row = curves.directions[d, w] / curves.spacing, x[layout.axes[d, w]]
                if factor != 0:
                    for n in range(count):
                        place[n] += factor * row[n]
            low, high = np.int32(size), np.int32(0)
            for n in range(count):
                place[n] = min(max(place[n], 0.0), size - 3.000001)
                low, high = min(low, np.int32(place[n])), max(high, np.int32(place[n]))
            width = min((high + 4 - low + 15) // 16 * 16, size)  # in whole vectors
            start = np.uint64(min(low, size - width))
            stop = start + np.uint64(width)
            windows[d, 0], windows[d, 1] = start, stop
            for q in range(start, stop):
                total[q] = 0.0
            for k in range(layout.first_item[d], layout.first_item[d + 1]):
                code = sample.codes[i, layout.items[k]]
                for q in range(start, stop):
                    total[q] += curves.logs[code, q]
            for n in range(count):
                logs[n] += combine(total, basis(place[n]))
        highest = logs[0]
        for n in range(count):
            highest = max(highest, logs[n])
        log_scale += highest
        for n in range(count):
            logs[n] = decay(logs[n] - highest)
        for m in range(outer):
            totals[b, m] = 1e-300
        for k in range(inner if b else 1):
            part = logs[k * outer :]
            for m in range(outer):
                totals[b, m] += part[m]

    for b in range(1, len(mass)):
        for m in range(outer):
            mass[0, m] *= totals[b, m]
    likelihood = 0.0
    for m in range(outer):
        likelihood += mass[0, m]
    for m in range(outer):
        mass[0, m] /= likelihood
    for b in range(1, len(mass)):
        for k in range(inner):
            part = mass[b, k * outer :]
            for m in range(outer):
                part[m] *= mass[0, m] / totals[b, m]
    return np.log(likelihood) + log_scale


@kernel
def integrate(
    layout: Layout, curves: Curves, sample: Sample, work: Work, logliks: np.ndarray, scores: np.ndarray
) -> None:
    """Fill `logliks` (n,) and, unless they have no columns, add to `scores` (n, m)."""
    marginal, tilted = np.zeros(work.sums.shape[1]), np.zeros(work.x.shape[1])
    for i in range(len(logliks)):
        logliks[i] = weigh(i, layout, curves, sample, work)
        for b in range(len(work.mass) if scores.shape[1] else 0):
            mass, count = work.mass[b], work.x.shape[1] if b else len(sample.outer_logs)
            for d in range(layout.first_composite[b], layout.first_composite[b + 1]):
                place, total = work.places[d], work.sums[d]
                start, stop = work.windows[d, 0], work.windows[d, 1]
                spread(place, mass, count, marginal)
                for k in range(layout.first_item[d], layout.first_item[d + 1]):
                    code = sample.codes[i, layout.items[k]]
                    for s in range(curves.slots.shape[1]):
                        if curves.slots[code, s] >= 0:
                            mean = 0.0
                            for q in range(start, stop):
                                mean += marginal[q] * curves.slopes[code, s, q]
                            scores[i, curves.slots[code, s]] += mean
                for n in range(count):
                    tilted[n] = mass[n] * combine(total, basis_slopes(place[n])) / curves.spacing
                for w in range(layout.axes.shape[1]):
                    if layout.slots[d, w] >= 0:
                        scores[i, layout.slots[d, w]] += dot(tilted, work.x[layout.axes[d, w]], count)


@subroutine
def spread(place: np.ndarray, mass: np.ndarray, count: int, marginal: np.ndarray) -> None:
    """Set `marginal` to the weights that the coefficients of a spline have in its posterior mean."""
    one = np.uint64(1)
    for q in range(len(marginal)):
        marginal[q] = 0.0
    for n in range(count):
        cell, a, b, c, d = basis(place[n])
        marginal[cell] += a * mass[n]
        marginal[cell + one] += b * mass[n]
        marginal[cell + one + one] += c * mass[n]
        marginal[cell + one + one + one] += d * mass[n]


@subroutine
def dot(first: np.ndarray, second: np.ndarray, count: int) -> float:
    total = 0.0
    for n in range(count):
        total += first[n] * second[n]
    return total
