"""Coverage and test sizes under ML with several factors, from simulations with a known truth.

python benchmarks/factors_study.py [--samples 500] [--studies coverage,lr,score]
"""

import argparse

import numpy as np
import pandas as pd
from speed import DESIGN

import mi_toolkit as mi


def simple(factors, items):
    loadings = np.kron(np.eye(factors), np.linspace(0.6, 0.8, items)[:, None])
    return loadings, {f"f{f}": [f"i{items * f + j + 1}" for j in range(items)] for f in range(factors)}


def coverage(samples):
    """Six factors that correlate 0.4, with three four-category items each, in one group of 1,000."""
    (loadings, model), thresholds, covered = simple(6, 3), np.array([-1.0, 0.0, 1.0]), []
    truth = np.concatenate([loadings.sum(1), np.tile(thresholds, 18), np.full(15, 0.4)])
    for seed in range(samples):
        data = mi.simulate(
            groups=1, n=1000, loadings=loadings, correlations=0.4, thresholds=[thresholds] * 18, seed=seed
        )
        table = mi.fit(data, model, estimator="ml").parameters.query("free")
        covered.append(np.abs(table["estimate"].to_numpy() - truth) < 1.96 * table["se"].to_numpy())
    kinds = table["op"].map({"=~": "loadings", "|": "thresholds", "~~": "correlations"}).to_numpy()
    return (100 * pd.Series(np.mean(covered, axis=0))).groupby(kinds).agg(["size", "mean", "min", "max"])


def two_groups(seed, **options):
    """Two factors that correlate 0.5, with four items each, in two groups of 800 with different means."""
    loadings, model = simple(2, 4)
    means = [[0, 0], [0.3, -0.2]]
    return mi.simulate(n=800, loadings=loadings, correlations=0.5, means=means, seed=seed, **options), model


def lr(samples):
    """The sequence's LR tests, with weights and 60 clusters a group."""
    p = []
    for seed in range(samples):
        data, model = two_groups(seed, clusters=60, icc=0.15, item_icc=0.03, weights=0.3)
        p.append(mi.sequence(data, model, "group", estimator="ml", design=DESIGN).table["diff_p"].iloc[:-1])
    return 100 * (pd.DataFrame(p) < 0.05).mean()


def score(samples):
    """The score test along a covariate that correlates 0.5 with the first factor."""
    p = []
    for seed in range(samples):
        data, model = two_groups(seed, impact=0.5)
        test = mi.score_test(mi.fit(data, model, "group", level="scalar", estimator="ml"), by="x")
        p.append({"whole test": test.p, "any item": test.items["p_adjusted"].min()})
    return 100 * (pd.DataFrame(p) <= 0.05).mean()


if __name__ == "__main__":
    studies = {study.__name__: study for study in (coverage, lr, score)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--studies", type=lambda text: text.split(","), default=list(studies))
    flags = parser.parse_args()
    for name in flags.studies:
        print(f"\n{studies[name].__doc__} Per cent of {flags.samples} samples:")
        print(studies[name](flags.samples).round(1).to_string(), flush=True)
