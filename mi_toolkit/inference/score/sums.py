"""One pass over the rows. What it keeps is enough for the overall test and for every round of the item tests."""

from dataclasses import dataclass

import numpy as np

from mi_toolkit import progress
from mi_toolkit.data.sampling import Sampling
from mi_toolkit.inference.score.signs import Buckets
from mi_toolkit.inference.score.source import Source
from mi_toolkit.numerics.memory import require_memory
from mi_toolkit.numerics.rank import inverse_root
from mi_toolkit.numerics.threads import threaded

_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Sums:
    """One group's scores (c columns) in the B bins of a covariate. In a test by group, a group is one bin."""

    group: int
    weights: np.ndarray  # (B,)
    totals: np.ndarray  # (B, c)
    influence: np.ndarray  # (buckets, B, c) each bucket's influence on `totals`
    slots: np.ndarray  # (buckets,) whose sign each bucket takes
    information: np.ndarray  # (c, c)
    squares: np.ndarray  # (c, c) `Σ w² s s'`


def collect(source: Source, bins: np.ndarray, buckets: Buckets, within_groups: bool) -> list[Sums]:
    """Within groups, scores are centred, so that DIF between groups is not taken for DIF along the covariate.

    A row's influence on a bin's total is then `w·s·r`. r is the residual of "is in the bin" from its weighted
    regression on 1 and, where the projection is itself a regression, on the nuisance scores.
    """
    responses, count = source.solution.responses, int(bins.max()) + 1
    sampling = responses.sampling
    groups = np.flatnonzero(np.bincount(sampling.group, bins >= 0)).tolist()
    largest = 4 * np.bincount(sampling.group).max() + count * sum(len(buckets.slots_of(g)) for g in groups) / 2
    require_memory(largest * source.tested, "The score test", "Test fewer items at a time.")

    def summarise(group: int) -> Sums:
        progress.report()
        chunks = [chunk for chunk in responses.chunks if chunk.group == group]
        rows = np.arange(chunks[0].rows.start, chunks[-1].rows.stop)
        rows = rows[bins[rows] >= 0]
        rows = rows[np.argsort(bins[rows], kind="stable")]
        scores = np.vstack([source.scores(chunk) for chunk in chunks])[
            responses.pattern[rows] - chunks[0].patterns.start
        ]
        weight, total = sampling.weight[rows], sampling.weight[rows].sum()
        if within_groups:
            scores -= weight @ scores / total
        information, rest, regressed = _gram(scores, weight), slice(source.tested, None), source.information is None
        nuisance = scores[:, rest] @ inverse_root(information[rest, rest])
        if source.information is not None:
            information = source.information[group] * total / responses.group_weights[group]
        regressors = (
            np.hstack([np.full((len(rows), 1), total**-0.5), *[nuisance] * regressed])
            if within_groups
            else scores[:, :0]
        )

        slots, width = buckets.slots_of(group), scores.shape[1]
        influence, totals = np.zeros((count, len(slots), width)), np.zeros((count, width))
        coefficients, crossed = (
            np.zeros((count, regressors.shape[1])),
            np.zeros((regressors.shape[1], len(slots), width)),
        )
        nuisance_totals = np.zeros((len(slots), nuisance.shape[1]))
        for start in range(0, len(rows), _ROWS):
            part = slice(start, start + _ROWS)
            weightings, s, z, w = buckets.weights(rows[part]), scores[part], regressors[part], weight[part]
            edges = np.searchsorted(bins[rows[part]], np.arange(count + 1))
            present = np.flatnonzero(np.diff(edges))
            totals[present] += np.add.reduceat(s * w[:, None], edges[present])
            coefficients[present] += np.add.reduceat(z * w[:, None], edges[present])
            nuisance_totals += weightings.T @ nuisance[part]
            for b in present:
                influence[b] += weightings[edges[b] : edges[b + 1]].T @ s[edges[b] : edges[b + 1]]
            for q in range(z.shape[1]):
                crossed[q] += weightings.T @ (s * z[:, q, None])
        influence -= np.tensordot(coefficients, crossed, 1)
        # Residuals vary less than errors, by their regressors' leverage under the design. A group's total also varies
        # more, by about as much, because its own parameters were estimated. Over many groups these terms add up.
        leverage = (nuisance_totals**2).sum() / total * (regressed + (not within_groups))
        leverage += _centring_leverage(sampling, rows) if within_groups else 0
        influence /= np.sqrt(1 - min(leverage, 0.75))
        compact = np.ascontiguousarray(influence.swapaxes(0, 1), np.float32)
        squares = _gram(scores, weight**2 / sampling.frequency[rows])
        return Sums(group, np.bincount(bins[rows], weight, count), totals, compact, slots, information, squares)

    return threaded(summarise, groups)


def _centring_leverage(sampling: Sampling, rows: np.ndarray) -> float:
    """Centring takes one cluster's worth of variance when the covariate is constant within clusters, else less."""
    shares = sampling.weight[rows] / sampling.weight[rows].sum()
    if sampling.cluster is not None:
        return float((np.bincount(sampling.cluster[rows], shares) ** 2).sum())
    if sampling.deviations is not None:
        return 1 / sampling.deviations.shape[1]
    return float(shares**2 @ (1 / sampling.frequency[rows]))


def _gram(scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
    scaled = scores * np.sqrt(weight)[:, None]
    return scaled.T @ scaled
