"""Time the latent regression beside lme4::glmer at nAGQ=25, and explanatory models as the rows grow.

    python benchmarks/explanatory_speed.py [--rscript PATH/TO/Rscript] [--no-large]

R needs lme4; without `--rscript` only the toolkit is timed. All times include the standard errors, and are given by
the clock and in processor seconds. The predictor x is continuous, so no two respondents are worked out together.
"""

import argparse
import sys
import time

import numpy as np
from speed import check, items_of, peer, survey, timed

import mi_toolkit as mi

TARGET = 50


def fitted(data, repeats, **options):
    """Median seconds by the clock and of the processor, and the fit."""
    used = []

    def fit():
        start, result = time.process_time(), mi.fit(data, items_of(data), **options)
        result.parameters  # noqa: B018
        used.append(time.process_time() - start)
        return result

    seconds, result = timed(fit, repeats)
    return seconds, np.median(used[1:]), result


def beside_glmer(rscript):
    data = mi.simulate(seed=1, groups=2, n=500, items=15, categories=2, means=[0, 0.4], impact=0.4)
    seconds, used, fit = fitted(data, 5, item_type="rasch", predictors="x + group")
    print(f"Rasch latent regression, 1,000 x 15: {seconds:.3f} s ({used:.3f} of the processor)")
    if rscript is None:
        return True
    theirs, ours = peer(rscript, "glmer_regression.R", data), fit.coefficients.set_index("rhs").loc["x"]
    ratio, gap = theirs["seconds"] / seconds, fit.indices["loglik"] - theirs["loglik"]
    print(f"glmer {theirs['versions']['lme4']}: {theirs['seconds']:.1f} s")
    met = check(ratio >= TARGET, f"{ratio:,.0f} times as fast (target {TARGET})")
    met &= check(abs(gap) < 0.01, f"log-likelihood higher by {gap:.4f}")
    gaps = [ours[name] - theirs[name] for name in ("estimate", "se")]
    return met & check(np.abs(gaps).max() < 0.005, f"x's coefficient differs by {gaps[0]:.5f}, its SE by {gaps[1]:.5f}")


def large():
    def show(name, data, **options):
        seconds, used, _ = fitted(data, 1, predictors="x", **options)
        print(f"{name}: {seconds:.2f} s ({used:.2f} of the processor)", flush=True)

    dif = {"i1": "f*x", "i2": "x", "i3": "x"}
    for item_type, categories, n in (("2pl", 2, 10_000), ("2pl", 2, 100_000), ("graded", 4, 100_000)):
        data = survey(1, n, 30, categories=categories, impact=0.4)
        show(f"{item_type}, {n:,} x 30, DIF in 3 items", data, item_type=item_type, dif=dif)
    data = survey(1, 100_000, 30, categories=2, impact=0.4)
    show("2pl, 100,000 x 30, DIF in 29 items", data, item_type="2pl", dif=dict.fromkeys(items_of(data)[1:], "x"))
    data = survey(40, 2500, 8, impact=0.4, clusters=100, weights=0.3)
    options = {"group": "group", "level": "scalar", "design": mi.Design(weight="weight", cluster="cluster")}
    show("graded, scalar, 40 groups x 2,500 x 8, DIF in 1 item, clusters", data, dif={"i1": "x"}, **options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rscript")
    parser.add_argument("--large", action=argparse.BooleanOptionalAction, default=True)
    flags = parser.parse_args()
    met = beside_glmer(flags.rscript)
    if flags.large:
        large()
    sys.exit(not met)
