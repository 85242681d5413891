"""The weighted marginal log-likelihood on nodes that all respondents share, with its derivatives."""

from collections.abc import Callable
from itertools import product
from typing import cast

import numpy as np

from mi_toolkit.data.responses import Chunk, Responses
from mi_toolkit.data.variance import Block, design_covariance
from mi_toolkit.items.bank import Bank
from mi_toolkit.items.types import LOADING_LIMIT
from mi_toolkit.model.item_types import item_bank, item_surfaces
from mi_toolkit.model.table import Table
from mi_toolkit.numerics import kernels
from mi_toolkit.numerics.jacobian import Jacobian
from mi_toolkit.numerics.pair_products import posterior_products
from mi_toolkit.numerics.quadrature import Quadrature
from mi_toolkit.numerics.threads import threaded
from mi_toolkit.solution.squares import unchanged

_NOTHING = np.empty((0, 0))


class Patterns:
    """The answer patterns as rows of the item tables, item by item (`codes`) and in bundles of items."""

    def __init__(self, responses: Responses, table: Table) -> None:
        categories, answers = responses.categories, responses.answers
        # Only a likelihood reads surfaces. All else that reads a bank has refused such a model before.
        self.items = item_bank(table, responses) if table.linear else cast(Bank, item_surfaces(table, responses))
        self.first_rows = self.items.first_rows
        self.active = table.present[:, : table.standardized_size if not table.linear else table.item_size]
        missing, side = int(self.first_rows[-1]), int(categories.max()) + 1
        rows = np.where(np.arange(side) < categories[:, None], self.first_rows[:-1, None] + np.arange(side), missing)
        self.codes = np.empty(answers.shape, np.uint16)
        for j, lookup in enumerate(rows.astype(np.uint16)):
            self.codes[:, j] = lookup.take(answers[:, j])

        # A bundle's table pays off only if it has far fewer rows than a chunk has patterns.
        width = int(np.clip(np.log(len(answers) / len(responses.chunks) / 8) / np.log(side), 1, 4))
        parts = np.array_split(np.arange(len(categories)), -(-len(categories) // width))
        members: list[tuple[int, ...]] = []
        self.bundles = np.empty((len(answers), len(parts)), np.uint32)
        for bundle, part in enumerate(parts):
            self.bundles[:, bundle] = len(members) + np.ravel_multi_index(
                tuple(answers[:, part].T), (side,) * len(part)
            )
            members += product(*rows[part].tolist(), *[[missing]] * (width - len(part)))
        self.members = np.array(members, np.uint16)

        # Threads take neighbouring chunks together, so that small groups share the cost of making tables.
        sizes = np.array([chunk.patterns.stop - chunk.patterns.start + 10 * missing for chunk in responses.chunks])
        count = 2 * int(np.ceil(sizes.sum() / 80_000)) if sizes.sum() > 8_000 else 1
        batch = (sizes.cumsum() - sizes // 2) * count // sizes.sum() if table.linear else np.arange(len(sizes))
        self.batches = [[responses.chunks[k] for k in np.flatnonzero(batch == each)] for each in np.unique(batch)]
        self.most_answered = (answers < side - 1).sum(1).max()


class Likelihood:
    """The canonical parameters are the standardized ones, so every group's trait is N(0, 1)."""

    name = "ml"
    likelihood = True
    loading_limit = LOADING_LIMIT
    notes: tuple[str, ...] = ()

    def __init__(self, responses: Responses, patterns: Patterns, quadrature: Quadrature) -> None:
        self.responses, self.patterns, self.quadrature = responses, patterns, quadrature
        self.active = patterns.active
        self.stiffness = responses.group_weights
        self._prior = quadrature.weights

    def canonical(self, table: Table, standardized: np.ndarray) -> tuple[np.ndarray, Jacobian]:
        return unchanged(table, standardized)

    def evaluate(self, canonical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        admitted = self.patterns.items.admits(canonical)
        if not admitted.all():
            # Only the refusals count: no point is accepted while any group is inadmissible.
            return np.where(admitted, 0.0, -np.inf), np.zeros(canonical.shape)

        def work(chunk: Chunk, tables: list[np.ndarray]) -> np.ndarray:
            counts = np.zeros(tables[0].shape)
            loglik = self._integrate(chunk, tables[0], counts, _NOTHING)
            slopes = np.einsum("rdq,rq->rd", tables[1], counts)
            totals = np.bincount(
                self.patterns.items.slots[chunk.group].ravel() + 1, slopes.ravel(), canonical.shape[1] + 1
            )
            totals[0] = loglik
            return totals

        totals = self._total(canonical, 1, work)
        return totals[:, 0], totals[:, 1:] * self.active

    def information(self, canonical: np.ndarray) -> np.ndarray:
        """The observed information, by Louis's (1982) identity."""
        size = canonical.shape[1]

        def work(chunk: Chunk, tables: list[np.ndarray]) -> np.ndarray:
            slots, weights = self.patterns.items.slots[chunk.group], self.responses.weights[chunk.patterns, None]
            counts = np.zeros(tables[0].shape)
            posteriors, scores = self._posteriors_and_scores(chunk, tables, counts)
            posteriors *= weights
            scores *= np.sqrt(weights)
            codes = self.patterns.codes[chunk.patterns]
            across = posterior_products(codes, posteriors, counts, self.patterns.first_rows, tables[1], slots, size)
            places = (slots[:, :, None] + 1) * (size + 1) + slots[:, None, :] + 1
            within = np.bincount(places.ravel(), np.einsum("rdeq,rq->rde", tables[2], counts).ravel(), (size + 1) ** 2)
            return scores.T @ scores - across - across.T - within.reshape(size + 1, -1)[1:, 1:]

        return self._total(canonical, 2, work)

    def outer_products(self, canonical: np.ndarray) -> np.ndarray:
        """The weighted outer products of the scores: near the information under the model, and never indefinite."""

        def work(chunk: Chunk, tables: list[np.ndarray]) -> np.ndarray:
            scores = self._posteriors_and_scores(chunk, tables, _NOTHING)[1]
            scores *= np.sqrt(self.responses.weights[chunk.patterns, None])
            return scores.T @ scores

        return self._total(canonical, 1, work)

    def scores(self, canonical: np.ndarray, chunk: Chunk) -> np.ndarray:
        return self.posteriors_and_scores(canonical, chunk)[1]

    def posteriors_and_scores(self, canonical: np.ndarray, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Each pattern's posterior over the nodes (patterns, Q), and its scores (patterns, m)."""
        tables = self.patterns.items.tables(canonical, slice(chunk.group, chunk.group + 1), self.quadrature.nodes, 1)
        return self._posteriors_and_scores(chunk, [table[0] for table in tables], _NOTHING)

    def variability(self, canonical: np.ndarray) -> tuple[np.ndarray, list[Block]]:
        """The weighted outer products of the scores, and their design covariance, in one pass."""
        responses, products = self.responses, {}

        def values(chunk: Chunk) -> np.ndarray:
            scores = self.scores(canonical, chunk)
            scaled = scores * np.sqrt(responses.weights[chunk.patterns, None])
            products[chunk.rows.start] = scaled.T @ scaled
            return responses.by_row(chunk, scores)

        blocks = design_covariance(responses.sampling, responses.chunks, values, canonical.shape[1])
        return self._by_group([products[chunk.rows.start] for chunk in responses.chunks]), blocks

    def _integrate(self, chunk: Chunk, probabilities: np.ndarray, counts: np.ndarray, posteriors: np.ndarray) -> float:
        bundles, weights = self.patterns.bundles[chunk.patterns], self.responses.weights[chunk.patterns]
        return kernels.integrate(
            probabilities, self._prior, self.patterns.members, bundles, weights, counts, posteriors
        )

    def _posteriors_and_scores(
        self, chunk: Chunk, tables: list[np.ndarray], counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        codes = self.patterns.codes[chunk.patterns]
        posteriors, scores = np.empty((len(codes), len(self._prior))), np.zeros((len(codes), self.active.shape[1]))
        self._integrate(chunk, tables[0], counts, posteriors)
        kernels.posterior_scores(codes, posteriors, tables[1], self.patterns.items.slots[chunk.group], scores)
        return posteriors, scores

    def _total(
        self, canonical: np.ndarray, order: int, work: Callable[[Chunk, list[np.ndarray]], np.ndarray]
    ) -> np.ndarray:
        """Each group's total of `work` over its chunks, given its tables up to this order of derivative."""

        def run(batch: list[Chunk]) -> list[np.ndarray]:
            first = batch[0].group
            tables = self.patterns.items.tables(
                canonical, slice(first, batch[-1].group + 1), self.quadrature.nodes, order
            )
            return [work(chunk, [table[chunk.group - first] for table in tables]) for chunk in batch]

        return self._by_group([part for parts in threaded(run, self.patterns.batches) for part in parts])

    def _by_group(self, parts: list[np.ndarray]) -> np.ndarray:
        totals = np.zeros((len(self.active), *parts[0].shape))
        for chunk, part in zip(self.responses.chunks, parts, strict=True):
            totals[chunk.group] += part
        return totals
