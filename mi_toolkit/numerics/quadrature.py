"""Integration over a standard normal trait."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Quadrature:
    """Equally spaced nodes on ±`reach`.

    For a posterior with standard deviation σ the error is about `2·exp(−2π²σ²/spacing²)`. Gauss–Hermite rules
    spend most of their nodes in the tails, and need far more of them for the sharp posteriors of long scales.
    """

    size: int
    reach: float = 6.0

    @classmethod
    def for_precision(cls, precision: float) -> "Quadrature":
        """A rule for posteriors whose precision (1 / variance) is at most this."""
        return cls(_whole_vectors(2 * cls.reach * np.sqrt(precision) / 1.2 + 1))

    def finer(self) -> "Quadrature":
        """A rule with closer nodes and a wider reach."""
        return Quadrature(_whole_vectors(1.6 * self.size), self.reach + 0.75)

    @cached_property
    def nodes(self) -> np.ndarray:
        return np.linspace(-self.reach, self.reach, self.size)

    @property
    def weights(self) -> np.ndarray:
        heights = np.exp(-0.5 * self.nodes**2)
        return heights / heights.sum()


def _whole_vectors(size: float) -> int:
    """The kernels' inner loops run over nodes, fastest in multiples of 16."""
    return max(32, 16 * int(np.ceil(size / 16)))
