"""Coverage of rotated estimates' intervals, and the size of the test of a number of factors.

python benchmarks/exploratory_study.py [--samples 300]
"""

import argparse
from collections import defaultdict

import numpy as np

import mi_toolkit as mi

ITEMS = [f"i{j}" for j in range(1, 11)]
# Oblimin recovers a perfect simple structure exactly, so the truth is known after rotation too.
LOADINGS = np.array([[0.8, 0.7, 0.75, 0.7, 0.65, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0.6, 0.5, 0.7, 0.55, 0.6]]).T
CORRELATION, MEANS = 0.4, np.array([[0, 0], [0.4, -0.3]])
DESIGN = mi.Design(weight="weight", cluster="cluster")


def covered(estimator: str, seed: int) -> dict[str, np.ndarray]:
    """Two clustered, weighted groups of 1,000, at the scalar level."""
    population = {"items": 10, "loadings": LOADINGS, "correlations": CORRELATION, "means": MEANS}
    data = mi.simulate(n=1000, groups=2, clusters=100, weights=0.3, seed=seed, **population)
    fit = mi.fit(data, mi.Exploratory(ITEMS, 2), "group", level="scalar", design=DESIGN, estimator=estimator)
    means = fit.means.query("group == 'g2'")
    gaps = {
        "loadings": (fit.loadings.loc["g1"] - LOADINGS) / fit.loadings_se.loc["g1"],
        "correlations": ((fit.correlations - CORRELATION) / fit.correlations_se)["f2"].xs("f1", level="factor"),
        "means": (means["mean"] - MEANS[1]) / means["se"],
    }
    return {name: np.abs(np.ravel(gap)) < 1.96 for name, gap in gaps.items()}


def third_factor(seed: int) -> float:
    """The p-value of two factors against three, in one simple random sample of 1,000; NaN if there is none."""
    data = mi.simulate(n=1000, groups=1, items=10, loadings=LOADINGS, correlations=CORRELATION, seed=seed)
    return float(mi.compare_factors(data, ITEMS, [2, 3]).table.loc[2, "diff_p"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300)
    samples = parser.parse_args().samples
    for estimator in ("wlsmv", "ml"):
        hits = defaultdict(list)
        for seed in range(samples):
            for name, each in covered(estimator, seed).items():
                hits[name].append(each)
        print(
            estimator, "coverage:", ", ".join(f"{name} {np.mean(each):.1%}" for name, each in hits.items()), flush=True
        )
    p = np.array([third_factor(seed) for seed in range(samples // 3)])
    print(f"2 against 3 factors by WLSMV: no test in {np.isnan(p).sum()} of {len(p)}, rejected in {(p < 0.05).sum()}")


if __name__ == "__main__":
    main()
