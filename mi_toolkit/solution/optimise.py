"""Newton-type maximisation of any objective over a model's free parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mi_toolkit import progress
from mi_toolkit.errors import ConvergenceError, listing
from mi_toolkit.items.types import LARGEST_SHAPE
from mi_toolkit.model.colouring import colouring
from mi_toolkit.model.composites import strengths
from mi_toolkit.model.model import Model
from mi_toolkit.numerics.arrowhead import Arrowhead, apply, pad, quadratic, weigh
from mi_toolkit.numerics.rank import positive_definite
from mi_toolkit.solution.contract import Objective

MOST_ITERATIONS = 150
TOLERANCE = 1e-11  # on the Newton decrement: estimates are then within about 3e-6 standard errors of the optimum
_EXACT_AFTER = 15  # iterations with cheap curvature; most fits need five to ten
_PATIENCE = 6  # iterations that a new curvature and its steps are worth
_NEAR = 0.05  # a decrement, for each parameter, below which exact steps can be trusted
_SMALLEST_SCALE = 0.02
_SMALLEST_LOADING = 1e-3
_WALL = 1e3
_LOADING_STEEPNESS = 10.0  # for near-identical items, the likelihood's slope grows without bound toward a loading of 1
_BOUND_STEEPNESS = 100.0  # a user's bound gives by about 1e-8
_ON_BOUND = 1e-7
_AT_ONCE = 8


class State:
    """An objective at one point. Bounds, and limits on loadings, correlations and scales, are steep quadratic walls."""

    def __init__(self, model: Model, objective: Objective, point: np.ndarray) -> None:
        self.model, self.objective, self.point = model, objective, point
        self.expansion = model.expand(point)
        table = model.table
        with np.errstate(invalid="ignore", over="ignore"):
            self.canonical, self.by_standardized = objective.canonical(table, self.expansion.standardized)
            strength, self._by_strength = strengths(table, self.expansion.standardized, objective.loading_limit < 1)
            beyond = strength - min(objective.loading_limit, 1e100)
            scales = self.expansion.values[:, table.scales]
            too_large = _SMALLEST_SCALE * (_SMALLEST_SCALE * scales - 1)
            too_far = _SMALLEST_SCALE * (np.abs(self.expansion.values[:, table.shapes]) - LARGEST_SHAPE)
            limits = [_LOADING_STEEPNESS * beyond, _SMALLEST_SCALE - scales, too_large, too_far]
            self.beyond_limits = [each > 0 for each in limits]
            self.excess = np.hstack(limits + self._beyond_bounds())

    def _beyond_bounds(self) -> list[np.ndarray]:
        """The excess over each of the user's bounds. A parameter that lies just on one touches its wall."""
        if not self.model.table.structure.bounds:
            return []
        bounds = self.model.table.bounds
        sides, columns = np.nonzero(np.isfinite(bounds))
        excess = _BOUND_STEEPNESS * (2 * sides - 1) * (self.expansion.values[:, columns] - bounds[sides, columns])
        return [np.where(self.model.index[:, columns] >= 0, excess + 1e-100, -1)]

    def on_bounds(self) -> np.ndarray:
        """The point, with the parameters that lean on a bound's wall put on the bound."""
        low, high = self.model.bounds
        return np.select([self.point < low + _ON_BOUND, self.point > high - _ON_BOUND], [low, high], self.point)

    @cached_property
    def evaluation(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(invalid="ignore", over="ignore"):
            return self.objective.evaluate(self.canonical)

    @cached_property
    def penalty(self) -> np.ndarray:
        """(G,) of walls and priors."""
        penalty = _WALL / 2 * self.objective.stiffness * (np.maximum(self.excess, 0) ** 2).sum(1)
        if self._prior_terms is not None:
            _, precision, gap = self._prior_terms
            penalty += (precision * gap**2).sum(1) / 2
        return penalty

    @cached_property
    def merit(self) -> np.ndarray:
        """(G,) the value less the penalty; −∞ where inadmissible."""
        merit = self.evaluation[0] - self.penalty
        return np.where(np.isfinite(merit), merit, -np.inf)

    @cached_property
    def _prior_terms(self) -> tuple[list[int], np.ndarray, np.ndarray] | None:
        """The columns that have priors, their precisions (G, k), and their distances from the priors' means."""
        if not (columns := list(self.model.table.prior_list)) or not self.objective.stiffness.any():
            return None
        mean, precision = self.model.table.priors
        return columns, precision[:, columns], (self.expansion.values - mean)[:, columns]

    @cached_property
    def priors(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        """The information and gradient that priors add. They are on parameters of the table, so nothing bends."""
        if self._prior_terms is None:
            return 0.0, 0.0
        columns, precision, gap = self._prior_terms
        slopes = self.expansion.tangent[:, columns]
        return slopes.mT @ weigh(precision, slopes), -apply(slopes.mT, precision * gap)

    @cached_property
    def jacobian(self) -> np.ndarray:
        return self.by_standardized @ self.expansion.jacobian

    @property
    def at_limit(self) -> np.ndarray:
        """(G, J). A scale is large only beside that of the group that sets the item's unit, so it is that one's."""
        table, (sharp, small, large, shapes) = self.model.table, self.beyond_limits
        items = len(table.items)
        present = table.present[:, table.scales]
        scales = np.where(present, self.expansion.values[:, table.scales], np.inf)
        small = small | (large.any(0) & (scales == scales.min(0)))
        shaped = shapes @ (table.shape_item[:, None] == np.arange(len(table.items)))
        return (sharp[:, :items] | small | shaped) & present

    def information(self, curvature: np.ndarray) -> np.ndarray:
        """(G, L, L) the canonical `curvature` carried to local parameters, as if the model were linear; with priors."""
        return quadratic(curvature, self.jacobian) + self.priors[0]

    def bend(self) -> np.ndarray:
        """(G, L, L) what the model's own curvature adds to the information, by differences of its Jacobian."""
        model, gradient, width = self.model, self.evaluation[1], self.model.blocks.width

        force = _WALL * self.objective.stiffness[:, None] * np.maximum(self.excess, 0)

        def pulled(state: State) -> np.ndarray:
            pushed = apply(state.wall_slopes.mT, force) if force.any() else 0.0
            return apply(state.expansion.jacobian.mT, state.by_standardized.pull(gradient)) - pushed

        separate = np.array_equal(self.by_standardized.rows, self.by_standardized.columns)
        colour, owner = colouring(model, separate)
        local_colour, item = (np.append(each, -1)[model.blocks.positions] for each in (colour, owner))
        here, bend = pulled(self), np.zeros((len(gradient), width, width))
        for move in np.unique(colour[colour >= 0]):
            change = (here - pulled(State(model, self.objective, self.point + 1e-7 * (colour == move)))) / 1e-7
            groups, moved = np.nonzero(local_colour == move)
            bend[groups, moved] = change[groups]
        # A move of an item's parameter speaks for that item alone. The entries without a move follow by symmetry.
        known = (local_colour >= 0)[:, :, None] & ((item < 0)[:, :, None] | (item[:, :, None] == item[:, None]))
        bend *= known
        return (bend + bend.mT) / (1 + (known & known.mT))

    def walls(self, touching: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The information and gradient that the `touching` walls add."""
        weighted = self.wall_slopes * (_WALL * self.objective.stiffness[:, None] * touching)[:, :, None]
        return weighted.mT @ self.wall_slopes, -apply(weighted.mT, self.excess * touching)

    @cached_property
    def wall_slopes(self) -> np.ndarray:
        table, expansion = self.model.table, self.expansion
        loadings = self._by_strength @ expansion.jacobian
        scales = expansion.tangent[:, table.scales]
        shapes = _SMALLEST_SCALE * np.sign(expansion.values[:, table.shapes, None]) * expansion.tangent[:, table.shapes]
        sides, columns = np.nonzero(np.isfinite(table.bounds))
        bounded = _BOUND_STEEPNESS * (2 * sides - 1)[:, None] * expansion.tangent[:, columns]
        return np.hstack([_LOADING_STEEPNESS * loadings, -scales, _SMALLEST_SCALE**2 * scales, shapes, bounded])


@dataclass(frozen=True, eq=False)
class Optimum:
    state: State
    curvature: np.ndarray  # an approximation to the canonical information there, which the next fit can start from


def maximise(
    model: Model,
    objective: Objective,
    start: np.ndarray,
    curvature: np.ndarray | None = None,
    tolerance: float = TOLERANCE,
    safe_curvature: Callable[[np.ndarray], np.ndarray] | None = None,
    until: Callable[[np.ndarray], bool] | None = None,
) -> Optimum:
    """Gauss–Newton steps, with each group's canonical curvature updated by BFGS; then exact Newton steps if need be.

    `safe_curvature` gives a positive definite one that serves far from the optimum. With it, the curvature is renewed
    whenever the steps gain slowly: by that one, or near the optimum by the exact one. The search stops short at the
    first canonical parameters for which `until` is true.
    """
    state = State(model, objective, start)
    unsettled = ~np.isfinite(state.merit)
    decrements: list[float] = []  # since the curvature was renewed
    correction = None
    for iteration in range(0 if unsettled.any() else MOST_ITERATIONS):
        progress.report()
        exact = iteration >= _EXACT_AFTER and iteration % 3 == 0
        if safe_curvature is not None and iteration < _EXACT_AFTER and _slow(decrements, tolerance):
            exact = decrements[-1] < _NEAR * model.size
            if not exact:
                curvature, correction, decrements = safe_curvature(state.canonical), None, []
        if curvature is None or exact:
            hessian = objective.information(state.canonical)
            curvature = positive_definite(pad(hessian, objective.active)) if hessian.ndim == 3 else hessian
        if exact:
            correction, decrements = state.information(hessian - curvature) - state.priors[0] + state.bend(), []
        step, gains = _step(state, state.information(curvature), correction)
        decrements.append(abs(gains.sum()))
        if decrements[-1] < tolerance:
            if objective.stiffness.any():
                _refuse_degenerate(state)
            return Optimum(state, curvature)
        moves = np.abs(model.blocks.spread(step)[:, model.blocks.shared :]).max(1, initial=0)
        unsettled = moves >= 0.1 * moves.max()
        following = _search(state, step)
        if following is None:
            break
        if curvature.ndim == 3:
            curvature = _bfgs(
                curvature, following.canonical - state.canonical, state.evaluation[1] - following.evaluation[1]
            )
        state = following
        if until is not None and until(state.canonical):
            return Optimum(state, curvature)
    where = f" in {listing(model.table.groups.take(unsettled).labels)}" if 0 < unsettled.sum() < len(unsettled) else ""
    raise ConvergenceError(
        f"The {model.constraints.name} model did not converge{where}. This usually means a small group, or items that "
        "do not share a factor there: check the items' coding, leave the group out, or simplify the model."
    )


def _slow(decrements: list[float], tolerance: float) -> bool:
    """Whether at the last step's rate the remaining steps would cost more than a new curvature and its steps."""
    return len(decrements) > 1 and decrements[-1] * min(decrements[-1] / decrements[-2], 1) ** _PATIENCE > tolerance


def _refuse_degenerate(state: State) -> None:
    """Refuse a point where the steps have dwindled but that is no optimum.

    Loadings have no derivative where a factor's variance is zero. And a scale's limit can halt parameters that are
    running off together, at an improper point that a tighter model may beat.
    """
    model, table = state.model, state.model.table
    largest = np.abs(table.loading_matrix(state.expansion.standardized)).max(1)
    collapsed = ((model.index[:, table.factor_variances] >= 0) & (largest < _SMALLEST_LOADING)).any(1)
    halted = (largest > 1.1).any(1) & np.hstack(state.beyond_limits[1:]).any()
    for groups, what in ((collapsed, "the factor's variance ran to zero"), (halted, "it ran to improper loadings")):
        if groups.any():
            raise ConvergenceError(
                f"The {model.constraints.name} model did not converge: {what} in "
                f"{listing(table.groups.take(groups).labels)}. The items may not share a factor there: check their "
                "coding, or leave the group out."
            )


def _step(state: State, information: np.ndarray, correction: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The Newton step, with the walls that it would run into, and each group's part of the Newton decrement."""
    blocks = state.model.blocks
    gradient = apply(state.jacobian.mT, state.evaluation[1]) + state.priors[1]
    touching = state.excess > 0
    for attempt in range(_AT_ONCE + 4 * len(state.model.table.structure.bounds)):
        stiffening, push = state.walls(touching) if touching.any() else (0.0, 0.0)
        step = _invert(state.model, information + stiffening, correction).solve(blocks.gather(gradient + push))
        local = blocks.spread(step)
        reached = state.excess + apply(state.wall_slopes, local) > 0
        if (reached == touching).all() or not state.objective.stiffness.any():
            break
        changing = reached != touching
        if attempt >= _AT_ONCE:  # Changing all walls at once can cycle. Changing only the first that is wrong cannot.
            changing[:, changing.any(0).argmax() + 1 :] = False
        touching = touching ^ changing
    return step, (local * (gradient + push)).sum(1)


def _invert(model: Model, information: np.ndarray, correction: np.ndarray | None) -> Arrowhead:
    """Use as much of the exact curvature as keeps the matrix positive definite, and damp it if it is singular."""
    diagonal = np.einsum("gii->gi", information) + 1e-9 * (model.blocks.positions >= 0)
    attempts = [(share, 0.0) for share in (1.0, 0.9, 0.5) if correction is not None]
    for share, damping in [*attempts, *((0.0, damping) for damping in (0.0, 1e-8, 1e-5, 1e-2))]:
        matrix = information + share * correction if correction is not None else information.copy()
        np.einsum("gii->gi", matrix)[...] += damping * diagonal
        try:
            return Arrowhead(model.blocks, matrix)
        except np.linalg.LinAlgError:
            continue
    raise ConvergenceError(
        f"The {model.constraints.name} model did not converge: it ran to impossible values. Check the items' coding."
    )


def _search(state: State, step: np.ndarray) -> State | None:
    """Shorten the step until it does no harm: group by group when they share nothing."""
    model, blocks = state.model, state.model.blocks
    pool = (lambda values: values) if blocks.shared == 0 else (lambda values: values.sum(keepdims=True))
    # No parameter more than doubles, and a factor variance keeps a fifth of itself: at zero it would stick.
    room = np.maximum(np.abs(state.point), 1)
    variances = model.position[:, model.table.factor_variances]
    shrinking = (variances := variances[variances >= 0])[step[variances] < 0]
    room[shrinking] = 0.8 * state.point[shrinking]
    reach = np.abs(blocks.spread(step / room)).max(1, initial=0)
    length = 1 / np.maximum(reach if blocks.shared == 0 else reach.max(keepdims=True), 1)
    owner = np.nonzero(blocks.own)[0] if blocks.shared == 0 else 0
    rounding = 1e-13 * np.abs(pool(state.merit)) + 1e-13
    for _ in range(30):
        trial = State(model, state.objective, state.point + length[owner] * step)
        worse = pool(trial.merit) < pool(state.merit) - rounding
        if not worse.any():
            return trial
        length[worse] /= 3
    return None


def _bfgs(curvature: np.ndarray, move: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Make each group's curvature agree with the change in its gradient, where that change is plausible."""
    predicted = apply(curvature, move)
    expected, seen = (move * predicted).sum(1), (move * change).sum(1)
    usable = (expected > 1e-14) & (seen > 0.2 * expected) & (seen < 5 * expected)
    pair = np.stack([change, predicted], axis=2)
    factors = np.stack([1 / np.where(usable, seen, np.inf), -1 / np.where(usable, expected, np.inf)], axis=1)
    return curvature + (pair * factors[:, None]) @ pair.mT
