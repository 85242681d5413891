"""What a parameter table implies, with derivatives: standardized parameters, thresholds and correlations."""

import numpy as np

from mi_toolkit.model.table import Table
from mi_toolkit.numerics.jacobian import Entry, Jacobian, add_up


def communalities(table: Table, values: np.ndarray) -> tuple[np.ndarray, Jacobian]:
    """(G, J) the diagonal of `ΛΦΛ'`."""
    loadings = table.loading_matrix(values)
    weighted = loadings @ values[:, table.covariance_columns]
    j, f, h = np.nonzero(table.loads[:, :, None] & table.loads[:, None, :])
    jacobian = Jacobian(
        (len(table.items), table.size),
        (table.loading_item, table.loadings, 2 * weighted[:, table.loading_item, table.loading_factor]),
        (j, table.covariance_columns[f, h], loadings[:, j, f] * loadings[:, j, h]),
    )
    return (weighted * loadings).sum(2), jacobian


def standardize(table: Table, values: np.ndarray) -> tuple[np.ndarray, Jacobian]:
    """The parameters for unit variances and zero means, which no identification convention affects.

    Loadings `δ λ sqrt(φ)`, thresholds `δ (τ − ν − λ'α)`, residual covariances `δ_j δ_k θ_jk`, factor correlations.
    """
    scale, variance = values[:, table.scales], values[:, table.factor_variances]
    sd, means, matrix = np.sqrt(variance), values[:, table.means], table.loading_matrix(values)

    j, f, rows = table.loading_item, table.loading_factor, table.loadings
    loadings = values[:, rows] * scale[:, j] * sd[:, f]
    entries: list[Entry] = [
        (rows, rows, scale[:, j] * sd[:, f]),
        (rows, table.scales[j], values[:, rows] * sd[:, f]),
        (rows, table.factor_variances[f], loadings / (2 * variance[:, f])),
    ]

    # Thresholds and shapes before their item's scale, which plain shapes do not take.
    i, rows, own = table.threshold_item, table.thresholds, np.arange(len(table.loadings), table.item_size)
    moved, slopes, coefficients = table.couplings
    stretched, plain = (table.shapes[table.shape_nature == nature] for nature in ("slope", "plain"))
    # A slope shape multiplies `λ'η / λ₁`, which is the item's first factor if it has no other.
    lead, first = table.first_factor, table.first_loading[table.item[moved]]
    other, crossed = np.nonzero((table.item[moved, None] == j) & (first[:, None] != table.loadings))
    ratios = values[:, crossed] / values[:, first[other]]
    centre = means[:, lead[moved]] + add_up(ratios * means[:, f[crossed]], other, len(moved))
    unscaled = values[:, : table.item_size] - add_up(coefficients * values[:, slopes] * centre, moved, table.item_size)
    located = values[:, rows] - values[:, table.intercepts[i]]
    stretch = np.where(table.rated, values[:, table.first_loading[i]], 1)
    unscaled[:, rows] += located * stretch - values[:, rows] - (matrix * means[:, None]).sum(2)[:, i]
    unscaled[:, stretched] *= sd[:, lead[stretched]]
    unit = scale[:, table.item[: table.item_size]]
    unit[:, plain] = 1
    t, loading = np.nonzero(i[:, None] == j)
    scaled = np.delete(own, plain - own[0])
    widened = np.where(table.shape_nature == "slope", sd[:, lead[table.shapes]], 1)
    by_centre = -coefficients * unit[:, moved] * values[:, slopes]
    by_ratio = by_centre[:, other] * means[:, f[crossed]] / values[:, first[other]]
    entries += [
        (own, own, unit[:, own] * np.hstack([stretch, widened])),
        (rows[table.rated], table.first_loading[i[table.rated]], (located * scale[:, i])[:, table.rated]),
        (scaled, table.scales[table.item[scaled]], unscaled[:, scaled]),
        (
            stretched,
            table.factor_variances[lead[stretched]],
            (unscaled * unit)[:, stretched] / (2 * variance[:, lead[stretched]]),
        ),
        (moved, slopes, -coefficients * unit[:, moved] * centre),
        (moved, table.means[lead[moved]], by_centre),
        (moved[other], table.means[f[crossed]], by_centre[:, other] * ratios),
        (moved[other], crossed, by_ratio),
        (moved[other], first[other], -by_ratio * ratios),
        (rows, table.intercepts[i], -scale[:, i] * stretch),
        (rows[t], loading, -scale[:, i[t]] * means[:, f[loading]]),
        (rows[t], table.means[f[loading]], -scale[:, i[t]] * values[:, loading]),
    ]

    rows, pairs = table.residual_covariances, table.residual_pairs
    residual_unit = scale[:, pairs[0]] * scale[:, pairs[1]]
    residual_covariances = values[:, rows] * residual_unit
    entries.append((rows, rows, residual_unit))
    entries += [(rows, table.scales[one], values[:, rows] * scale[:, other]) for one, other in (pairs, pairs[::-1])]

    rows, pairs = table.factor_covariances, table.factor_pairs
    factor_unit = 1 / (sd[:, pairs[0]] * sd[:, pairs[1]])
    correlations = values[:, rows] * factor_unit
    entries.append((rows, rows, factor_unit))
    entries += [(rows, table.factor_variances[one], -correlations / (2 * variance[:, one])) for one in pairs]

    standardized = np.hstack([loadings, (unscaled * unit)[:, own], residual_covariances, correlations])
    return _where_present(table.present[:, : table.standardized_size], standardized, table.size, entries)


