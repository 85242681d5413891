"""Sparse Jacobians that have the same pattern in every group."""

import numpy as np

from mi_toolkit.numerics.kernels import kernel

Entry = tuple[np.ndarray, np.ndarray, np.ndarray]


class Jacobian:
    """A G × m × p derivative, from entries `(rows (k,), columns (k,), values (G, k))`. Repeated places add up."""

    def __init__(self, shape: tuple[int, int], *entries: Entry) -> None:
        self.shape = shape
        rows, columns, values = zip(*entries, strict=True)
        self.rows, self.columns, self.values = np.concatenate(rows), np.concatenate(columns), np.concatenate(values, -1)

    def __matmul__(self, right: np.ndarray) -> np.ndarray:
        """The chain rule: times (G, p, L) gives (G, m, L)."""
        if right.shape[:2] != (len(self.values), self.shape[1]):
            raise ValueError(f"a Jacobian of {len(self.values)} × {self.shape} cannot multiply {right.shape}")
        product = np.zeros((len(right), self.shape[0], right.shape[2]))
        values, right = np.ascontiguousarray(self.values, float), np.ascontiguousarray(right, float)
        _multiply(self.rows, self.columns, values, right, product)
        return product

    def pull(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient by the outputs (G, m) as one by the inputs (G, p)."""
        return add_up(gradient[:, self.rows] * self.values, self.columns, self.shape[1])


@kernel
def _multiply(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for g in range(len(out)):
        for k in range(len(rows)):
            row, column, value = rows[k], columns[k], values[g, k]
            for local in range(out.shape[2]):
                out[g, row, local] += value * right[g, column, local]


def add_up(values: np.ndarray, places: np.ndarray, size: int) -> np.ndarray:
    """Sum each group's values into `size` places: (G, …) → (G, size)."""
    groups = len(values)
    offsets = size * np.arange(groups).reshape(-1, *[1] * (values.ndim - 1))
    flat = places + offsets
    flat = flat if flat.shape == values.shape else np.broadcast_to(flat, values.shape)
    return np.bincount(flat.ravel(), values.ravel(), groups * size).reshape(groups, size).astype(float, copy=False)
