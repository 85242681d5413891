"""Ladders of ever finer rules for integrals over several standard normal variables."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import roots_genlaguerre, roots_hermitenorm

MOST_PRODUCT_DIMENSIONS = 3
_POINTS = (4, 6, 8, 11, 15, 21, 29, 41, 57, 81)  # in each dimension
_SHELLS = (
    (3, 3),
    (5, 8),
    (7, 20),
    (9, 50),
    (12, 135),
    (15, 400),
    (18, 1200),
)  # radii, and copies of the spherical rule
_GOLDEN = (5**0.5 - 1) / 2
_SKEW = np.array([[1, -_GOLDEN], [_GOLDEN, 1]]) / np.hypot(1, _GOLDEN)  # a slope far from every simple ratio
_MOST_NODES = 70_000


@dataclass(frozen=True, eq=False)
class Rule:
    """`∫ f(u) du / (2π)^(P/2) ≈ Σ exp(logs)·f(nodes)`, which is exact for a normal density times a low polynomial."""

    nodes: np.ndarray  # (P, M)
    logs: np.ndarray  # (M,)

    @classmethod
    def of(cls, nodes: np.ndarray, weights: np.ndarray) -> "Rule":
        return cls(np.ascontiguousarray(nodes), np.log(weights / weights.sum()) + (nodes**2).sum(0) / 2)


@cache
def ladder(dimensions: int, nested: bool) -> list[tuple[Rule, Rule]]:
    """Pairs of a rule in these dimensions, and one for a dimension inside it (a single node if not `nested`)."""
    steps = []
    for level, points in enumerate(_POINTS if dimensions <= MOST_PRODUCT_DIMENSIONS else _POINTS[: len(_SHELLS)]):
        outer = product(dimensions, points) if dimensions <= MOST_PRODUCT_DIMENSIONS else shells(dimensions, level)
        inner = product(1, points if nested else 1)
        if level > 2 and len(outer.logs) * len(inner.logs) > _MOST_NODES:
            break
        steps.append((outer, inner))
    return steps


def product(dimensions: int, points: int) -> Rule:
    """Gauss–Hermite in each dimension, without the far corners, and turned askew.

    A sharp item is an edge across its factor's axis. An upright grid meets that edge at only `points` distances, and a
    skew one at as many as it has nodes, which makes the error about twenty times smaller.
    """
    nodes, weights = roots_hermitenorm(points)
    grid = np.indices((points,) * dimensions).reshape(dimensions, -1)
    grid = grid[:, (nodes[grid] ** 2).sum(0) <= max(1.3 * nodes[-1] ** 2, 40)]
    turned = nodes[grid]
    for plane in map(list, combinations(range(dimensions), 2)):
        turned[plane] = _SKEW @ turned[plane]
    return Rule.of(turned, weights[grid].prod(0))


def shells(dimensions: int, level: int) -> Rule:
    """A spherical–radial rule: Gauss–Laguerre in the radius, and on each shell some turned copies of `sphere`.

    Turned at random as a whole, it is unbiased on every shell (Genz and Monahan's stochastic rules).
    """
    count, copies = _SHELLS[level]
    halves, heights = roots_genlaguerre(count, dimensions / 2 - 1)
    # A posterior departs from the normal with the cube of the radius, and more still in a heavy tail.
    need = heights * halves**1.5 * np.exp(halves / 4)
    repeats = np.maximum(np.floor(copies * need / need.sum()), 1).astype(int)
    points, shares = sphere(dimensions)
    turns = rotations(np.random.default_rng(level), repeats.sum(), dimensions)
    nodes = np.repeat(np.sqrt(2 * halves), repeats)[:, None, None] * turns @ points
    return Rule.of(np.hstack(list(nodes)), np.outer(np.repeat(heights / repeats, repeats), shares).ravel())


def sphere(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Mysovskikh's rule of degree 5 on the unit sphere: a simplex's vertices and edge midpoints, and their opposites.

    From seven dimensions the vertices are left out, since their weight turns negative; the degree is then 3.
    """
    n = dimensions
    vertices = np.linalg.svd(np.eye(n + 1) - 1 / (n + 1))[2][:n]
    midpoints = np.column_stack([vertices[:, a] + vertices[:, b] for a, b in combinations(range(n + 1), 2)])
    points = np.hstack([vertices, midpoints])
    weights = np.repeat([(7 - n) * n**2, 4 * (n - 1) ** 2], [n + 1, midpoints.shape[1]]).astype(float)
    points, weights = (points / np.linalg.norm(points, axis=0))[:, weights > 0], weights[weights > 0]
    return np.hstack([points, -points]), np.tile(weights, 2)


def rotations(random: np.random.Generator, count: int, dimensions: int) -> np.ndarray:
    """(count, P, P) uniformly distributed orthogonal matrices."""
    turns, rest = np.linalg.qr(random.standard_normal((count, dimensions, dimensions)))
    return turns * np.sign(np.einsum("nii->ni", rest))[:, None]
