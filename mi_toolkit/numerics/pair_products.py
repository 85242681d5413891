"""The costly part of a one-factor information matrix: posterior products of every two items' derivatives.

They follow from the posterior totals of each pair of answers. Those are summed only where neither answer is its item's
most usual one, and only over the nodes where a pattern's posterior has weight; the rest follows from the margins.
Here each item has a *place* for each category, and one after them for "no answer". `firsts` holds its first place.
"""

import numpy as np

from mi_toolkit.numerics.kernels import kernel

_NEGLIGIBLE = 1e-15  # of a posterior's total
_VECTOR = 8  # nodes


def posterior_products(
    codes: np.ndarray,
    weighted: np.ndarray,
    counts: np.ndarray,
    first_rows: np.ndarray,
    slopes: np.ndarray,
    slots: np.ndarray,
    size: int,
) -> np.ndarray:
    """(size, size) products of two different items' `slopes` (rows, D, Q), summed with the `weighted` posteriors.

    Each pair of items is there once, so the caller adds the transpose. `counts` (rows, Q) are the posteriors' totals.
    """
    (count, nodes), firsts = weighted.shape, first_rows + np.arange(len(first_rows))
    item = np.repeat(np.arange(codes.shape[1]), np.diff(firsts))
    margins = counts[np.arange(len(item)) - item]
    margins[firsts[1:] - 1] = np.ones(count) @ weighted - np.add.reduceat(counts[:-1], first_rows[:-1])
    usual = np.lexsort((-margins.sum(1), item))[firsts[:-1]]
    # Unsigned indices spare the compiled loops a check for negative ones, which lets them vectorize.
    listed, ranges = np.empty(codes.shape, np.uint32), np.zeros((count, 4), np.uint32)
    _list_unusual(codes, weighted, weighted @ np.full(nodes, _NEGLIGIBLE), usual, firsts, listed, ranges)
    joint, partial = np.zeros((np.diff(firsts).max(), *margins.shape)), np.zeros((size, nodes))
    products = np.zeros((size, size))
    for j in range(len(usual) - 1):
        _add_pairs(j, weighted, listed, ranges, firsts, joint)
        _complete(j, margins, usual, firsts, joint)
        _contract(j, joint, firsts, slopes, slots, partial, products)
        joint[:, firsts[j + 1] :] = 0
    return products


@kernel
def _list_unusual(
    codes: np.ndarray,
    weighted: np.ndarray,
    floors: np.ndarray,
    usual: np.ndarray,
    firsts: np.ndarray,
    listed: np.ndarray,
    ranges: np.ndarray,
) -> None:
    """Fill in each pattern's unusual places, and its `ranges`: of those not yet summed, and of its nodes."""
    nodes = weighted.shape[1]
    for i in range(len(codes)):
        end, low, high = 0, 0, nodes
        for j in range(codes.shape[1]):
            place = min(codes[i, j] + j, firsts[j + 1] - 1)
            listed[i, end] = place
            end += place != usual[j]
        while weighted[i, low] < floors[i]:
            low += 1
        while weighted[i, high - 1] < floors[i]:
            high -= 1
        width = min(-((low - high) // _VECTOR) * _VECTOR, nodes)
        low = min(low, nodes - width)
        ranges[i, 1], ranges[i, 2], ranges[i, 3] = end, low, low + width


@kernel
def _add_pairs(
    j: int, weighted: np.ndarray, listed: np.ndarray, ranges: np.ndarray, firsts: np.ndarray, joint: np.ndarray
) -> None:
    """Sum the posteriors into `joint` (item j's places, all places, Q), for its unusual answers with later ones."""
    for i in range(len(listed)):
        start, end, low, high = ranges[i, 0], ranges[i, 1], ranges[i, 2], ranges[i, 3]
        if start < end and listed[i, start] < firsts[j + 1]:
            mine = np.uint32(listed[i, start] - firsts[j])
            ranges[i, 0] += 1
            for k in range(ranges[i, 0], end):
                other = listed[i, k]
                for q in range(low, high):
                    joint[mine, other, q] += weighted[i, q]


@kernel
def _complete(j: int, margins: np.ndarray, usual: np.ndarray, firsts: np.ndarray, joint: np.ndarray) -> None:
    """Give the pairs that have a usual answer what the other pairs leave of the `margins`."""
    (places, nodes), common = margins.shape, usual[j] - firsts[j]
    for other in range(firsts[j + 1], places):
        for q in range(nodes):
            joint[common, other, q] = margins[other, q]
    for mine in range(firsts[j + 1] - firsts[j]):
        if mine == common:
            continue
        for k in range(j + 1, len(usual)):
            theirs = usual[k]
            for q in range(nodes):
                joint[mine, theirs, q] = margins[firsts[j] + mine, q]
            for other in range(firsts[k], firsts[k + 1]):
                if other != theirs:
                    for q in range(nodes):
                        joint[mine, theirs, q] -= joint[mine, other, q]
        for other in range(firsts[j + 1], places):
            for q in range(nodes):
                joint[common, other, q] -= joint[mine, other, q]


@kernel
def _contract(
    j: int,
    joint: np.ndarray,
    firsts: np.ndarray,
    slopes: np.ndarray,
    slots: np.ndarray,
    partial: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add the products of item j's slopes with the later items'. `partial` (size, Q) is scratch, and is left at 0."""
    nodes = joint.shape[2]
    for mine in range(firsts[j + 1] - firsts[j] - 1):
        row, touched = firsts[j] + mine - j, np.zeros(len(products), np.bool_)
        for k in range(j + 1, len(firsts) - 1):
            for other in range(firsts[k], firsts[k + 1] - 1):
                for e in range(slots.shape[1]):
                    slot = slots[other - k, e]
                    if slot >= 0:
                        touched[slot] = True
                        for q in range(nodes):
                            partial[slot, q] += joint[mine, other, q] * slopes[other - k, e, q]
        for slot in range(len(products)):
            if touched[slot]:
                for d in range(slots.shape[1]):
                    if slots[row, d] >= 0:
                        total = 0.0
                        for q in range(nodes):
                            total += partial[slot, q] * slopes[row, d, q]
                        products[slots[row, d], slot] += total
                for q in range(nodes):
                    partial[slot, q] = 0
