"""Item parameters in the forms that IRT programs use, with standard errors by the delta method."""

import numpy as np
import pandas as pd

from mi_toolkit.errors import InputError, one_of
from mi_toolkit.inference.covariance import Covariance
from mi_toolkit.solution.contract import Solution

FORMS = ("intercept", "ab", "standardized")
_STEP = 1e-30


def item_forms(solution: Solution, covariance: Covariance, form: str, constant: float) -> pd.DataFrame:
    """A row for each group and item: `group, item, type`, then each parameter and its `_se`."""
    one_of("form", form, FORMS)
    table = solution.table
    if len(table.factors) > 1:
        raise InputError("IRT parameters need one factor. Use fit.parameters, or fit each factor's items on their own.")
    if constant != 1 and (form != "ab" or all(each.family.link_scale == 1 for each in table.types)):
        raise InputError('D= rescales the slopes of logistic items in form="ab". Leave it out.')
    expansion, rows = solution.model.expand(solution.point), []
    at_bound = solution.model.at_bound(solution.point)
    if (expansion.values[:, table.residuals] <= 0).any():
        raise InputError('A residual variance is negative, so its item has no slope. Fit with estimator="ml".')
    for j, item_type in enumerate(table.types):
        columns = np.append(np.flatnonzero(table.item == j), table.factor_variances)
        # A complex step in each of the item's parameters gives the derivatives exactly.
        stepped = np.zeros((table.size, len(columns), len(expansion.values)), complex)
        stepped[columns] = expansion.values.T[columns, None] + 1j * _STEP * np.eye(len(columns))[:, :, None]
        sd, own = np.sqrt(stepped[table.residuals[j]]), table.thresholds[table.threshold_item == j]
        slope, thresholds = stepped[table.loadings[j]] / sd, (stepped[own] - stepped[table.intercepts[j]]) / sd
        thresholds = thresholds * slope if item_type.rating_scale else thresholds
        shapes = {table.keys[column][2]: stepped[column] for column in table.shapes[table.shape_item == j]}
        family = item_type.family
        if form == "standardized":
            ogive = slope * np.sqrt(stepped[table.factor_variances[0]]) / family.link_scale
            found = {"loading": ogive / np.sqrt(1 + ogive**2)}
        else:
            # A threshold that a group lacks has no value, and nor has what follows from it.
            thresholds = np.where(table.present[:, own].T[:, None], thresholds, np.nan)
            with np.errstate(invalid="ignore", divide="ignore"):
                found = family.forms(slope, thresholds, shapes, form == "ab")
        row = {"group": pd.Index(table.groups.labels), "item": table.items[j], "type": item_type.name}
        for name, value in found.items():
            value = value / constant if name.startswith("a") and family.link_scale != 1 else value
            gradient = (value.imag / _STEP).T[:, None] @ expansion.tangent[:, columns]
            bounded = ((value.imag != 0).T & at_bound[:, columns]).any(1)
            se = np.where(solution.at_limit[:, j] | bounded, np.nan, np.sqrt(covariance.variances(gradient)[:, 0]))
            row |= {name: value[0].real, f"{name}_se": np.where(np.isnan(value[0]), np.nan, se)}
        rows.append(pd.DataFrame(row)[table.present[:, table.intercepts[j]]])
    return pd.concat(rows).sort_index(kind="stable").reset_index(drop=True)
