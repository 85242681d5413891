"""Rotation of factor loadings, by gradient projection from several starts, as R's GPArotation does it.

A rotation is a matrix M: loadings Λ become `ΛM`, and the factors' covariances Φ become `M⁻¹ Φ M⁻ᵀ`, with a unit
diagonal. All but `search` also take complex arrays, so that a complex step gives their derivatives.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mi_toolkit.numerics.cubature import rotations

STEP = 1e-30
STARTS = 30
_MOST_ITERATIONS = 2000
_SETTLED = 1e-6  # the size of the projected gradient at which Newton steps take over
_SAME = 1e-4  # minima whose criteria are closer than this share are taken for one


@dataclass(frozen=True, eq=False)
class Rotation:
    """`normalize` gives each item's loadings unit length first (Kaiser). A row of zeros stands for no item."""

    name: str
    orthogonal: bool  # of the minimum; promax goes on from an orthogonal one to correlated factors
    normalize: bool = False
    epsilon: float = 0.01
    target: np.ndarray | None = None  # (J, F), NaN where a loading is not specified

    def criterion(self, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value (…) to be minimised, and its gradient (…, J, F)."""
        squares = loadings * loadings
        if self.target is not None:
            gap = np.where(np.isnan(self.target), 0, loadings - np.nan_to_num(self.target))
            return (gap * gap).sum((-2, -1)), 2 * gap
        if self.name == "geomin":
            means = np.exp(np.log(squares + self.epsilon).mean(-1, keepdims=True))
            return means.sum((-2, -1)), 2 / loadings.shape[-1] * loadings / (squares + self.epsilon) * means
        if self.name == "oblimin":  # with γ = 0, which is quartimin
            others = squares.sum(-1, keepdims=True) - squares
            return (squares * others).sum((-2, -1)) / 4, loadings * others
        items = loadings.real.any(-1).sum(-1)[..., None, None]
        centred = squares - squares.sum(-2, keepdims=True) / items
        return -(squares * centred).sum((-2, -1)) / 4, -loadings * centred

    def conditions(self, loadings: np.ndarray, covariances: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """(…, F, F) what vanishes at a minimum.

        With L the rotated loadings and G the gradient, `L'G` is symmetric under an orthogonal rotation, and `L'GΦ⁻¹`
        is diagonal under an oblique one. The other entries say that Φ is the identity, or has a unit diagonal.
        """
        rotated, identity = self._weighted(loadings, covariances) @ matrix, np.eye(matrix.shape[-1])
        moment, after = rotated.mT @ self.criterion(rotated)[1], rotated_covariances(covariances, matrix)
        if self.orthogonal:
            return np.where(np.tri(len(identity), dtype=bool), after - identity, moment - moment.mT)
        return np.where(identity > 0, after - identity, moment @ np.linalg.inv(after))

    def newton_step(self, loadings: np.ndarray, covariances: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """(n, F, F) a step from `matrix` (F, F) for each of n problems that differ only in their imaginary parts.

        From the minimum, its imaginary part is the derivative that the implicit function theorem gives. Raises
        `LinAlgError` if the criterion leaves the rotation open.
        """
        size = matrix.size
        moved = matrix + 1j * STEP * np.eye(size).reshape(size, *matrix.shape)
        slopes = self.conditions(loadings[0].real, covariances[0].real, moved).imag.reshape(size, size) / STEP
        if not np.isfinite(slopes).all() or np.linalg.cond(slopes) > 1e12:
            raise np.linalg.LinAlgError
        gaps = self.conditions(loadings, covariances, matrix).reshape(-1, size)
        return matrix - (gaps @ np.linalg.inv(slopes)).reshape(-1, *matrix.shape)

    def finish(self, loadings: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """The rotation, given the minimum. Promax regresses the signed fourth powers of varimax loadings on them."""
        if self.name != "promax":
            return matrix
        simple = loadings @ matrix
        further = np.linalg.solve(simple.mT @ simple, simple.mT @ (simple**4 * np.sign(simple.real)))
        return matrix @ further * np.sqrt(np.einsum("...ff->...f", np.linalg.inv(further.mT @ further)))[..., None, :]

    def search(self, loadings: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The best minimum (G, F, F) for the loadings (G, J, F) of uncorrelated factors, and the number found (G,).

        The starts are turns of the principal axes, so they do not depend on how the loadings were identified.
        """
        groups, _, factors = loadings.shape
        left, _, right = np.linalg.svd(loadings, full_matrices=False)
        axes = right.mT * np.where((left**3).sum(1) < 0, -1, 1)[:, None]
        turns = rotations(np.random.default_rng(seed), STARTS, factors)
        turns[0] = np.eye(factors)
        starts, weighted = axes[:, None] @ turns, self._weighted(loadings, np.eye(factors))
        if self.target is not None:  # a target's signs are seldom met by chance
            left, _, right = np.linalg.svd(weighted.mT @ np.nan_to_num(self.target, nan=0.3))
            starts[:, 0] = left @ right
        found = self._descend(np.repeat(weighted, STARTS, 0), starts.reshape(-1, factors, factors))
        matrices, values, settled = (each.reshape(groups, STARTS, *each.shape[1:]) for each in found)
        ranked = np.sort(np.where(settled, values, np.nan), axis=1)
        minima = 1 + (np.diff(ranked) > _SAME * np.abs(ranked[:, 1:]) + 1e-8).sum(1)
        return matrices[np.arange(groups), values.argmin(1)], minima

    def _weighted(self, loadings: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        if not self.normalize:
            return loadings
        return loadings / np.sqrt((loadings @ covariances * loadings).sum(-1, keepdims=True) + 1e-100)

    def _descend(self, loadings: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For n problems at once: M, the criterion, and whether it settled. `axes` are the columns of `M⁻ᵀ`."""

        def at(which: Any, trial: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            matrix = trial if self.orthogonal else np.linalg.inv(trial).mT
            value, by_loadings = self.criterion(loadings[which] @ matrix)
            gradient = loadings[which].mT @ by_loadings
            if self.orthogonal:
                return value, (gradient - trial @ gradient.mT @ trial) / 2
            gradient = -matrix @ gradient.mT @ matrix
            return value, gradient - trial * (trial * gradient).sum(1, keepdims=True)

        (values, gradients), lengths = at(slice(None), axes), np.ones(len(axes))
        for _ in range(_MOST_ITERATIONS):
            sizes = (gradients**2).sum((1, 2))
            if not len(moving := np.flatnonzero((sizes > _SETTLED**2) & (lengths > 1e-14))):
                break
            trial = axes[moving] - lengths[moving, None, None] * gradients[moving]
            if self.orthogonal:
                left, _, right = np.linalg.svd(trial)
                trial = left @ right
            else:
                trial /= np.linalg.norm(trial, axis=1, keepdims=True)
            value, gradient = at(moving, trial)
            better = values[moving] - value > 1e-4 * lengths[moving] * sizes[moving]
            # The next length is Barzilai and Borwein's, from the curvature along the last step.
            move, change = trial - axes[moving], gradient - gradients[moving]
            curvature = np.abs((move * change).sum((1, 2))) + 1e-300
            lengths[moving] = np.where(better, np.minimum((move**2).sum((1, 2)) / curvature, 1e3), lengths[moving] / 3)
            taken = moving[better]
            axes[taken], values[taken], gradients[taken] = trial[better], value[better], gradient[better]
        return np.linalg.inv(axes).mT, values, sizes < (10 * _SETTLED) ** 2


def rotated_covariances(covariances: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    inverse = np.linalg.inv(matrix)
    return inverse @ covariances @ inverse.mT


def congruence(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(…, F, F) Tucker's coefficients, the cosines between columns of loadings, over the items that `first` has."""
    second = second * first.any(-1, keepdims=True)
    lengths = np.linalg.norm(first, axis=-2)[..., :, None] * np.linalg.norm(second, axis=-2)[..., None, :]
    return np.asarray(first.mT @ second / np.maximum(lengths, 1e-300))
