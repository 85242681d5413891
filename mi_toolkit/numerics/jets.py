"""Forward differentiation to second order, so that an item type states its probabilities and nothing more."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit


@dataclass(frozen=True, eq=False)
class Jet:
    """Values (…) with their derivatives by D variables: `parts` is the value, then (D, …), then (D, D, …), as far as
    they are wanted. The derivative axes lead, so jets with the same number of axes broadcast like their values."""

    parts: tuple[np.ndarray, ...]

    @classmethod
    def variables(cls, values: np.ndarray, order: int) -> list["Jet"]:
        """A jet for each of `values` (D, …), differentiated by all of them."""
        count, ones = len(values), (1,) * (values.ndim - 1)
        slopes, bend = np.eye(count).reshape(count, count, *ones), np.zeros((count, count, *ones))
        return [cls((value, slope, bend)[: order + 1]) for value, slope in zip(values, slopes, strict=True)]

    @property
    def value(self) -> np.ndarray:
        return self.parts[0]

    def __add__(self, other: "Jet | np.ndarray | float") -> "Jet":
        if isinstance(other, Jet):
            return Jet(tuple(a + b for a, b in zip(self.parts, other.parts, strict=True)))
        return Jet((self.value + other, *self.parts[1:]))

    def __neg__(self) -> "Jet":
        return Jet(tuple(-part for part in self.parts))

    def __sub__(self, other: "Jet | np.ndarray | float") -> "Jet":
        return self + -other

    def __mul__(self, other: "Jet | np.ndarray | float") -> "Jet":
        if not isinstance(other, Jet):
            return Jet(tuple(part * other for part in self.parts))
        a, b = self.parts, other.parts
        parts = [a[0] * b[0], *(a[k] * b[0] + a[0] * b[k] for k in range(1, len(a)))]
        if len(a) > 2:
            parts[2] = parts[2] + a[1] * b[1][:, None] + a[1][:, None] * b[1]
        return Jet(tuple(parts))

    def __pow__(self, power: float) -> "Jet":
        x = self.value
        return self.through(x**power, power * x ** (power - 1), power * (power - 1) * x ** (power - 2))

    def log_expit(self) -> "Jet":
        """The logarithm of the logistic function."""
        rest = expit(-self.value)
        return self.through(log_expit(self.value), rest, rest * (rest - 1))

    def log_complement(self) -> "Jet":
        """`log(1 − p)`, where this is `log p`."""
        rest = np.maximum(-np.expm1(self.value), 1e-100)
        odds = np.exp(self.value) / rest
        return self.through(np.log(rest), -odds, -odds / rest)

    def through(self, value: np.ndarray, first: np.ndarray, second: np.ndarray) -> "Jet":
        """A function of this jet, given its value and two derivatives."""
        parts = [value, *(first * part for part in self.parts[1:])]
        if len(parts) > 2:
            parts[2] = parts[2] + second * self.parts[1] * self.parts[1][:, None]
        return Jet(tuple(parts))


def log_sum_exp(terms: list[Jet]) -> Jet:
    """Its derivatives are the mean, and the mean plus the covariance, of the terms' own."""
    values = np.array(np.broadcast_arrays(*(term.value for term in terms)))
    highest = values.max(0)
    shares = np.exp(values - highest)
    parts, total = [highest + np.log(shares.sum(0))], shares.sum(0)
    for order in range(1, len(terms[0].parts)):
        addends = [term.parts[order] for term in terms]
        if order == 2:
            gaps = (term.parts[1] - parts[1] for term in terms)
            addends = [bend + gap * gap[:, None] for bend, gap in zip(addends, gaps, strict=True)]
        parts.append(np.sum([share / total * addend for share, addend in zip(shares, addends, strict=True)], axis=0))
    return Jet(tuple(parts))
