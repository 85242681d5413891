"""The size of the likelihood-ratio tests between levels, for 3PL items under their default prior.

    python benchmarks/priors_study.py

Groups differ in mean and variance, and answer 12 invariant items with slopes from 1 to 2.2 and a guessing level of 0.2.
"""

import numpy as np
import pandas as pd
from scipy.special import logit

import mi_toolkit as mi

ITEMS = [f"i{j}" for j in range(1, 13)]
CASES = ((2, 1000, 300), (2, 5000, 200), (8, 1000, 120), (30, 1000, 15))  # groups, their size, samples


def sample(groups, n, seed):
    data = mi.simulate(
        item_type="3pl",
        n=n,
        loadings=np.tile([1, 1.4, 1.8, 2.2], 3),
        shapes={"logit_g": logit(0.2)},
        means=np.linspace(0, 0.5, groups),
        variances=np.linspace(1, 1.3, groups),
        seed=seed,
    )
    try:
        table = mi.sequence(data, ITEMS, "group", item_type="3pl").table[:2]
    except mi.ConvergenceError:
        return pd.DataFrame()
    table = table.dropna(subset="diff_p")
    return pd.DataFrame({"rejected": table["diff_p"] < 0.05, "chi2 / df": table["diff_chi2"] / table["diff_df"]})


if __name__ == "__main__":
    for groups, n, samples in CASES:
        steps = pd.concat([sample(groups, n, seed) for seed in range(samples)]).groupby("level")
        print(f"{groups} groups of {n:,}:\n{steps.mean().assign(samples=steps.size()).round(3)}", flush=True)
