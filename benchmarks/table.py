"""Print the time and peak memory of every public call and command as Markdown, and the ratios to the peers in R.

    python benchmarks/table.py [--rscript PATH/TO/Rscript ...] [--calls NAME ...] [--columns NAME ...] [--full]

`--calls` takes public names such as `sequence`, or whole rows such as "sequence, WLSMV". `--columns` takes small,
large, "30 items", "11 categories", booklets and peers; and "variant peers", which is not in the default run. The three
variants have 10 groups of 3,000 unless `--full`. Peers run with the first `--rscript` that has their packages:
lavaan, semTools, mirt, strucchange, sirt, psychotools, lme4 and jsonlite. The exit status is 1 if a public call has no
row, a call fails, or a ratio misses its target. It needs Linux.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from alignment_speed import beside_sirt
from calls import Inputs, chosen, cost, without_a_row
from measure import label, markdown, seconds_text
from shapes import LARGE, VARIANTS, Shape, survey
from speed import items_of, peer, timed

import mi_toolkit as mi

SMALL, MIDDLE = Shape(2, 300, design=False), Shape(10, 3000, 8, design=False)
STOP_AT = 1.5  # times the target ratio
# The variants of these rows always run at the full size too.
CORE = ("sequence", "sequence, WLSMV", "score_test")


def costs(calls, shapes, flags):
    """Prints a table with a column for each shape, and gives the failures."""
    columns, failures = [], []
    for name, shape in shapes.items():
        inputs, cells = Inputs(shape), []
        for call in calls:
            found = cost(call, inputs, flags.cpu, flags.limit)
            cells.append("failed" if found.failure else f"{seconds_text(found.seconds)} ({found.megabytes:,.0f})")
            failures += [f"{call.name}, {name}: {found.failure}"] * bool(found.failure)
            print(f"{name}: {call.name}: {cells[-1]}", file=sys.stderr, flush=True)
        columns.append(cells)
    header = ["seconds (MB)", *(f"{name}, {shape}" for name, shape in shapes.items())]
    if calls and shapes:
        print(markdown(header, zip((label(call.name) for call in calls), *columns, strict=True)), flush=True)
    return failures


class Race(NamedTuple):
    name: str  # the public name, and after a comma what sets it apart
    shape: Shape
    ours: Callable  # takes the data, and gives the call to time
    peer: str  # its packages
    script: str
    target: int | None
    variant: str = ""
    group: str | None = None  # the peer's script reads the item type from this column


def sequence(**options):
    return lambda data: lambda: str(mi.sequence(data, items_of(data), "group", **options))


def fit(**options):
    return lambda data: lambda: mi.fit(data, items_of(data), **options).parameters


def score_test(data):
    strict = mi.fit(data, items_of(data), "group", level="strict")
    return lambda: str(mi.score_test(strict, "x"))


def main_races(shape, targets=(100, 50, 100), variant=""):
    return [
        Race("sequence, WLSMV", shape, sequence(estimator="wlsmv"), "lavaan", "lavaan_sequence.R", targets[0], variant),
        Race("sequence", shape, sequence(), "mirt", "mirt_fits.R", targets[1], variant),
        Race("score_test", shape, score_test, "mirt + strucchange", "mirt_score_test.R", targets[2], variant),
    ]


def one_group(name, n, items, categories, package, target, **options):
    shape, options = Shape(1, n, items, categories, design=False), options or {"item_type": name}
    return Race(f"fit, {name}", shape, fit(**options), package, "irt_fit.R", target, group=name)


RACES = {
    "peers": [
        *main_races(SMALL, (None,) * 3),
        *main_races(MIDDLE),
        one_group("2pl", 2500, 15, 2, "mirt", 20),
        one_group("gpcm", 2500, 15, 4, "mirt", 20),
        one_group("cml", 100_000, 60, 2, "psychotools", 5, item_type="rasch", estimator="cml"),
        Race(
            "fit, Rasch with predictors",
            Shape(2, 500, 15, 2, design=False),
            fit(item_type="rasch", predictors="x + group"),
            "lme4",
            "glmer_regression.R",
            50,
        ),
        Race("align, its optimisation", Shape(40, 3000, 10, 2, design=False), None, "sirt", "", 10),
    ],
    "variant peers": [
        race
        for name, shape in VARIANTS.items()
        for race in main_races(shape.sized(MIDDLE.groups, MIDDLE.n, design=False), variant=f", {name}")
    ],
}


@cache
def has(rscript, packages):
    loading = "; ".join(f"find.package('{package}')" for package in packages.split(" + "))
    return not subprocess.run([rscript, "-e", loading], capture_output=True).returncode


def run_race(race, rscript):
    """Our seconds, the peer's, and whether it was stopped there."""
    data = survey(race.shape)
    if race.peer == "sirt":
        _, ours, theirs, _ = beside_sirt(rscript, data)
        return ours, theirs["seconds"], False
    if race.peer in ("psychotools", "lme4"):
        data = data.dropna()
    ours = timed(race.ours(data), 3)[0]
    limit = race.target and STOP_AT * race.target * ours
    theirs = peer(rscript, race.script, data.assign(group=race.group) if race.group else data, limit)
    return (ours, limit, True) if theirs is None else (ours, theirs.get("test_seconds") or theirs["seconds"], False)


