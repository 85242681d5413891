"""Options that each work alone, given together."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import mi_toolkit as mi

ITEMS = [f"i{j}" for j in range(1, 9)]
HURDLES = {"a": ITEMS[:5], "b": ITEMS[4:]}


@cache
def data():
    loadings = 1.5 * np.array([[item in own for own in HURDLES.values()] for item in ITEMS])
    return mi.simulate(n=500, item_type="2pl", loadings=loadings, impact=0.2, seed=1)


def test_covariates_need_linear_items():
    with pytest.raises(mi.InputError, match="covariates= needs items that are linear"):
        mi.sequence(data(), HURDLES, "group", item_type="pc2pl", covariates=["x"])


def test_predictors_draw_no_random_numbers():
    with pytest.raises(mi.InputError, match="no seed="):
        mi.fit(data(), ITEMS, item_type="2pl", predictors="x", seed=3)


def test_a_study_of_partially_compensatory_items_lacks_only_alpha(tmp_path):
    rows = [("scale", factor, item) for factor, own in HURDLES.items() for item in own]
    scales = pd.DataFrame(rows, columns=["scale", "factor", "item"])
    study = mi.study(
        data(), scales, "group", item_type="pc2pl", levels=["scalar", "metric"], out=tmp_path, formats="xlsx"
    )
    assert not study.failures
    assert study.levels["loglik"].notna().all()
    assert study.summary["alpha_low"].isna().all()
