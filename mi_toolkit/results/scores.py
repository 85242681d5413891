"""Tables with a row for each row of the data."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mi_toolkit.estimators.factor_scores import score_reliability
from mi_toolkit.estimators.joint_scores import person_scores
from mi_toolkit.solution.contract import Solution


def by_row_and_factor(solution: Solution, rows: np.ndarray, values: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    """`values` (n, names, F) of these rows, and NaN for the others. Several factors are a second level of columns."""
    data, factors = solution.responses.data, solution.table.factors
    full = np.full((len(data), len(names) * len(factors)), np.nan)
    full[rows] = values.reshape(len(rows), -1)
    columns = pd.MultiIndex.from_product([names, factors], names=[None, "factor"]) if len(factors) > 1 else names
    return pd.DataFrame(full, data.index, list(columns) if len(factors) == 1 else columns)


def score_table(solution: Solution, method: str) -> pd.DataFrame:
    responses, factors, scores = solution.responses, solution.table.factors, person_scores(solution, method)
    frame = by_row_and_factor(solution, responses.rows, scores[responses.pattern].mT, ["score", "se"])
    each = [score_reliability(responses, scores[:, f], method) for f in range(len(factors))]
    frame.attrs["reliability"] = each[0] if len(factors) == 1 else dict(zip(factors, each, strict=True))
    return frame
