"""Compiled code on disk, which is used only if it is whole and comes from today's source.

numba's own cache trusts its files, raises where it cannot write them, and misses an edit to a
callee in another file. This one keeps numba's folders and its way of serialising.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

_SEAL = hashlib.sha256().digest_size


class DiskCache(NullCache):
    """A file for each signature: a seal over the source and the code, then the code.

    A write that fails, or races with another, breaks the seal, so it needs no lock and no index.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        with suppress(Exception):  # whatever is wrong with the cache, compiling mends it
            store, path = self._place(sig, target_context.codegen())
            content = path.read_bytes()
            if content[:_SEAL] == self._seal(path, code := content[_SEAL:]):
                return store.rebuild(target_context, pickle.loads(code))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(Exception):
            store, path = self._place(sig, cres.codegen)
            if store.check_cachable(cres):
                store.locator.ensure_cache_path()
                code = dumps(store.reduce(cres))
                path.write_bytes(self._seal(path, code) + code)

    def _place(self, sig: Any, codegen: Any) -> tuple[Any, Path]:
        store = CompileResultCacheImpl(self._function)
        variant = hashlib.sha256(repr((sig, codegen.magic_tuple())).encode()).hexdigest()[:16]
        return store, Path(store.locator.get_cache_path(), f"{store.filename_base}.{variant}.nbc")

    def _seal(self, path: Path, code: bytes) -> bytes:
        source = _source_digest(self._function.__module__)
        return hashlib.sha256(source + path.name.encode() + code).digest()


@cache
def _source_digest(module: str) -> bytes:
    """Of the compilers' versions, a module, and this package, where its callees must be."""
    callees = {own.name: own for own in files(__package__).iterdir() if own.name.endswith(".py")}
    texts = [callees[name].read_bytes() for name in sorted(callees)]
    versions = numba.__version__, llvmlite.__version__, np.__version__
    own_text = inspect.getsource(sys.modules[module])
    return hashlib.sha256(repr((versions, own_text, texts)).encode()).digest()
