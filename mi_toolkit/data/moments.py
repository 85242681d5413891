"""Quick summaries of the answers, for start values, the factors' direction and checks on the coding."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import ndtri

from mi_toolkit.data.responses import Responses
from mi_toolkit.numerics.normal import INFINITE, density

_TERMS = 6


def cuts(counts: np.ndarray) -> np.ndarray:
    """(…, K + 1) normal quantiles that bound categories with these counts (…, K); the outer ones are ±INFINITE."""
    below = np.concatenate([np.zeros((*counts.shape[:-1], 1)), counts.cumsum(-1)], axis=-1)
    return np.clip(ndtri(below / np.where(below[..., -1:] > 0, below[..., -1:], 1)), -INFINITE, INFINITE)


def sample_thresholds(responses: Responses, counts: np.ndarray) -> np.ndarray:
    """(…, T) thresholds from counts (…, J, K)."""
    return cuts(counts)[..., responses.threshold_item, responses.threshold_rank + 1]


def pearson(tables: np.ndarray) -> np.ndarray:
    """Correlations of category numbers in tables (…, K, K); 0 where either does not vary."""
    rows, columns = tables.sum(-1), tables.sum(-2)
    (x, x_sd), (y, y_sd) = centred_scores(rows), centred_scores(columns)
    scale = rows.sum(-1) * x_sd * y_sd
    return np.einsum("...a,...ab,...b->...", x, tables, y) / np.where(scale > 1e-9, scale, np.inf)


def centred_scores(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Category numbers minus their mean, and their standard deviation, for counts (…, K)."""
    total = counts.sum(-1, keepdims=True)
    shares, numbers = counts / np.where(total > 0, total, 1), np.arange(counts.shape[-1])
    centred = numbers - (shares @ numbers)[..., None]
    return centred, np.sqrt((shares * centred**2).sum(-1))


def rough_correlations(responses: Responses) -> np.ndarray:
    """(G, pairs) approximations to the polychoric correlations; 0 for pairs that a group lacks.

    The category numbers correlate by `Σ ρ^k h_k h'_k`, with h their Hermite coefficients (the tetrachoric series). Its
    first term gives a guess, and its first few correct that.
    """
    first, second = responses.pairs
    raw = np.arctanh(0.999 * pearson(responses.pair_counts[:, :, :-1, :-1]) * responses.paired)
    coefficients = _hermite_coefficients(responses.counts)
    products = coefficients[..., first] * coefficients[..., second] * responses.paired
    attenuation = np.where(responses.paired, products[0], 1) ** 0.85
    guess = raw / attenuation
    for _ in range(2):
        rho = np.tanh(guess)
        guess += (raw - np.arctanh(0.999 * rho * polyval(rho, products, tensor=False))) / attenuation
    return np.tanh(guess)


def _hermite_coefficients(counts: np.ndarray) -> np.ndarray:
    """(_TERMS, …) `Σ_t He_(k−1)(τ_t) φ(τ_t) / sqrt(k!)` of the standardized category numbers, for counts (…, K)."""
    tau = cuts(counts)
    terms = [np.zeros(tau.shape), density(tau)]
    for k in range(_TERMS - 1):
        terms.append(tau * terms[-1] - k * terms[-2])
    norms = np.sqrt(np.arange(1.0, _TERMS + 1).cumprod()).reshape(-1, *[1] * (tau.ndim - 1))
    return np.sum(terms[1:], -1) / norms / np.maximum(centred_scores(counts)[1], 1e-12)


def square(pairs: np.ndarray, items: int) -> np.ndarray:
    """Values of pairs (…, pairs) as symmetric matrices (…, J, J) with a zero diagonal."""
    matrices = np.zeros((*pairs.shape[:-1], items, items))
    first, second = np.triu_indices(items, 1)
    matrices[..., first, second] = matrices[..., second, first] = pairs
    return matrices


def principal_axis(correlations: np.ndarray, weights: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """(…, J) loadings of one factor fitted to correlations (…, J, J) by weighted least squares, within ±0.95."""
    if start is None:
        vector = np.linalg.eigh(correlations * (weights > 0))[1][..., -1]
        start = 0.7 * vector / np.abs(vector).max(-1, keepdims=True)
    loadings, weighted = np.broadcast_to(start, correlations.shape[:-1])[..., None], weights * correlations
    ridge = 1e-3 * weights.max((-1, -2), keepdims=True) + 1e-12
    for _ in range(20):
        update = (weighted @ loadings + ridge * start[..., None]) / (weights @ loadings**2 + ridge)
        loadings = ((loadings + update) / 2).clip(-0.95, 0.95)
    return loadings[..., 0]
