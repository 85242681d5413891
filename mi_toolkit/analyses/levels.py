"""One level's fit, for the analyses that start from it."""

import numpy as np

from mi_toolkit.analyses.problem import Problem
from mi_toolkit.errors import InputError, listing
from mi_toolkit.model.constraints import LEVELS
from mi_toolkit.model.table import Table
from mi_toolkit.results.fit import Fit


def fit_level(problem: Problem, level: str) -> Fit:
    """The level with nothing exempt; raises if it does not converge."""
    (fit,) = problem.fits([problem.model(LEVELS[level], np.zeros(problem.table.present.shape, bool))])
    if not isinstance(fit, Fit):
        raise fit
    return fit


def require_plain_model(table: Table, analysis: str) -> None:
    table.require_linear(analysis)
    if stated := ["".join(key) for key in (*table.structure.modifiers, *table.structure.bounds)]:
        raise InputError(
            f"{analysis} starts from the configural model, with nothing fixed or held equal. Remove the values and "
            f"labels of {listing(stated)} from the model text, and leave constraints= out."
        )
