"""Time the toolkit's start, its first run and a whole command, and run it where nothing can be written.

    python benchmarks/startup.py PATH/TO/timss2019.csv [--rscript PATH/TO/Rscript] [--cpu]

The file needs the columns that COMMAND names, and R needs lavaan. Each time is the median of several new processes.
The runs in read-only folders need a user other than root.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speed import check

import mi_toolkit as mi

PYTHON, TOOLKIT = sys.executable, Path(sys.executable).with_name("mi-toolkit")
COMMAND = ["--items", "BSBG13A,BSBG13B,BSBG13C,BSBG13E", "--group", "COUNTRY", "--weight", "TOTWGT", "--json"]
COMMAND += ["--cluster", "IDSCHOOL", "--stratum", "JKZONE", "--within", "COUNTRY"]


def children_cpu():
    return sum(os.times()[2:4])


def run(command, clock, repeats=1, **options):
    """The median seconds, and the last run."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
        seconds.append(clock() - start)
    return statistics.median(seconds), done


def starting(file, rscript, clock, folder):
    pandas = run([PYTHON, "-c", "import pandas"], clock, 7)[0]
    print(f"import pandas: {pandas:.2f} s")
    met = True
    for name, command in {"import": [PYTHON, "-c", "import mi_toolkit"], "--help": [TOOLKIT, "--help"]}.items():
        seconds = run(command, clock, 7)[0]
        met &= check(seconds <= 1.5 * pandas, f"{name}: {seconds:.2f} s, {seconds / pandas:.2f} of that (target 1.5)")

    for name in ("align", "partial", "sequence"):
        command, environment = [TOOLKIT, name, file, *COMMAND], os.environ | {"NUMBA_CACHE_DIR": f"{folder}/{name}"}
        first, compiling = run(command, clock, env=environment)
        later, cached = run(command, clock, 3, env=environment)
        met &= check(
            first <= 20 * pandas,
            f"{name}: first run {first:.2f} s, {first / pandas:.1f} pandas imports (target 20); later {later:.2f} s",
        )
        met &= check(
            "compiling" in compiling.stderr and not cached.stderr and compiling.stdout == cached.stdout,
            "only the first says that it compiles, and both print the same JSON",
        )
    reported = run([*command, "--out", f"{folder}/report.html"], clock, 3, env=environment)[0]
    print(f"the sequence with an HTML report: {reported:.2f} s")
    if rscript:
        script = [rscript, Path(__file__).parent / "peers" / "lavaan_fit.R", file]
        scalar, bare = (run([*script, kind], clock, 3)[0] for kind in ("scalar", "bare"))
        met &= check(later < scalar, f"the whole sequence {later:.2f} s; R's run for its scalar fit {scalar:.2f} s")
        print(f"R's run for a configural fit without weights or indices: {bare:.2f} s")
    return met


def read_only(file, clock, folder):
    """Runs a copy of the package that cannot be written to, first with a home that can."""
    install = folder / "install"
    shutil.copytree(Path(mi.__file__).parent, install / "mi_toolkit", ignore=shutil.ignore_patterns("__pycache__"))
    for path in [install, *install.rglob("*")]:
        path.chmod(0o555)
    met = True
    for name, mode, again in [("the install folder", 0o755, False), ("that and the home folder", 0o555, True)]:
        (home := folder / name).mkdir(mode)
        command = [PYTHON, "-m", "mi_toolkit", "sequence", file, *COMMAND, "--out", folder / f"{name}.html"]
        options = {"cwd": install, "env": {"HOME": str(home), "PATH": os.environ["PATH"]}}
        (_, first), (seconds, second) = (run(command, clock, **options) for _ in range(2))
        met &= check(
            json.loads(first.stdout) == json.loads(second.stdout)
            and "compiling" in first.stderr
            and ("compiling" in second.stderr, "NUMBA_CACHE_DIR" in second.stderr) == (again, again)
            and (folder / f"{name}.html").exists(),
            f"with {name} read-only, a second run with a report takes {seconds:.1f} s" + " and compiles again" * again,
        )
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=os.path.abspath)
    parser.add_argument("--rscript")
    parser.add_argument("--cpu", action="store_true", help="count CPU seconds, which a busy machine disturbs less")
    flags = parser.parse_args()
    clock = children_cpu if flags.cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as folder:
        met = starting(flags.file, flags.rscript, clock, folder)
        if os.geteuid():
            met &= read_only(flags.file, clock, Path(folder))
        else:
            print("not run: read-only folders, since root can write to any")
    sys.exit(not met)