def statistics(table: Table, standardized: np.ndarray) -> tuple[np.ndarray, Jacobian]:
    """The thresholds, then the correlations `ΛRΛ' + Θ` of all pairs of items, from standardized parameters."""
    loadings, count = table.loading_matrix(standardized), len(table.thresholds)
    weighted = loadings @ table.correlation_matrix(standardized)
    first, second = table.item_pairs
    correlations = (weighted[:, first] * loadings[:, second]).sum(2)
    correlations[:, table.residual_pair_numbers] += standardized[:, table.residual_covariances]

    linear = np.concatenate([table.thresholds, table.residual_covariances])
    rows = np.concatenate([np.arange(count), count + table.residual_pair_numbers])
    entries: list[Entry] = [(rows, linear, np.ones((len(standardized), len(linear))))]
    column = np.zeros(table.loads.shape, int)
    column[table.loading_item, table.loading_factor] = table.loadings
    for one, other in ((first, second), (second, first)):
        pair, f = np.nonzero(table.loads[one])
        entries.append((count + pair, column[one[pair], f], weighted[:, other[pair], f]))
    different = ~np.eye(len(table.factors), dtype=bool)
    pair, f, h = np.nonzero(table.loads[first][:, :, None] & table.loads[second][:, None, :] & different)
    entries.append(
        (count + pair, table.covariance_columns[f, h], loadings[:, first[pair], f] * loadings[:, second[pair], h])
    )
    implied = np.hstack([standardized[:, table.thresholds], correlations])
    return _where_present(table.observed, implied, table.standardized_size, entries)


def residual_shares(table: Table, standardized: np.ndarray) -> np.ndarray:
    """(G, J) residual variance as a share of each item's variance."""
    loadings = table.loading_matrix(standardized)
    return 1 - (loadings @ table.correlation_matrix(standardized) * loadings).sum(2)


def _where_present(
    present: np.ndarray, values: np.ndarray, inputs: int, entries: list[Entry]
) -> tuple[np.ndarray, Jacobian]:
    """Zero the values and derivatives of what a group lacks."""
    jacobian = Jacobian((values.shape[1], inputs), *entries)
    jacobian.values *= present[:, jacobian.rows]
    return values * present, jacobian
