"""Ctrl-C at chosen moments: status 130, no output and no stray file. benchmarks/interrupts.py times it."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from mi_toolkit import interrupts
from mi_toolkit.data.examples import example_path
from mi_toolkit.reports.paths import replace_files

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
# What stands in for the reader of an unpacked file. The last three would not end by themselves.
READERS = {
    "raised": "signal.raise_signal(signal.SIGINT)",
    "turned into another error": """
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ImportError from None""",
    "swallowed": """
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        threading.Event().wait()""",
    "in compiled code": """
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)""",
    "with another thread at work": """
        threading.Thread(target=threading.Event().wait).start()
        signal.raise_signal(signal.SIGINT)""",
}
PROGRAM = """
import contextlib, hashlib, os, signal, sys, threading
from mi_toolkit.cli import main, program
from mi_toolkit.interrupts import scratch_folder

def read():
    with scratch_folder() as folder:
        (folder / "data.csv").write_text("answers")
{}
signal.signal(signal.SIGINT, signal.default_int_handler)
main.main = read
sys.exit(program.run())
"""


@pytest.fixture(autouse=True)
def _as_at_a_terminal():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("moment", READERS)
def test_the_process_ends_whatever_becomes_of_the_exception(moment, tmp_path):
    program = PROGRAM.format(textwrap.indent(textwrap.dedent(READERS[moment]), " " * 8))
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, timeout=120)
    assert (run.returncode, run.stdout, run.stderr, list(tmp_path.iterdir())) == (130, b"", b"", [])


def test_a_command_that_is_compiling(tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    flags = ["sequence", example_path("bfi"), "--items=N*", "--group=gender", "--json", "--out", work / "a.html"]
    with subprocess.Popen(
        [sys.executable, "-m", "mi_toolkit", *flags],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "TMPDIR": str(work)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as command:
        assert b"compiling" in command.stderr.readline()
        command.send_signal(signal.SIGINT)
        assert (command.communicate(), list(work.iterdir())) == ((b"", b""), [])
    # `python -m` ends by the signal if the exception passed through an exec(). A shell shows that as 130 too.
    assert command.returncode in (130, -signal.SIGINT)


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_report_and_its_figures_are_replaced_together(step, tmp_path, monkeypatch):
    files = {tmp_path / "a-figures" / "1.png": b"figure", tmp_path / "a.md": b"new"}
    (tmp_path / "a.md").write_bytes(b"old")
    real = getattr(os, step)
    monkeypatch.setattr(os, step, lambda *arguments: (real(*arguments), signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        replace_files(files)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == files
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_nothing_is_written_after_an_interrupt_that_was_swallowed(tmp_path, monkeypatch):
    monkeypatch.setattr(interrupts, "pressed", lambda: True)
    with pytest.raises(KeyboardInterrupt):
        replace_files({tmp_path / "a.md": b"new"})
    assert list(tmp_path.iterdir()) == []


def test_workers_do_not_get_the_signal():
    program = """
import signal
from joblib import Parallel, delayed
from mi_toolkit.interrupts import hidden_from_workers

blocked = lambda: signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, [])
with hidden_from_workers():
    workers = Parallel(2, return_as="generator")(delayed(blocked)() for _ in range(4))
print(all(list(workers)), blocked())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True False\n"
