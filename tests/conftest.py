import pytest

from mi_toolkit import progress


@pytest.fixture(autouse=True)
def _compile_in_silence(monkeypatch):
    """Which test is the first to need a kernel depends on their order, and on what earlier runs have cached."""
    monkeypatch.setattr(progress, "say_once", lambda text: None)