def ratios(races, rscripts):
    """Prints the table of peers, and gives the missed targets."""
    rows, failures = [], []
    for race in races:
        rscript = next((each for each in rscripts if has(each, race.peer)), None)
        start = [label(race.name), f"{race.shape}{race.variant}"]
        try:
            ours, theirs, stopped = run_race(race, rscript) if rscript else (None,) * 3
        except subprocess.CalledProcessError:
            rows.append([*start, "", f"{race.peer} fails", "", ""])
            continue
        if rscript is None:
            failures.append(f"{race.name}: no --rscript has {race.peer}")
            continue
        over, ratio = "over " * stopped, theirs / ours
        times = seconds_text(ours), f"{race.peer} {over}{seconds_text(theirs)}"
        rows.append([*start, *times, f"{over}{ratio:,.{int(ratio < 20)}f}", race.target or ""])
        print(*rows[-1], file=sys.stderr, flush=True)
        failures += [f"{race.name}, {start[1]}: {ratio:.1f} times {race.peer}"] * (ratio < (race.target or 0))
    if rows:
        print(markdown(["call", "groups × n × items", "seconds", "peer", "ratio", "target"], rows))
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rscript", action="append", default=[], help="without it, no peer is timed")
    parser.add_argument("--calls", nargs="+", default=[], metavar="NAME")
    default = ["small", "large", *VARIANTS, "peers"]
    parser.add_argument("--columns", nargs="+", default=default, choices=[*default, "variant peers"], metavar="NAME")
    parser.add_argument("--full", action="store_true", help="run every call on the variants at 80 x 7,500")
    parser.add_argument("--cpu", action="store_true", help="count the calls' processor seconds, for a busy machine")
    parser.add_argument("--limit", type=float, default=600, help="seconds after which a call is stopped")
    flags = parser.parse_args()
    if missing := without_a_row():
        sys.exit(f"calls.py has no row for {', '.join(missing)}.")
    calls = chosen(flags.calls)
    variants = {name: shape for name, shape in VARIANTS.items() if name in flags.columns}
    shapes = {name: shape for name, shape in (("small", SMALL), ("large", LARGE)) if name in flags.columns}
    shapes |= {name: shape if flags.full else shape.sized(MIDDLE.groups, MIDDLE.n) for name, shape in variants.items()}
    failures = costs(calls, shapes, flags)
    if not flags.full:
        failures += costs([call for call in calls if call.name in CORE], variants, flags)
    races = [race for name in RACES if name in flags.columns and flags.rscript for race in RACES[name]]
    names = set(flags.calls)
    failures += ratios([r for r in races if not names or names & {r.name, r.name.split(",")[0]}], flags.rscript)
    sys.exit("\n".join(f"MISSED {failure}" for failure in failures) or None)
