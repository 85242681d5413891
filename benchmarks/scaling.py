"""Check that ten times the rows, and ten times the groups, each cost at most twelve times the time and memory.

    python benchmarks/scaling.py [--calls NAME ...] [--groups 8] [--n 750]

Every call of table.py runs on a survey with a design, then with ten times the rows in each group, and with ten times
the groups. Time is processor seconds, and memory is the call's own peak plus the data frame. A ratio over the limit is
measured again, and the least cost of each size counts. Calls that work on pairs of groups are shown but have no limit
for groups. The exit status is 1 if another one passes it. It needs Linux.
"""

import argparse
import sys

import numpy as np
from calls import Inputs, chosen, cost
from measure import label, markdown
from shapes import LARGE

LIMIT = 12


def growth(call, surveys):
    """(2, 2) the ratios for rows and for groups, of time and of memory."""
    frames = [[0, each.data.memory_usage().sum() / 2**20] for each in surveys]
    least = np.inf
    for _ in range(2):
        found = [cost(call, each, cpu=True, limit=600, budget=0.2) for each in surveys]
        if failure := "".join(each.failure for each in found):
            sys.exit(f"{call.name}: {failure}")
        least = np.minimum(least, np.add([each[:2] for each in found], frames))
        if not (over := too_steep(call, least[1:] / least[0])):
            break
    return least[1:] / least[0], over


def too_steep(call, ratios):
    return bool(ratios[: 1 if call.pairs else 2].max() > LIMIT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--groups", type=int, default=8)
    parser.add_argument("--n", type=int, default=750)
    flags = parser.parse_args()
    sizes = (flags.groups, flags.n), (flags.groups, 10 * flags.n), (10 * flags.groups, flags.n)
    surveys, found = [Inputs(LARGE.sized(*size)) for size in sizes], {}
    for call in chosen(flags.calls):
        if flags.calls or not call.is_command:
            found[call] = growth(call, surveys)
            print(call.name, found[call][0].round(1).ravel(), file=sys.stderr, flush=True)
    linear = {call.name: ratios for call, (ratios, _) in found.items() if not call.pairs}
    rows = [
        [label(call.name), *ratios.round(1).ravel()] for call, (ratios, over) in found.items() if call.pairs or over
    ]
    if linear:
        rows.insert(0, [f"the most of {len(linear)} linear calls", *np.max([*linear.values()], 0).round(1).ravel()])
    header = [f"{what}, 10 × {more}" for more in ("rows", "groups") for what in ("time", "memory")]
    print(markdown([f"from {surveys[0].shape}", *header], rows))
    sys.exit("\n".join(f"MISSED {call.name}" for call, (_, over) in found.items() if over) or None)
