"""How often M2 rejects a true model at the 5% level: `python benchmarks/m2_size.py [samples [first cell]]`."""

import sys

import numpy as np
import pandas as pd
from scipy.special import logit, ndtr

import mi_toolkit as mi

SLOPES, PLACES = np.linspace(1.0, 2.0, 6), np.linspace(-0.6, 0.6, 6)
ITEMS, GROUP_SIZE = [f"i{j}" for j in range(1, 7)], 600
CLUSTERED = mi.Design(weight="weight", cluster="cluster")
CELLS = {
    "complete": ({}, mi.Design()),
    "25% missing": ({"missing": 0.25}, mi.Design()),
    "three booklets of four items": ({"booklets": True}, mi.Design()),
    "weights, 10% missing": ({"missing": 0.1}, mi.Design(weight="weight")),
    "weights, 100 clusters a group": ({"clusters": 100}, CLUSTERED),
    "weights, 25 clusters a group": ({"clusters": 25}, CLUSTERED),
    "25 clusters a group, ignored": ({"clusters": 25}, mi.Design()),
    "two factors, 10% missing": ({"factors": 2, "missing": 0.1}, mi.Design()),
    "two factors, weights, 100 clusters a group": ({"factors": 2, "clusters": 100}, CLUSTERED),
}
MODELS = {1: ITEMS, 2: {"a": ITEMS[:4], "b": ITEMS[3:]}}


def sample(
    random: np.random.Generator,
    missing: float = 0.0,
    booklets: bool = False,
    clusters: int = GROUP_SIZE,
    factors: int = 1,
) -> pd.DataFrame:
    """Two groups on six logistic graded items. A tenth of the trait's and residuals' variance is between clusters."""
    if factors == 2:
        slopes = np.column_stack([SLOPES * [1, 1, 1, 0.5, 0, 0], SLOPES * [0, 0, 0, 0.7, 1, 1]])
        truth = {"loadings": slopes, "correlations": 0.4, "means": [0, 0.4], "categories": 3, "missing": missing}
        design = {"clusters": clusters, "item_icc": 0.1, "weights": 0.4}
        return mi.simulate(item_type="graded_logit", n=GROUP_SIZE, seed=random, **truth, **design)
    rows = np.arange(2 * GROUP_SIZE)
    group, cluster = rows // GROUP_SIZE, rows * clusters // GROUP_SIZE
    normal = 0.9**0.5 * random.normal(size=(len(rows), 7)) + 0.1**0.5 * random.normal(size=(2 * clusters, 7))[cluster]
    latent = (normal[:, :1] + 0.4 * group[:, None]) * SLOPES - PLACES + logit(ndtr(normal[:, 1:]))
    answers = np.where(random.random(latent.shape) < missing, np.nan, np.digitize(latent, [-0.8, 0.9]))
    answers[booklets & (rows[:, None] % 3 == np.arange(6) // 2)] = np.nan
    weight = random.lognormal(0, 0.4, len(rows))
    return pd.DataFrame(answers, columns=ITEMS).assign(group=group, cluster=cluster, weight=weight)


def main(samples: int, first: int = 0) -> None:
    for seed, (name, (options, design)) in list(enumerate(CELLS.items()))[first:]:
        random, model = np.random.default_rng(seed), MODELS[options.get("factors", 1)]
        found = pd.DataFrame(
            mi.fit(
                sample(random, **options), model, group="group", level="scalar", item_type="graded_logit", design=design
            ).indices
            for _ in range(samples)
        )
        print(
            f"{name}: rejects {(found['p'] < 0.05).mean():.1%}, mean M2 / df {(found['chi2'] / found['df']).mean():.2f}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:] or [300]))
