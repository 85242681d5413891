"""Time single-group fits with standard errors beside mirt, and conditional ML beside psychotools.

    python benchmarks/item_types_speed.py --rscript PATH/TO/Rscript [--large] [--types 2pl,gpcm] [--stop-at 1.5]

2,500 respondents and 15 items, or with `--large` 100,000 and 60, which takes mirt minutes for each type. R needs mirt,
or psychotools for `--types cml`. With `--stop-at`, the peer is stopped once the ratio is that many times its target,
so the ratio is a lower bound and the log-likelihoods are not compared.
"""

import argparse
import sys

import numpy as np
from speed import check, items_of, peer, timed

import mi_toolkit as mi

TARGETS = {"2pl": 20, "graded_logit": 20, "gpcm": 20, "3pl": 10, "nominal": 10, "cml": 5}


def answers(name, n, items):
    random = np.random.default_rng([n, items])
    categories = 2 if name in ("2pl", "3pl", "cml") else 4
    data = mi.simulate(
        groups=[name], n=n, loadings=random.uniform(0.5, 0.75, items), categories=categories, seed=random
    )
    if name == "3pl":
        data[items_of(data)] = data[items_of(data)].mask(random.random((n, items)) < 0.2, 2)
    return data


def compare(rscript, name, n, items, stop_at):
    data = answers(name, n, items)
    options = {"item_type": "rasch", "estimator": "cml"} if name == "cml" else {"item_type": name}

    def fit():
        result = mi.fit(data, items_of(data), **options)
        return result.parameters, result.solution.value.sum()

    seconds, (_, loglik) = timed(fit, 25 if n < 10_000 else 1)
    limit = stop_at and stop_at * TARGETS[name] * seconds
    if (theirs := peer(rscript, "irt_fit.R", data, limit)) is None:
        print(f"\n{name}, {n:,} x {items}: {seconds:.3f} s; peer stopped after {limit:.2f} s")
        return check(stop_at >= 1, f"over {limit / seconds:,.1f} times as fast (target {TARGETS[name]})")
    print(f"\n{name}, {n:,} x {items}: {seconds:.3f} s; peer {theirs['seconds']:.2f} s")
    ratio, gap = theirs["seconds"] / seconds, loglik - theirs["loglik"]
    met = check(ratio >= TARGETS[name], f"{ratio:,.1f} times as fast (target {TARGETS[name]})")
    return met & check(gap > -0.05 - 1e-6 * abs(loglik), f"log-likelihood higher by {gap:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--types", type=lambda text: text.split(","), default=list(TARGETS)[:-1])
    parser.add_argument("--stop-at", type=float, metavar="TIMES")
    flags = parser.parse_args()
    size = (100_000, 60) if flags.large else (2500, 15)
    met = [compare(flags.rscript, name, *size, flags.stop_at) for name in flags.types]
    sys.exit(not all(met))
