"""Kernels say when they are compiled, and run whatever the state of their cache."""

import importlib.util
import os
import subprocess
import sys

import pytest
from numba import config
from numba.core import caching

from mi_toolkit import progress

SOURCE = """
from mi_toolkit.numerics.kernels import kernel

@kernel
def twice(x):
    return 2 * x
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Loads a kernel as a new process would, and gives it with the list of what is said from then on."""
    monkeypatch.setattr(config, "CACHE_DIR", "")
    (tmp_path / "small.py").write_text(SOURCE)

    def load(name="small"):
        said = []
        monkeypatch.setattr(progress, "say_once", said.append)
        spec = importlib.util.spec_from_file_location(name, tmp_path / f"{name}.py")
        monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[name])
        return sys.modules[name].twice, said

    return load


def refuse(*_):
    raise OSError("No space left on device")


def test_the_first_process_says_once_on_standard_error_that_it_compiles(tmp_path):
    (tmp_path / "small.py").write_text(SOURCE + "print(twice(2), twice(0.25))")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (
        subprocess.run([sys.executable, tmp_path / "small.py"], env=environment, capture_output=True, text=True)
        for _ in range(2)
    )
    assert first.stdout == second.stdout == "4 0.5\n"
    assert (first.stderr.count("compiling"), first.stderr.count("\n"), second.stderr) == (1, 1, "")


@pytest.mark.parametrize("kind", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_made_again(start, tmp_path, kind):
    start()[0](2)
    (file,) = tmp_path.rglob(kind)
    file.write_bytes(file.read_bytes()[:40])
    for compiles in (1, 0):
        twice, said = start()
        assert (twice(2), len(said)) == (4, compiles)


def test_code_saved_for_other_types_is_not_run(start, tmp_path):
    twice, _ = start()
    twice(2), twice(0.25)
    whole, real = sorted(tmp_path.rglob("*.nbc"))
    real.write_bytes(whole.read_bytes())
    assert start()[0](0.25) == 0.5


def test_a_change_in_a_called_kernel_of_another_file_is_seen(start, tmp_path):
    (tmp_path / "caller.py").write_text("from small import twice as inner" + SOURCE.replace("2 * x", "1 + inner(x)"))
    for source, expected, compiles in [
        (SOURCE, 5, True),
        (SOURCE, 5, False),
        (SOURCE.replace("2 *", "20 *"), 41, True),
    ]:
        (tmp_path / "small.py").write_text(source)
        start()
        caller, said = start("caller")
        assert (caller(2), bool(said)) == (expected, compiles)


def test_no_folder_can_be_written_to(start, tmp_path, monkeypatch):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    twice, said = start()
    assert twice(2) == 4
    assert "compiling" in said[0]
    assert "NUMBA_CACHE_DIR" in said[0]
    assert not list(tmp_path.rglob("*.nb?"))


def test_a_full_disk_does_not_bring_back_an_earlier_version(start, tmp_path, monkeypatch):
    start()[0](2)
    (tmp_path / "small.py").write_text(SOURCE.replace("2 * x", "20 * x"))
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", refuse)
    for _ in range(2):
        twice, said = start()
        assert twice(2) == 40
        assert "could not be kept" in said[-1]
