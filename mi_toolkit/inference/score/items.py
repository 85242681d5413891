"""What a test says about each item: adjusted p-values, and the size of the change."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from mi_toolkit.inference.score.process import Outcome
from mi_toolkit.inference.score.statistics import Statistic
from mi_toolkit.model.composites import on_composites
from mi_toolkit.model.table import Table


@dataclass(frozen=True, eq=False)
class ItemOutcome:
    outcome: Outcome
    p_adjusted: float
    peak: int  # the point at which the curve is highest
    effect: float  # signed


@dataclass(frozen=True, eq=False)
class Tested:
    """The whole of a test along one covariate, on the points of its process."""

    overall: Outcome
    items: dict[int, ItemOutcome]
    values: np.ndarray  # the covariate's value at each point
    shares: np.ndarray  # the share at or below each point, or in it
    weights: np.ndarray  # each point's weight in the statistic
    notes: tuple[str, ...] = ()


def peak(statistic: Statistic, outcome: Outcome, weights: np.ndarray) -> int:
    """The point at which the curve is highest. Two categories differ from each other alike, so it is the second."""
    if len(weights) == 2 and not statistic.cumulative:
        return 1
    return int(np.argmax(outcome.curve * (weights > 0)))


def score_gap(table: Table, standardized: np.ndarray, change: np.ndarray, item: int, weights: np.ndarray) -> float:
    """The largest gap in expected item score, within 3 SD of the trait's mean, between `standardized ± change / 2`.

    Both are (G, S). The groups' gaps are averaged with `weights`, and the result keeps its sign.
    """
    trait, thresholds = np.linspace(-3, 3, 61), table.thresholds[table.threshold_item == item]
    weighted = (table.loading_matrix(standardized) @ table.correlation_matrix(standardized))[:, item]
    length = np.sqrt(np.maximum((weighted * table.loading_matrix(standardized)[:, item]).sum(1, keepdims=True), 1e-12))
    weights = weights * table.present[:, table.intercepts[item]]
    sign = np.where(weighted.sum(1, keepdims=True) < 0, -1, 1)

    def expected(values: np.ndarray) -> np.ndarray:
        if not table.structure.has_scales:
            return table.bank.expected_scores(on_composites(table, values)[0], trait)[:, item]
        # With cross-loadings, the trait is the combination of factors that the item measures.
        slope = np.clip(
            sign * (table.loading_matrix(values)[:, item] * weighted).sum(1, keepdims=True) / length, -0.99, 0.99
        )
        above = ndtr((slope[:, :, None] * trait - values[:, thresholds, None]) / np.sqrt(1 - slope**2)[:, :, None])
        return (above * table.present[:, thresholds, None]).sum(1)

    gaps = weights @ (expected(standardized + change / 2) - expected(standardized - change / 2)) / weights.sum()
    return float(gaps[np.abs(gaps).argmax()])
