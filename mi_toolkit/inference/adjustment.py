"""The scaled and shifted χ² (Asparouhov and Muthén 2010), for fit statistics and difference tests alike.

With B the design covariance of the gradient and `P(C) = C (C'AC)⁻¹ C'` a model's projection, a raw statistic T is a
weighted sum of χ²₁ whose weights are the eigenvalues of `M = (P_loose − P_tight) B`. Then `a = sqrt(df / tr(M²))`
and `χ² = a·T + df − a·tr(M)`. With `B = Z'Z`, the traces come from `Z P Z'`, block-diagonal but for a low-rank part.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from mi_toolkit.data.variance import Block
from mi_toolkit.numerics.arrowhead import Arrowhead, Blocks, weigh

Numbers = float | np.ndarray


@dataclass(frozen=True, eq=False)
class Projection:
    """`Z P Z' = blockdiag(inner) + Y · middle · Y'`, where Y stacks `outer`."""

    inner: list[np.ndarray]
    outer: list[np.ndarray]
    middle: np.ndarray


def project(design: list[Block], information: np.ndarray, jacobian: np.ndarray, blocks: Blocks) -> Projection:
    """The projection on a model with this Jacobian (G, m, L)."""
    local = jacobian.mT @ weigh(information, jacobian)
    # Outer products of scores are singular in a group with few patterns; B then vanishes in the same directions.
    np.einsum("gii->gi", local)[...] *= 1 + 1e-11
    arrowhead = Arrowhead(blocks, local)
    inner, outer = [], []
    for block in design:
        root = block.root @ jacobian[block.groups]
        own = root[:, :, blocks.shared :]
        inner.append(_side_by_side(own @ arrowhead.own_inverse[block.groups]) @ _side_by_side(own).T)
        outer.append((root @ arrowhead.reach[block.groups]).sum(0))
    return Projection(inner, outer, arrowhead.shared_inverse)


def project_on_statistics(design: list[Block], weights: np.ndarray, free: np.ndarray) -> Projection:
    """The projection on a model that leaves the statistics marked `free` (m,) unrestricted and fixes the others."""
    spread = free / np.sqrt(np.where(weights > 0, weights, np.inf))
    roots = [_side_by_side(block.root * spread[block.groups, None]) for block in design]
    return Projection([root @ root.T for root in roots], [root[:, :0] for root in roots], np.zeros((0, 0)))


def adjust(raw: float, df: int, loose: Projection, tight: Projection) -> float:
    """The raw statistic on the scale of a χ² with `df` degrees of freedom."""
    return float(scale_and_shift(raw, df, *traces(loose, tight)))


def trace(projection: Projection) -> float:
    """`tr(P B)`."""
    shared = sum(np.vdot(outer @ projection.middle, outer) for outer in projection.outer)
    return float(shared + sum(map(np.trace, projection.inner)))


def traces(loose: Projection, tight: Projection) -> tuple[float, float]:
    """`tr(M)` and `tr(M²)`."""
    middle = block_diag(loose.middle, -tight.middle) if loose.middle.size + tight.middle.size else loose.middle
    gram, mixed, trace, squares = np.zeros(middle.shape), np.zeros(middle.shape), 0.0, 0.0
    for k in range(len(loose.inner)):
        inner, outer = loose.inner[k] - tight.inner[k], np.hstack([loose.outer[k], tight.outer[k]])
        trace += np.trace(inner)
        squares += np.vdot(inner, inner)
        gram += outer.T @ outer
        mixed += outer.T @ inner @ outer
    low_rank = middle @ gram
    trace += np.trace(low_rank)
    squares += 2 * np.vdot(middle, mixed) + np.vdot(low_rank, low_rank.T)
    return float(trace), float(squares)


def scale_and_shift(raw: Numbers, df: int, trace: Numbers, squares: Numbers) -> np.ndarray:
    """The same from `tr(M)` and `tr(M²)`, for one statistic or for many."""
    return np.maximum(0.0, np.sqrt(df / np.maximum(squares, 1e-30)) * (raw - trace) + df)


def _side_by_side(matrices: np.ndarray) -> np.ndarray:
    return matrices.swapaxes(0, 1).reshape(matrices.shape[1], matrices.shape[0] * matrices.shape[2])
