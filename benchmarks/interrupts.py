"""Press Ctrl-C at moments spread over long commands, and time how soon each stops.

    python benchmarks/interrupts.py [--presses 8] [CASE ...]

As at a terminal, the signal goes to the command and all its workers. A command has stopped when none of them is left.
It must end with status 130, print nothing, leave no temporary file, and leave only whole reports.
"""

import argparse
import gzip
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from reading import block_of, write_csv, write_parquet, write_spss
from speed import check, large_survey, survey

LIMIT = 2  # seconds
ITEMS = ["--items", "i*", "--group", "group"]
DESIGN = [*ITEMS, "--weight", "weight", "--cluster", "cluster"]
WIDE = ["--items", "q1?", "--group", "country"]
# The command, and the last moment at which it is interrupted unless it has ended by then.
CASES = {
    "compiling": (["align", "small.parquet", *ITEMS], 8),
    "csv": (["describe", "wide.csv", *WIDE], 3),
    "parquet": (["describe", "wide.parquet", *WIDE], 3),
    "spss": (["describe", "wide.sav.gz", *WIDE], 6),
    "excel": (["describe", "wide.xlsx", *WIDE], 6),
    "ml": (["sequence", "large.parquet", *DESIGN], 6),
    "wlsmv": (["sequence", "long.parquet", *DESIGN, "--estimator", "wlsmv"], 8),
    "score-test": (["score-test", "large.parquet", *DESIGN, "--by", "x"], 6),
    "partial": (["partial", "large.parquet", *DESIGN], 8),
    "align": (["align", "large.parquet", *DESIGN, "--simulations", "1000"], 8),
    "report": (["sequence", "small.parquet", *ITEMS, "--out", "out/report.docx"], 6),
    "study": (["study", "small.parquet", "--scales=scales.csv", "--group=group", "--jobs=2", "--out=out"], 8),
}


def write_packed_spss(path):
    write_spss(path.with_suffix(""), block_of(200), 100)
    with path.with_suffix("").open("rb") as plain, gzip.open(path, "wb", 0) as packed:
        shutil.copyfileobj(plain, packed)


def write_excel(path):
    """100,000 rows of 100 columns. openpyxl would take minutes, so one block's rows are repeated in the sheet's XML."""
    block = block_of(100)[:1000].fillna(1)
    block[:0].to_excel(path.with_name("header.xlsx"), index=False)
    cells = '<c t="inlineStr"><is><t>{}</t></is></c>' + "<c><v>{}</v></c>" * 99
    rows = "".join(f"<row>{cells.format(*row)}</row>" for row in block.itertuples(index=False)).encode()
    with zipfile.ZipFile(path.with_name("header.xlsx")) as header, zipfile.ZipFile(path, "w") as book:
        for name in header.namelist():
            book.writestr(name, header.read(name).replace(b"</sheetData>", rows * 100 + b"</sheetData>"))


FILES = {
    "small.parquet": lambda path: survey(20, 1000, 10).to_parquet(path),
    "large.parquet": lambda path: large_survey(80, impact=0.3).to_parquet(path),
    "long.parquet": lambda path: survey(40, 7500, 30, clusters=150, weights=0.4).to_parquet(path),
    "wide.csv": lambda path: write_csv(path, block_of(200), 100),
    "wide.parquet": lambda path: write_parquet(path, block_of(30), 300),
    "wide.sav.gz": write_packed_spss,
    "wide.xlsx": write_excel,
}


def whole(path):
    if path.suffix == ".docx":
        return zipfile.is_zipfile(path)
    return path.name == "scales.csv" or (path.suffix == ".html" and path.read_bytes().rstrip().endswith(b"</html>"))


def press(case, moment, folder):
    """The seconds that it takes to stop, and its faults. None if the command had finished."""
    for name in ("out", "temporary", "cache"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
    environment = os.environ | {"TMPDIR": str(folder / "temporary")}
    environment |= {"NUMBA_CACHE_DIR": str(folder / "cache")} if case == "compiling" else {}
    with subprocess.Popen(
        [sys.executable, "-m", "mi_toolkit", *CASES[case][0]],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as command:
        with suppress(subprocess.TimeoutExpired):
            said = command.communicate(timeout=moment)[1]
            assert command.returncode == 0, said
            return None
        os.killpg(command.pid, signal.SIGINT)
        start = time.perf_counter()
        printed, said = command.communicate()  # returns once the workers too have closed the pipes
        seconds = time.perf_counter() - start
    # A shell shows an end by the signal as 130 too. A command that had printed its result may end with 0.
    faults = [f"status {command.returncode}"] * (command.returncode not in (130, -signal.SIGINT) and not printed)
    faults += [line for line in said.splitlines() if "compiling" not in line]
    faults += [path.name for path in (folder / "temporary").iterdir()]
    return seconds, faults + [path.name for path in (folder / "out").iterdir() if not whole(path)]


def main(cases, presses, folder):
    items = [(f"s{scale}", f"i{item + 1}") for scale in range(12) for item in range(10) if item != scale]
    pd.DataFrame(items, columns=["scale", "item"]).to_csv(folder / "scales.csv", index=False)
    met = True
    for case in cases:
        (_, file, *_), last = CASES[case]
        if not (folder / file).exists():
            FILES[file](folder / file)
        outcomes = []
        for moment in np.linspace(0, last, presses + 1)[1:]:
            if (outcome := press(case, moment, folder)) is None:
                break
            outcomes.append(outcome)
        slowest = max((seconds for seconds, _ in outcomes), default=np.nan)
        faults = [fault for _, faults in outcomes for fault in faults]
        met &= check(
            slowest <= LIMIT and not faults, f"{case}: {len(outcomes)} presses, at most {slowest:.2f} s {faults or ''}"
        )
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--presses", type=int, default=8)
    flags = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would hand on "ignore"
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(flags.cases or CASES, flags.presses, Path(folder)))
