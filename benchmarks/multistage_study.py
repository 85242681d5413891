"""The size and power of the score tests in a multistage test, after the design of Debelak and Debeer.

    python benchmarks/multistage_study.py {size,power,hard} [--samples N] [--draws N] [--save FILE]
        [--asymptotic | --uncorrected]

A 1-3-3 test of 2PL items, with modules of 9, 18 or 36 items, taken by two groups with 200, 500 or 1,000 people in all.
Impact puts the groups' means one SD apart. With DIF, four items in nine differ by 0.3 in a or by 0.6 in b, half of them
in each direction. `hard` has cases beyond that design. Every sample has a bank of its own. The figures are the percent
of tests that reject at 5%: of items without and with DIF, of all items together, and of banks with any item flagged.
"""

import argparse
import itertools
import os
from pathlib import Path

os.environ["NUMBA_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import chi2

import mi_toolkit as mi

OUTCOMES = ["clean", "biased", "together", "flagged"]
LEVELS = (0, -1, 0, 1, -1, 0, 1)  # the mean difficulty of each module
DESIGN = {"n": (200, 500, 1000), "length": (9, 18, 36), "impact": (0, 1)}
HARD = {
    "20,000 people": {"n": 20_000},
    "impact of 2 SD": {"impact": 2},
    "guessing": {"guessing": 0.2, "n": 5000},
    "modules of 3": {"length": 3, "n": 5000},
    "numeric covariate": {"numeric": True, "n": 5000},
    "a group of 5%": {"share": 0.05},
    "b wrong by SD 0.3": {"b_error": 0.3},
    "b wrong by SD 0.3, 20,000 people": {"b_error": 0.3, "n": 20_000},
    "all DIF in one direction": {"dif": "b", "balanced": False},
    "log a wrong by SD 0.3, 20,000 people": {"a_error": 0.3, "n": 20_000},
}


def sample(
    seed,
    n=1000,
    length=9,
    impact=1,
    dif=None,
    balanced=True,
    guessing=0,
    numeric=False,
    share=0.5,
    a_error=0,
    b_error=0,
):
    """Answers with the covariate x, the items' parameters, and which items have DIF. Routing is by number right."""
    random = np.random.default_rng(seed)
    module = np.repeat(np.arange(len(LEVELS)), length)
    a, b = random.lognormal(0.1, 0.25, len(module)), random.normal(np.take(LEVELS, module), 0.6)
    x = random.normal(0, 0.5, n) if numeric else (np.arange(n) < share * n) - 0.5
    ability = random.normal(impact * x, 1)[:, None]
    signs = np.resize([1, -1, 1, -1, 0, 0, 0, 0, 0], len(module)) * (dif is not None)
    shift = (x > 0)[:, None] * (signs if balanced else np.abs(signs))
    logits = (a + 0.3 * shift * (dif == "a")) * (ability - b - 0.6 * shift * (dif == "b"))
    right = random.random(logits.shape) < guessing + (1 - guessing) * expit(logits)

    given, level = np.tile(module == 0, (n, 1)), np.zeros(n)
    for first in (1, 4):
        # The share right, above the chance level, moves a person from the mean level of the modules so far.
        known = ((right & given).sum(1) / given.sum(1) - guessing) / (1 - guessing)
        route = np.digitize(level / 2 + 4 * (known - 0.5), [-0.5, 0.5])
        given |= module == first + route[:, None]
        level = route - 1
    names = [f"i{j + 1}" for j in range(len(module))]
    data = pd.DataFrame(np.column_stack([np.where(given, right, np.nan), x]), columns=[*names, "x"])
    b, a = b + random.normal(0, b_error, len(b)), a * random.lognormal(0, a_error, len(a))
    bank = pd.DataFrame({"a": a, "b": b, "c": guessing}, names)
    return data if numeric else data.assign(x=x > 0), bank, pd.Series(signs != 0, names)


def uncorrected(data, bank, abilities):
    """Items' p-values from scores at the WLE that are only centred, as a yardstick: a two-sample chi-squared test."""
    p, abilities, covariate = {}, abilities.to_numpy(), data["x"].to_numpy(float)
    for (item, a, b, c), answers in zip(bank.itertuples(), data[bank.index].to_numpy().T, strict=True):
        took = np.isfinite(answers + abilities)
        ability, x = abilities[took], covariate[took]
        if took.sum() < 20 or x.var() == 0:
            continue
        up = expit(a * (ability - b))
        right = c + (1 - c) * up
        scores = ((answers[took] - right) * up / right)[:, None] * np.vander(ability - b, 2)
        total = (x - x.mean()) @ scores
        p[item] = chi2.sf(total @ np.linalg.pinv(np.cov(scores.T) * x.var() * len(x)) @ total, 2)
    return pd.Series(p)


def run(cell, seeds, flags):
    """Yield each test's outcome in one sample of a cell: its name and the OUTCOMES, as shares."""
    (data, bank, biased), seed = sample(seeds, **cell), seeds[1]
    if flags.asymptotic:
        varied = [item for item in bank.index if data[item].nunique() == 2]
        try:
            tests = {"asymptotic": mi.score_test(mi.fit(data, varied, item_type="2pl"), "x", seed=seed)}
        except mi.ConvergenceError:
            return  # the table counts the samples that remain
    else:
        tests = {
            method: mi.calibrated_test(data, bank, "x", method=method, draws=flags.draws, seed=seed)
            for method in ("bootstrap", "permutation")
        }
    found = {name: (test.items["p"], test.p <= 0.05, bool(test.flagged)) for name, test in tests.items()}
    if flags.uncorrected:
        found["uncorrected"] = (uncorrected(data, bank, tests["bootstrap"].abilities), np.nan, np.nan)
    for name, (p, together, flagged) in found.items():
        yield name, *(p <= 0.05).groupby(biased).mean().reindex([False, True]), float(together), float(flagged)


def simulate(cells, names, flags):
    """A row for each sample and test. All cells advance together, and `--save` keeps the rows of finished rounds."""
    saved = flags.save and flags.save.exists()
    rounds = [pd.read_csv(flags.save)] if saved else []
    for seed in range(rounds[0]["sample"].max() + 1 if saved else 0, flags.samples):
        rows = [
            (*key, seed, *outcome)
            for number, (key, cell) in enumerate(cells.items())
            for outcome in run(cell, [number, seed], flags)
        ]
        rounds.append(pd.DataFrame(rows, columns=[*names, "sample", "test", *OUTCOMES]))
        if flags.save:
            rounds[-1].to_csv(flags.save, mode="a", header=not flags.save.exists(), index=False)
    return pd.concat(rounds).query("sample < @flags.samples")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["size", "power", "hard"])
    parser.add_argument("--samples", type=int, default=500, help="in each cell")
    parser.add_argument("--draws", type=int, default=999)
    parser.add_argument("--save", type=Path, help="a CSV file of outcomes, from which the same command goes on")
    other = parser.add_mutually_exclusive_group()
    other.add_argument("--asymptotic", action="store_true", help="run mi.score_test instead, on the short modules")
    other.add_argument("--uncorrected", action="store_true", help="add a test of scores that are only centred")
    flags = parser.parse_args()

    design = DESIGN | {"length": (9,)} if flags.asymptotic else DESIGN
    design = {"dif": ("a", "b")} | design if flags.study == "power" else design
    cells = {values: dict(zip(design, values, strict=True)) for values in itertools.product(*design.values())}
    names = list(design)
    if flags.study == "hard":
        cells, names = {(case,): cell for case, cell in HARD.items()}, ["case"]
    by_cell = simulate(cells, names, flags).groupby([*names, "test"], sort=False)
    table = (100 * by_cell[OUTCOMES].mean()).dropna(axis=1, how="all").assign(samples=by_cell.size())
    print(table.unstack("test").round(1).to_string(), end="\n\n")
    if flags.study == "power":
        print(table.groupby(["dif", "n", "impact", "test"]).mean().unstack("test").round(1).to_string())
    if flags.study == "size":
        print(table.groupby(["test", "impact"]).mean().round(1).to_string(), end="\n\n")
        rates = table.drop(columns="samples")
        print(rates.groupby("test").agg(["mean", "max"]).round(1).to_string())
        rates = rates.drop("uncorrected", level="test", errors="ignore")
        means = rates.groupby(["test", "impact"]).mean()
        if (means.round(6) > 6).any(axis=None) or (rates.round(6) > 9).any(axis=None):
            raise SystemExit("A size is above 6% on average, with or without impact, or above 9% in a cell.")


if __name__ == "__main__":
    main()
