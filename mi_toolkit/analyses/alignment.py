"""Alignment: fit the configural model, then align each factor."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from mi_toolkit import progress
from mi_toolkit.analyses.problem import Problem
from mi_toolkit.errors import ConvergenceError, InputError, listing
from mi_toolkit.inference.alignment.estimates import Aligned, Configural, align
from mi_toolkit.inference.alignment.tables import Factor
from mi_toolkit.inference.covariance import among
from mi_toolkit.model.table import Table
from mi_toolkit.numerics.memory import require_memory
from mi_toolkit.results.alignment import Alignment
from mi_toolkit.solution.contract import Solution

ORIGINS = ("auto", "reference", "average")
STARTS = 10
# With one group fixed, the loss falls if all the others shrink their loadings together, the more so the more of them
# there are. Beyond these limits, `auto` fixes the groups' average instead.
MOST_FIXED_GROUPS, MOST_STRETCH, MOST_SHIFT = 20, 1.2, 0.2
DELTA_NOTE = (
    "Alignment in the delta metric takes each item's total variance as equal across groups, which understates "
    'differences in factor variance and draws in the means of groups with a large one. parameterization="theta" takes '
    "the residual variances as equal instead."
)


def run_alignment(problem: Problem, origin: str = "auto", starts: int = STARTS, seed: int = 0) -> Alignment:
    table = problem.table
    require_alignable(table)
    fit = problem.fit()
    progress.report("Aligning the groups")
    (values, tangent), factors, notes = _for_standard_factors(fit.view), [], []
    for f, name in enumerate(table.factors):
        groups = np.flatnonzero(table.present[:, table.means[f]])
        loadings = table.loadings[table.loading_factor == f]
        columns = np.concatenate([loadings, table.thresholds[table.loads[table.threshold_item, f]]])
        cells = np.ix_(groups, columns)
        reference = int((groups == problem.reference).argmax())
        types = [table.types[j] for j in table.item[loadings]]
        markers = np.flatnonzero([each.slope == "unit" for each in types] & table.present[groups[reference], loadings])
        configural = Configural(
            values[cells] * table.present[cells],
            table.present[cells],
            (table.item[columns, None] == table.item[loadings]).argmax(1),
            problem.responses.sampling.sizes[groups],
            among(fit.covariance.roots(tangent[:, columns]), groups),
            int(markers[0]) if len(markers) else None,
            all(each.slope == "unit" for each in types) or (len(set(types)) == 1 and types[0].slope == "common"),
        )
        label = table.groups.labels[groups[reference]]
        if groups[reference] != problem.reference:
            notes.append(f"The reference group has no item of {name}, so {label} sets that factor's scale.")
        aligned, note = _align_factor(configural, reference, str(label), origin, starts, seed)
        found = note, _minima_note(aligned, starts), _rivals_note(aligned, [table.groups.labels[g] for g in groups])
        notes += [f"Alignment of {name}: {each}" for each in found if each]
        factors.append(Factor(aligned, groups, columns))
    if problem.options.parameterization == "delta":
        notes.append(DELTA_NOTE)
    if table.prior_list:
        notes.append(
            "The priors apply to each group's own items before they are aligned. So they draw the groups' variances "
            "or means together, most in small groups. Leave priors= out to compare the groups."
        )
    return Alignment(fit, tuple(factors), starts, seed, tuple(notes))


def _for_standard_factors(solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """The table's values (G, P) and their derivatives, with loadings for factors of variance 1 also in Rasch models."""
    table, expansion = solution.table, solution.model.expand(solution.point)
    values, tangent, variances = expansion.values, expansion.tangent, table.factor_variances[table.loading_factor]
    sd, loadings = np.sqrt(values[:, variances]), values[:, table.loadings]
    tangent[:, table.loadings] *= sd[:, :, None]
    tangent[:, table.loadings] += (loadings / (2 * sd))[:, :, None] * tangent[:, variances]
    values[:, table.loadings] *= sd
    return values, tangent


