"""Time the toolkit beside lavaan and mirt on simulated surveys, and check that the answers agree.

    python benchmarks/speed.py --rscript PATH/TO/Rscript [--quick]

R needs lavaan, semTools, mirt, strucchange and jsonlite. The toolkit's time is the median of five calls in a warm
process. The peers' times cover their fits and tests, without loading packages or data. `--quick` leaves out lavaan's
40 groups.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import mi_toolkit as mi

DESIGN = mi.Design(weight="weight", cluster="cluster")


def survey(groups, n, items, **options):
    """Four-category items with 2% missing, unequal means and variances, and one biased item in every third group."""
    random = np.random.default_rng([groups, n, items])
    return mi.simulate(
        n=n,
        groups=[f"c{g:02d}" for g in range(groups)],
        loadings=random.uniform(0.55, 0.85, items),
        means=np.r_[0, random.normal(0, 0.3, groups - 1)],
        variances=np.r_[1, random.uniform(0.75, 1.3, groups - 1)],
        dif={"i2": {f"c{g:02d}": 0.15 for g in range(1, groups, 3)}},
        missing=0.02,
        seed=random,
        **options,
    )


def items_of(data):
    return [column for column in data if column[0] == "i"]


def timed(call, repeats=5):
    """The median seconds of warm calls, and the result."""
    result, seconds = call(), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def peer(rscript, script, data, limit=None):
    """The script's results; None if it was stopped `limit` seconds after the line "start", before the line "end"."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(f"{folder}/data.csv", index=False)
        command = [rscript, Path(__file__).parent / "peers" / script, f"{folder}/data.csv", f"{folder}/result.json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            stopped = threading.Event()
            timer = threading.Timer(limit or 0, lambda: (stopped.set(), process.kill()))
            timer.daemon = True
            for line in map(bytes.strip, process.stdout):
                if limit and line == b"start":
                    timer.start()
                elif line == b"end":
                    timer.cancel()
            timer.cancel()
        if stopped.is_set():
            return None
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return json.loads(Path(folder, "result.json").read_text())


def command_line(data, command, *flags):
    """Seconds for the whole command: starting Python, reading the CSV file, fitting and printing."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(f"{folder}/data.csv", index=False)
        scale = [f"{folder}/data.csv", "--items", ",".join(items_of(data)), "--group", "group"]
        return timed(lambda: subprocess.check_output([sys.executable, "-m", "mi_toolkit", command, *scale, *flags]), 1)[
            0
        ]


def in_new_process(function, *arguments):
    """The function's result, and the peak memory in MB of a process that does nothing else."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(with_peak_memory, function, *arguments).result()


def with_peak_memory(function, *arguments):
    result = function(*arguments)
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def check(met, claim):
    print(f"{'ok    ' if met else 'MISSED'} {claim}", flush=True)
    return bool(met)


def against_lavaan(rscript, groups, n, target):
    data = survey(groups, n, 8)
    theirs = peer(rscript, "lavaan_sequence.R", data)
    seconds, sequence = timed(lambda: mi.sequence(data, items_of(data), "group", estimator="wlsmv"))
    table, ratio = sequence.table, theirs["seconds"] / seconds
    gap = max(
        abs(table.loc[level, name] / value - 1)
        for name in ("chi2", "diff_chi2")
        for level, value in theirs[name].items()
    )
    whole = command_line(data, "sequence", "--estimator", "wlsmv")
    print(
        f"\nWLSMV sequence, {groups} x {n:,}: {seconds:.3f} s (command {whole:.1f} s); lavaan {theirs['seconds']:.1f} s"
    )
    same_df = all(table.loc[level, "df"] == df for level, df in theirs["df"].items())
    met = check(ratio >= target, f"{ratio:,.0f} times as fast (target {target})")
    return theirs["seconds"], met & check(same_df and gap < 0.005, f"same df; tests differ by at most {gap:.2%}")


def against_mirt(rscript):
    data = survey(10, 3000, 8)
    theirs = peer(rscript, "mirt_fits.R", data)
    seconds, sequence = timed(lambda: mi.sequence(data, items_of(data), "group"))
    whole, ratio = command_line(data, "sequence"), theirs["seconds"] / seconds
    print(
        f"\nDefault sequence, 10 x 3,000: {seconds:.3f} s (command {whole:.1f} s); mirt's two fits "
        f"{theirs['seconds']:.1f} s"
    )
    # mirt's link is the logit, so its likelihood is close to ours but not the same.
    gap = max(abs(sequence["strict"].means["mean"] - list(theirs["means"].values())))
    fit_gap = abs(sequence.table["loglik"]["configural"] / theirs["loglik"]["configural"] - 1)
    met = check(ratio >= 50, f"{ratio:,.0f} times as fast (target 50)")
    return met & check(
        gap < 0.01 and fit_gap < 0.001, f"means differ by at most {gap:.4f}, log-likelihoods by {fit_gap:.3%}"
    )


def against_strucchange(rscript):
    data = survey(10, 3000, 8, impact=0.35, covariate_dif={"i5": 0.2})
    theirs = peer(rscript, "mirt_score_test.R", data)
    fitting, fit = timed(lambda: mi.fit(data, items_of(data), "group", level="strict"))
    seconds, test = timed(lambda: mi.score_test(fit, "x"))
    whole, ratio = command_line(data, "score-test", "--by", "x"), theirs["test_seconds"] / seconds
    print(
        f"\nScore test with its item table, 10 x 3,000: {seconds:.3f} s after a fit of {fitting:.3f} s (command "
        f"{whole:.1f} s)"
    )
    print(f"mirt + strucchange: {theirs['test_seconds']:.1f} s after a fit of {theirs['fit_seconds']:.1f} s")
    classical = mi.score_test(fit, "x", classical=True).statistic
    met = check(ratio >= 100, f"{ratio:,.0f} times as fast (target 100)")
    agree = abs(classical / theirs["statistic"] - 1) < 0.05 and test.flagged == ["i5"]
    return met & check(
        agree, f"classical maxLM {classical:,.0f} and {theirs['statistic']:,.0f}; flagged {test.flagged}"
    )


def large_survey(groups, **options):
    return survey(groups, 7500, 10, clusters=150, weights=0.4, **options)


def time_large_score_test():
    """The slowest case: every item is biased, so purification takes all its rounds."""
    data = large_survey(80, impact=0.35, covariate_dif={f"i{j + 1}": 0.04 * j for j in range(10)})
    fit = mi.fit(data, items_of(data), "group", level="scalar", design=DESIGN)
    return timed(lambda: mi.score_test(fit, "x"), 3)[0]


def score_test_at_scale(lavaan_seconds):
    seconds, memory = in_new_process(time_large_score_test)
    print(f"\nScore test with a design, 80 x 7,500 x 10 items: {seconds:.2f} s")
    met = check(seconds < lavaan_seconds / 2, f"{seconds / lavaan_seconds:.2f} of lavaan's 10-group time (target 0.5)")
    return met & check(memory < 2000, f"{memory:,.0f} MB at the peak (target 2,000)")


def time_large_sequence(groups):
    data = large_survey(groups)
    return timed(lambda: mi.sequence(data, items_of(data), "group", design=DESIGN))[0]


def at_scale(lavaan_seconds):
    (small, _), (large, memory) = (in_new_process(time_large_sequence, groups) for groups in (10, 80))
    whole = command_line(large_survey(80), "sequence", "--weight", "weight", "--cluster", "cluster")
    print(
        f"\nDefault sequence with a design, 80 x 7,500 x 10 items: {large:.2f} s (command {whole:.1f} s); 10 groups "
        f"{small:.2f} s"
    )
    return (
        check(large < lavaan_seconds / 4, f"{large / lavaan_seconds:.2f} of lavaan's 10-group time (target 0.25)")
        & check(memory < 1500, f"{memory:,.0f} MB at the peak (target 1,500)")
        & check(large <= 10 * small, f"{large / small:.1f} times its own time for 10 groups (target 10)")
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--quick", action="store_true")
    flags = parser.parse_args()
    lavaan_seconds, met = against_lavaan(flags.rscript, 10, 3000, 100)
    met &= against_mirt(flags.rscript) & at_scale(lavaan_seconds)
    met &= against_strucchange(flags.rscript) & score_test_at_scale(lavaan_seconds)
    if not flags.quick:
        met &= against_lavaan(flags.rscript, 40, 5000, 300)[1]
    sys.exit(not met)
