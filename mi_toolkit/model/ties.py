"""Which cells of the groups' tables are one parameter, and which are fixed, before identification."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mi_toolkit.errors import InputError, listing
from mi_toolkit.model.constraints import Constraints
from mi_toolkit.model.structure import FREE
from mi_toolkit.model.table import Table


@dataclass(frozen=True, eq=False)
class Ties:
    """Cells with the same number are one parameter. The other arrays but `by_residual` are indexed by that number."""

    number: np.ndarray  # (G, P), −1 for a cell that is no parameter
    by_residual: np.ndarray  # (G, J)
    stated: np.ndarray  # a value that the model text fixes, otherwise NaN
    conventional: np.ndarray  # True if it sets an origin or a unit, and so is fixed unless constraints identify it
    pinned: np.ndarray  # True if it keeps its conventional value whatever the constraints identify


def tie(table: Table, constraints: Constraints) -> Ties:
    """Apply the equalities across groups, then the model text's labels and fixed values."""
    groups, modifiers = len(table.present), [table.structure.modifiers.get(key) for key in table.keys]
    stated, labels = table.stated.copy(), table.labels
    written = np.isfinite(stated) | (labels != "")
    _check_text(table, constraints, stated, written)

    held = np.isin(table.kind, list(constraints.equal)) & ~constraints.exempt & table.present
    by_residual = held[:, table.residuals] | (~held[:, table.scales] & (constraints.parameterization == "theta"))
    parameter = table.present.copy()
    parameter[:, table.scales] &= ~by_residual
    parameter[:, table.residuals] &= by_residual

    # Each cell links to its column's node if it is held equal, to its label's node, and to the node of the items whose
    # type shares it in that group.
    cells = np.arange(parameter.size).reshape(parameter.shape)
    label_node = parameter.size + table.size + np.unique(labels, return_inverse=True)[1]
    partner = _first_partner(table)
    partnered = parameter & (np.bincount(partner)[partner] > 1)
    links = [
        (held, parameter.size + np.arange(table.size)),
        (parameter & (labels != ""), label_node),
        (partnered, parameter.size + 2 * table.size + cells[:, partner]),
    ]
    starts = np.concatenate([cells[mask] for mask, _ in links])
    ends = np.concatenate([np.broadcast_to(node, cells.shape)[mask] for mask, node in links])
    component = cells
    if len(starts):
        graph = sparse.coo_array((np.ones(len(starts)), (starts, ends)), (2 * parameter.size + 2 * table.size,) * 2)
        component = connected_components(graph, directed=False)[1][: parameter.size].reshape(cells.shape)
    number = np.full(cells.shape, -1)
    _, first, number[parameter] = np.unique(component[parameter], return_index=True, return_inverse=True)
    column = np.nonzero(parameter)[1][first]

    pinned = np.zeros(cells.shape, bool)
    order = group_order(groups, constraints.reference)
    leading = order[table.present[order].argmax(0)]  # the first group that has each column
    pinned[leading, np.arange(table.size)] = np.arange(table.size) >= table.standardized_size
    pinned[:, [modifier == FREE for modifier in modifiers]] = False
    pinned[:, table.factor_variances[marked_factors(table)]] = False
    # Text speaks of the chosen parameterization. A free unit would undo it, unless equal thresholds define that unit.
    spoken_of = np.zeros(len(table.items), bool)
    binding = written & (stated != 0)
    spoken_of[table.loading_item[binding[table.loadings]]] = True
    spoken_of[table.residual_pairs[:, binding[table.residual_covariances]]] = True
    spoken_of[written[table.residuals]] = True
    linked = held[:, table.thresholds] @ (table.threshold_item[:, None] == np.arange(len(table.items)))
    for units in (table.scales, table.residuals):
        pinned[:, units] |= spoken_of & ~linked
    if not table.structure.has_scales:
        pinned[:, table.residuals] = True
        pinned[:, table.intercepts] = [not each.rating_scale for each in table.types]
        stated[table.loadings] = np.where(written[table.loadings] | ~_unit_slopes(table), stated[table.loadings], 1.0)
    if constraints.conditional:
        _check_conditional(table, constraints, modifiers)
        pinned[:, table.means] = pinned[:, table.factor_variances] = True
    if table.structure.restricted or table.structure.starts:
        _check_agreement(table, number, stated)
    values = np.full(len(first), np.nan)
    np.fmax.at(values, number[parameter], np.broadcast_to(stated, cells.shape)[parameter])
    pinned_numbers = np.bincount(number[pinned & parameter], minlength=len(first)) > 0
    return Ties(number, by_residual, values, column >= table.standardized_size, pinned_numbers)


