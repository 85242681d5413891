"""The groups' means under sum scores, the scalar model, partial invariance and alignment."""

from dataclasses import replace

import numpy as np

from mi_toolkit.analyses.alignment import run_alignment
from mi_toolkit.analyses.partial import run_partial
from mi_toolkit.analyses.problem import Problem
from mi_toolkit.errors import ConvergenceError, InputError, listing
from mi_toolkit.estimators import wlsmv
from mi_toolkit.inference.estimates import mean_covariance, require_means
from mi_toolkit.inference.sum_means import item_scores, sum_deviation, sum_means
from mi_toolkit.model.constraints import LEVELS
from mi_toolkit.model.direction import sum_score_signs
from mi_toolkit.results.alignment import Alignment
from mi_toolkit.results.fit import Fit
from mi_toolkit.results.means import METHODS, Estimates, MeanComparison
from mi_toolkit.results.partial import Criteria, Partial


def run_means(
    problem: Problem,
    methods: list[str],
    alpha: float,
    adjust: str,
    partial: Partial | None,
    alignment: Alignment | None,
) -> MeanComparison:
    """Each method as its own call gives it by default, unless its result is given. One that fails becomes a note."""
    _require_same(problem, "partial", partial.fit if partial else None)
    _require_same(problem, "alignment", alignment.configural if alignment else None)
    table, found, notes, sources = problem.table, [], list(problem.notes), {}
    failures: list[str] = []
    for method in methods:
        try:
            if method == "sum":
                found += _sums(problem, notes)
                continue
            result: Fit | Partial | Alignment
            if method == "alignment":
                by_moments = problem.options.estimator != "ml" and table.structure.has_scales
                least_squares = replace(problem, estimate=wlsmv.estimate) if by_moments else problem
                result = alignment or run_alignment(replace(least_squares, estimate_moments=None))
                found += _aligned(result)
            elif method == "partial":
                result = partial or run_partial(problem, Criteria(), np.zeros(len(table.items), bool))
                found += _latent(method, result.fit)
            else:
                result = problem.fit(LEVELS["scalar"])
                found += _latent(method, result)
            sources[method] = result
            notes += result.notes
        except ConvergenceError as error:
            failures.append(f"No means under {METHODS[method]}. {error}")
    if not sources:
        raise ConvergenceError(" ".join(failures))
    return MeanComparison(
        problem.responses, problem.options, tuple(found), alpha, adjust, tuple(dict.fromkeys(failures + notes)), sources
    )


def _sums(problem: Problem, notes: list[str]) -> list[Estimates]:
    """Sum scores in units of their standard deviation in the reference group, as the latent means are."""
    table, responses, found = problem.table, problem.responses, []
    signs = sum_score_signs(table, problem.rough.groups)
    for f, factor in enumerate(table.factors):
        groups = np.flatnonzero(table.present[:, table.means[f]])
        common = table.loads[:, f] & responses.asked[groups].all(0)
        if not common.any():
            raise InputError(
                f'No item of {factor} was answered in every group, so it has no sum score. Leave "sum" out of methods=.'
            )
        reference = groups[(groups == problem.reference).argmax()]
        scores = item_scores(responses, signs[:, f] * common)
        (means, covariance), unit = sum_means(responses, scores), sum_deviation(responses, scores, reference)
        covariance = covariance[np.ix_(groups, groups)] / unit**2
        found.append(Estimates("sum", factor, groups, means[groups] / unit, covariance, unit))
        notes.append(
            f"Sum scores of {factor} are divided by {unit:.3f}, their standard deviation in "
            f"{table.groups.labels[reference]}. That includes measurement error, so their differences tend to be "
            "smaller than those of latent means."
        )
        for what, items in (
            ("leave out items that some groups lack", table.loads[:, f] & ~common),
            ("reverse the items that run against the factor", common & (signs[:, f] < 0)),
        ):
            if items.any():
                notes.append(f"Sum scores of {factor} {what}: {listing(np.array(table.items)[items], 20)}.")
    return found


def _latent(method: str, fit: Fit) -> list[Estimates]:
    require_means(fit.solution.model)
    table, values, found = fit.view.table, fit.view.table_values(), []
    for f, column in enumerate(table.means):
        groups = np.flatnonzero(table.present[:, column])
        covariance = mean_covariance(fit.view, fit.covariance, f)[np.ix_(groups, groups)]
        # A Rasch model or a marker leaves the reference group's variance free.
        reference = groups[(groups == fit.solution.model.constraints.reference).argmax()]
        variance = values[reference, table.factor_variances[f]]
        means = values[groups, column] / np.sqrt(variance)
        found.append(Estimates(method, table.factors[f], groups, means, covariance / variance))
    return found


def _aligned(alignment: Alignment) -> list[Estimates]:
    found = []
    for name, factor in zip(alignment.configural.solution.table.factors, alignment.factors, strict=True):
        sd = np.sqrt(factor.aligned.variances[factor.aligned.reference])
        root = factor.aligned.moment_roots[0] / sd
        found.append(Estimates("alignment", name, factor.groups, factor.aligned.means / sd, root.T @ root))
    return found


def _require_same(problem: Problem, option: str, fit: Fit | None) -> None:
    if fit is not None and not (
        fit.solution.responses.same_as(problem.responses)
        and fit.solution.table.keys == problem.table.keys
        and fit.solution.model.constraints.reference == problem.reference
    ):
        raise InputError(
            f"The result given as {option}= has other data, items, design or reference group than this call. Give both "
            "the same arguments."
        )
