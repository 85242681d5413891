"""What the package says about itself is the same everywhere, and starting it imports nothing heavy."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import mi_toolkit as mi

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def test_one_version():
    cited = re.search(r"(?m)^version: (.*)", (ROOT / "CITATION.cff").read_text(encoding="utf-8"))[1]
    latest = re.search(r"(?m)^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"))[1]
    assert mi.__version__ == PROJECT["version"] == cited == latest


def test_the_oldest_python_allowed_is_the_oldest_tested():
    tested = re.findall(r"Python :: (3\.\d+)", " ".join(PROJECT["classifiers"]))
    assert PROJECT["requires-python"] == f">={tested[0]}"


def test_help_needs_the_standard_library_alone():
    program = """
import contextlib, runpy, sys
before = set(sys.modules)
with contextlib.suppress(SystemExit):
    runpy.run_module("mi_toolkit", run_name="__main__")
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names, file=sys.stderr)
"""
    run = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True)
    assert "sequence" in run.stdout
    assert run.stderr.split() == ["mi_toolkit"]
