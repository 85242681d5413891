import numpy as np
import pytest

import mi_toolkit as mi
from mi_toolkit.numerics.rotation import congruence, rotated_covariances
from tests.support import REFERENCE, stored

FIVE = stored(REFERENCE / "lavaan_efa.json")["five_factors"]
TARGET = np.where(np.repeat(np.eye(5), 5, 0), np.nan, 0)
SETTINGS = {
    "varimax": {"rotation": "varimax"},
    "varimax_kaiser": {"rotation": "varimax", "normalize": True},
    "oblimin": {},
    "oblimin_kaiser": {"normalize": True},
    "promax": {"rotation": "promax"},
    "geomin": {"rotation": "geomin"},
    "geomin_orthogonal": {"rotation": "geomin", "orthogonal": True},
    "target": {"target": TARGET},
    "target_orthogonal": {"target": TARGET, "orthogonal": True},
}


def rotated(name, loadings, seed=0):
    rotation = mi.Exploratory(range(25), 5, **SETTINGS[name]).criterion
    matrix = rotation.finish(loadings, rotation.search(loadings[None], seed)[0][0])
    return loadings @ matrix, rotated_covariances(np.eye(5), matrix)


def like(found, expected):
    cosines = congruence(expected, found)
    order = np.abs(cosines).argmax(1)
    return found[:, order] * np.sign(cosines[range(5), order])


@pytest.mark.parametrize("name", SETTINGS)
def test_five_factors_match_gparotation(name):
    unrotated, expected = np.array(FIVE["unrotated"]), np.array(FIVE["rotations"][name])
    loadings, correlations = rotated(name, unrotated)
    np.testing.assert_allclose(like(loadings, expected), expected, atol=1e-4)
    np.testing.assert_allclose(loadings @ correlations @ loadings.T, unrotated @ unrotated.T, atol=1e-10)
    np.testing.assert_allclose(np.diag(correlations), 1)


def test_geomin_finds_the_same_minimum_from_any_basis_and_seed():
    unrotated, expected = np.array(FIVE["unrotated"]), np.array(FIVE["rotations"]["geomin"])
    for seed in range(1, 5):
        turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(5, 5)))[0]
        np.testing.assert_allclose(like(rotated("geomin", unrotated @ turn, seed)[0], expected), expected, atol=1e-4)