def require_alignable(table: Table) -> None:
    """Refuse, before anything is fitted, a model that has no alignment."""
    table.require_plain("Alignment")
    if crossing := [table.items[j] for j in np.flatnonzero(table.loads.sum(1) > 1)]:
        raise InputError(
            f"Alignment needs each item on one factor, but {listing(crossing)} load on several. Drop the "
            "cross-loadings, or use mi.partial."
        )
    if rated := [each.name for each in table.types if each.rating_scale]:
        raise InputError(
            f"Alignment compares each item's own thresholds, but {rated[0]} items share theirs. Use the type that "
            'frees them (item_type="pcm" for rsm, "graded_logit" for grsm), or mi.partial.'
        )
    if "slope" in table.shape_nature:
        raise InputError(
            f"Alignment needs one slope for each item, but the {table.structure.title} has one for each category. Use "
            'item_type="gpcm", or mi.partial.'
        )
    if len(table.shapes):
        raise InputError(
            f"Alignment starts from each group's own estimates, and the asymptotes of the {table.structure.title} "
            "leave "
            'its slopes and thresholds too uncertain for that. Use item_type="2pl", or mi.partial.'
        )
    for f, name in enumerate(table.factors):
        groups = table.groups.take(table.present[:, table.means[f]])
        thresholds = table.present[np.ix_(table.present[:, table.means[f]], table.thresholds)]
        shared = thresholds[:, table.loads[table.threshold_item, f]]
        if len(shared) < 2:
            raise InputError(f"Only {listing(groups.labels)} has items of {name}. Leave that factor out.")
        count, part = connected_components(shared @ shared.T, directed=False)
        if count > 1:
            raise InputError(
                f"No item or threshold of {name} links {listing(groups.take(part == part[0]).labels)} with "
                f"{listing(groups.take(part != part[0]).labels)}. Align them apart, or add items that both were asked."
            )
    require_memory(
        12.0 * len(table.present) ** 2 * table.standardized_size,
        f"Aligning {len(table.items):,} items in {len(table.present):,} groups",
        "Use fewer groups or items.",
    )


def _align_factor(
    configural: Configural, reference: int, label: str, origin: str, starts: int, seed: int
) -> tuple[Aligned, str]:
    """The factor aligned with the origin asked for, and a note on what that choice does."""
    count = len(configural.sizes)

    def under(shares: np.ndarray) -> Aligned:
        return align(configural, shares, reference, starts, np.random.default_rng(seed))

    average = under(np.full(count, 1 / count))
    averaged = f"the loss was minimised with the groups' average fixed, and the result put on {label}'s scale"
    if origin == "average" or (origin == "auto" and count > MOST_FIXED_GROUPS):
        return average, f"{averaged}."
    try:
        fixed = under(np.eye(count)[reference])
    except ConvergenceError:
        if origin == "reference":
            raise
        return average, f"{averaged}, since with {label} fixed it has no minimum."
    others = np.arange(count) != reference
    stretch = np.exp(np.log(fixed.variances / average.variances)[others].mean() / 2)
    shift = (fixed.means / stretch - average.means)[others].mean()
    effect = f"multiplies the other groups' standard deviations by {stretch:.2f} and moves their means by {shift:+.2f}"
    if origin == "auto" and (abs(np.log(stretch)) > np.log(MOST_STRETCH) or abs(shift) > MOST_SHIFT):
        return average, f"{averaged}. Fixing {label} instead {effect}."
    gaps = np.abs([fixed.means - average.means, fixed.variances - average.variances])
    if (gaps > np.linalg.norm(fixed.moment_roots, axis=1))[:, others].any():
        return fixed, (
            f"the result depends on the reference group by more than a standard error. Fixing {label}, as is "
            f'conventional, {effect} against origin="average", which treats all groups alike.'
        )
    return fixed, ""


def _minima_note(aligned: Aligned, starts: int) -> str:
    if starts == 1 or min(aligned.scale.reached, aligned.location.reached) > 1:
        return ""
    return (
        f"the loss has several minima, and the lowest was not reached from two of the {starts} starts. Raise starts= "
        "to see whether it stands; the standard errors ignore the choice among minima, and the simulation check does "
        "not."
    )


def _rivals_note(aligned: Aligned, labels: list) -> str:
    moves = aligned.location.rivals * np.sqrt(aligned.variances)
    if not moves.any():
        return ""
    where = listing((f"{labels[g]} ({moves[g]:+.2f})" for g in np.flatnonzero(moves)), 20)
    return (
        f"the items disagree about the mean of {where}: moved by this much, it aligns about as well. Its standard "
        "error does not show that."
    )