def group_order(groups: int, reference: int) -> np.ndarray:
    """The reference group, then the others. What the reference lacks is identified in the first group that has it."""
    return np.array([reference, *(group for group in range(groups) if group != reference)])


def marked_factors(table: Table) -> np.ndarray:
    """(F,) whether a loading is fixed at 1, which makes it a marker and frees the factor's variance."""
    marker = _unit_slopes(table) | [table.structure.modifiers.get(table.keys[column]) == 1 for column in table.loadings]
    return np.bincount(table.loading_factor[marker], minlength=len(table.factors)) > 0


def _unit_slopes(table: Table) -> np.ndarray:
    return np.array([table.types[j].slope == "unit" for j in table.loading_item])


def _first_partner(table: Table) -> np.ndarray:
    """(P,) the first column that each shares its value with in a group: a factor's common slope, or a scale's steps."""
    partner, first = np.arange(table.size), dict[tuple[str, str], int]()
    for column in (*table.loadings, *table.thresholds):
        item_type, (factor, op, name) = table.types[table.item[column]], table.keys[column]
        if item_type.rating_scale if op == "|" else item_type.slope == "common":
            partner[column] = first.setdefault((item_type.name, name if op == "|" else op + factor), column)
    return partner


def _check_agreement(table: Table, number: np.ndarray, stated: np.ndarray) -> None:
    """The fixed values, bounds and start values of the cells that are one parameter must leave it a value."""
    starts = np.array([table.structure.starts.get(key, np.nan) for key in table.keys])
    groups, columns = np.nonzero(number >= 0)
    low, high = np.full((2, number.max() + 1), np.nan)
    np.fmax.at(low, number[groups, columns], np.fmax.reduce([stated, starts, table.bounds[0]])[columns])
    np.fmin.at(high, number[groups, columns], np.fmin.reduce([stated, starts, table.bounds[1]])[columns])
    if (low > high).any():
        names = [table.names[column] for column in np.flatnonzero((number == (low > high).argmax()).any(0))]
        raise InputError(
            f"The fixed values, bounds or start values of {listing(names)} contradict each other"
            f"{', since a label or the item type holds these equal' * (len(names) > 1)}. Change or remove one."
        )


def _check_conditional(table: Table, constraints: Constraints, modifiers: list[float | str | None]) -> None:
    absent = [k for k in (*table.loadings, *table.means, *table.factor_variances) if modifiers[k] is not None]
    named = [table.names[k] for k in absent] + sorted(constraints.equal & {"means", "factor_variances"})
    if named:
        raise InputError(
            f"CML has no slopes, factor means or factor variances, so it cannot constrain {listing(named)}. Leave that "
            'out, or use estimator="ml".'
        )


def _check_text(table: Table, constraints: Constraints, stated: np.ndarray, written: np.ndarray) -> None:
    for column in np.flatnonzero(written):
        name = table.names[column]
        if table.kind[column] == "residuals":
            table.require_scales(f"Constraining {name}")
        if table.kind[column] == "residuals" and (
            constraints.parameterization == "delta" or "scales" in constraints.equal
        ):
            raise InputError(
                f"The model text constrains {name}, but a residual variance is a parameter only with "
                'parameterization="theta" and without equal scales.'
            )
        if table.defaults[column] and stated[column] <= 0:
            raise InputError(f"The variance {name} is fixed at {stated[column]:g}. Give a positive value.")
