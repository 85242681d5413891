"""Compiling by numba, with a cache on disk that can be missing, full or damaged without stopping an analysis."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from mi_toolkit import interrupts, progress

_COMPILING = "mi-toolkit: compiling numerical routines, which takes some seconds. "
_REMEDY = "To keep them for later runs, set NUMBA_CACHE_DIR to a folder that you can write to."
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _OnDisk(FunctionCache):
    """numba's cache: in `NUMBA_CACHE_DIR`, else beside the source, else in the user's cache folder."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba notices a change in the function's own file only, though it builds in the kernels that it calls.
        self._called = hashlib.sha256(b"".join(path.read_bytes() for path in _imported(function))).hexdigest()

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), self._called

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba's own method first loads the whole compiler, though compiled code needs only the runtime.
            rtsys.initialize(target_context)
            found = self._load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            found = None
            with suppress(OSError):
                self.flush()
        # Two processes that save at once can leave the code for one signature under the name of another.
        if found is not None and found.signature.args == tuple(sig):
            return found
        progress.say_once(_COMPILING + "They are kept for later runs.")
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        # The index is written first. Left without its data, it would point to an earlier version's code.
        with interrupts.deferred():
            try:
                super().save_overload(sig, data)
            except Exception:
                with suppress(OSError):
                    self.flush()
                progress.say_once("mi-toolkit: the compiled routines could not be kept. " + _REMEDY)


class _Nowhere(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        progress.say_once(_COMPILING + _REMEDY)


def _imported(function: Callable[..., Any]) -> list[Path]:
    """The files of the kernels that the function's module imports by name, and of those that they import."""
    kernels = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    others = {Path(inspect.getfile(each)): each for each in kernels if each.__module__ != function.__module__}
    return sorted({*others, *(path for each in others.values() for path in _imported(each))})


def compiled(fastmath: bool | set[str]) -> Callable[[Callable[..., Any]], Any]:
    """A decorator: the function is compiled on its first call, says so, releases the GIL and is cached if it can be."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = njit(nogil=True, fastmath=fastmath, **_OPTIONS)(function)
        try:
            dispatcher._cache = _OnDisk(function)
        except (RuntimeError, OSError):  # no folder can be written to
            dispatcher._cache = _Nowhere()
        return dispatcher

    return decorate


def inner(fastmath: bool | set[str]) -> Callable[[Callable[..., Any]], Any]:
    """The same for a function that only compiled ones call. It needs no cache and no entry from Python, which for
    arguments with many arrays takes longer to compile than the function does."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}  # numba's annotations lack this one
    return njit(fastmath=fastmath, **options)
