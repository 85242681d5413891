"""How each item's composite (`composites`) is made of the standardized factors."""

import numpy as np

from mi_toolkit.model.composites import composite_loadings
from mi_toolkit.model.table import Table


def mixes(table: Table, standardized: np.ndarray) -> np.ndarray:
    """(G, J, F) W, where the composites are Wz for standardized factors z."""
    size = np.where(table.crossing, composite_loadings(table, standardized)[0], 1)[:, :, None]
    return np.where(table.crossing[:, None], table.loading_matrix(standardized) / size, table.loads)


def composite_correlations(table: Table, standardized: np.ndarray) -> np.ndarray:
    """(G, J, J) `WRW'`."""
    weights = mixes(table, standardized)
    return weights @ table.correlation_matrix(standardized) @ weights.mT
