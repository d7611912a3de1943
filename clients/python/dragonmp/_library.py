"""Finds and loads libdragonmp.so, at its first use."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path

from . import _abi
from ._errors import LibraryError


def _location() -> str:
    if chosen := os.environ.get("DRAGONMP_LIBRARY"):
        return os.path.abspath(chosen)
    package = Path(__file__).resolve().parent
    folders = [package, Path(sys.prefix, "lib")]
    if (package.parents[1] / "c" / "dragonmp.h").exists():
        folders.insert(1, package.parents[1] / "build")
    for folder in folders:
        if (folder / _abi.SONAME).exists():
            return str(folder / _abi.SONAME)
    return _abi.SONAME


@functools.cache
def load() -> ctypes.CDLL:
    """Returns the library. A CDLL releases the GIL for the length of each call."""
    location = _location()
    try:
        library = ctypes.CDLL(location)
        version = library.dragonmp_version()
    except (OSError, AttributeError) as error:
        raise LibraryError(
            f"cannot load dragonmp's library: {error}; build it with `make -C clients`, "
            f"and set DRAGONMP_LIBRARY to the path of {_abi.SONAME}"
        ) from None
    if version // 1000 != _abi.VERSION // 1000 or version < _abi.VERSION:
        raise LibraryError(
            f"{location} has version {version}, and this package needs {_abi.VERSION}; "
            "take both from one release"
        )
    library.dragonmp_last_error.restype = ctypes.c_char_p
    return library


def last_error() -> str:
    text: bytes = load().dragonmp_last_error()
    return text.decode(errors="replace")


class _Functions:
    """The library's functions, without their prefix. Each is bound once."""

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name not in _abi.ARGUMENTS:
            raise AttributeError(name)
        function = load()["dragonmp_" + name]
        function.argtypes = _abi.ARGUMENTS[name]
        setattr(self, name, function)
        return function


lib = _Functions()
