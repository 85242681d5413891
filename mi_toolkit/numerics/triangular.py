"""Cholesky factors of many small matrices at once."""

import numpy as np


def cholesky(matrices: np.ndarray) -> np.ndarray:
    """Lower factors of (…, F, F). Unlike NumPy's, this gives NaN for a matrix that is not positive definite."""
    lower = np.zeros(matrices.shape)
    with np.errstate(invalid="ignore", divide="ignore"):
        for k in range(matrices.shape[-1]):
            rest = matrices[..., k:, k] - (lower[..., k:, :k] * lower[..., k, None, :k]).sum(-1)
            lower[..., k:, k] = rest / np.sqrt(rest[..., :1])
    return lower


def inverse(lower: np.ndarray) -> np.ndarray:
    """The inverses of lower triangular matrices (…, F, F)."""
    result = np.zeros(lower.shape)
    for k in range(lower.shape[-1]):
        result[..., k, :] = -(lower[..., k, :k, None] * result[..., :k, :]).sum(-2)
        result[..., k, k] = 1
        result[..., k, :] /= lower[..., k, k, None]
    return result


def cholesky_slopes(lower: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(…, k, F, F) the derivatives of the factor by the off-diagonal entries at `pairs` (2, k): `L·tril(L⁻¹EL⁻ᵀ)`,
    with the diagonal of the second term halved."""
    columns = inverse(lower).mT
    change = columns[..., pairs[0], :, None] * columns[..., pairs[1], None, :]
    count = lower.shape[-1]
    return lower[..., None, :, :] @ ((change + change.mT) * (np.tri(count) - np.eye(count) / 2))
