"""How often alignment's 95% intervals cover, and how often it flags an invariant parameter.

    python benchmarks/alignment_coverage.py [--samples 200]

Groups of 1,000 in 50 weighted clusters answer 6 items, with four categories if their type allows. Without DIF the
target is the true means and variances. With it the target differs from them, and is taken from one very large sample.
"""

import argparse

import numpy as np
import pandas as pd

import mi_toolkit as mi

ITEMS = [f"i{j}" for j in range(1, 7)]
CASES = {
    "6 groups, theta": (6, 0.0, False, {"parameterization": "theta"}),
    "6 groups, delta, DIF": (6, 0.4, False, {}),
    "6 groups in the same clusters, delta, DIF": (6, 0.4, True, {}),
    "18 groups, theta": (18, 0.0, False, {"parameterization": "theta"}),
    "30 groups, theta": (30, 0.0, False, {"parameterization": "theta"}),
    '30 groups, theta, origin="reference"': (30, 0.0, False, {"parameterization": "theta", "origin": "reference"}),
    "6 groups, 2pl": (6, 0.0, False, {"item_type": "2pl"}),
    "6 groups, rasch": (6, 0.0, False, {"item_type": "rasch"}),
    "6 groups, gpcm, DIF": (6, 0.4, False, {"item_type": "gpcm"}),
    "30 groups, graded_logit": (30, 0.0, False, {"item_type": "graded_logit"}),
}


def population(groups, shift, item_type):
    random, names = np.random.default_rng(groups), [f"c{g:02d}" for g in range(groups)]
    return {
        "groups": names,
        "item_type": item_type,
        "loadings": {"graded": np.linspace(0.6, 0.8, 6), "rasch": 1}.get(item_type, np.linspace(1.2, 2.2, 6)),
        "means": np.r_[0, random.normal(0, 0.3, groups - 1)],
        "variances": np.r_[1, random.uniform(0.75, 1.3, groups - 1)],
        "dif": {item: dict.fromkeys(names[j::6], shift * (-1) ** j) for j, item in enumerate(ITEMS)},
    }


def draw(truth, together, seed):
    """With `together`, a cluster holds respondents of all groups, whose traits it moves alike."""
    if not together:
        return mi.simulate(n=1000, clusters=50, item_icc=0.03, weights=0.4, seed=seed, **truth)
    random, sd = np.random.default_rng(seed), np.sqrt(truth["variances"])
    clusters = [
        mi.simulate(n=20, seed=random, **truth | {"means": truth["means"] + effect * sd, "variances": 0.9 * sd**2})
        for effect in random.normal(0, np.sqrt(0.1), 50)
    ]
    data = pd.concat([each.assign(cluster=k) for k, each in enumerate(clusters)], ignore_index=True)
    return data.assign(weight=np.exp(random.normal(0, 0.4, len(data))))


def study(groups, shift, together, options, samples):
    truth = population(groups, shift, options.get("item_type", "graded"))
    target = pd.DataFrame({"mean": truth["means"], "variance": truth["variances"]})
    if shift:
        target = mi.align(mi.simulate(n=500_000, seed=10**6, **truth), ITEMS, "group", **options).means
    target["centred"] = target["mean"] - target["mean"].mean()
    design, rows = mi.Design(weight="weight", cluster="cluster", within=False if together else "group"), []
    for seed in range(samples):
        result = mi.align(draw(truth, together, seed), ITEMS, "group", design=design, **options)
        means, row = result.means, {"flagged": np.nan if shift else 1 - result.parameters["invariant"].mean()}
        for name, se in (("mean", "se"), ("centred", "centred_se"), ("variance", "variance_se")):
            row[name] = ((means[name] - target[name]).abs() < 1.96 * means[se])[means[se] > 0].mean()
        rows.append(row | {"variance ratio": (means["variance"] / target["variance"])[1:].mean()})
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=200)
    samples = parser.parse_args().samples
    for name, case in CASES.items():
        print(f"{name}: {study(*case, samples).round(4).to_dict()}", flush=True)
