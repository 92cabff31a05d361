"""Compiles loops over arrays with numba, where numpy would need many calls or many passes.

A function is compiled as it is imported, for the types that it is annotated with, so that no row
ever waits for the compiler. The result is cached until the function's file changes, or a constant
that it imports by name. The cache only saves time: no fault of it keeps a program from starting.

Indices are not checked. Arithmetic is numpy's, in the written order, but a Python number makes a
32-bit float a 64-bit one.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args, get_type_hints

import numba
import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# Arrays with so many axes. A compiled function only reads those that it is given.
Singles1 = Annotated[NDArray[np.float32], np.float32, 1]
Singles2 = Annotated[NDArray[np.float32], np.float32, 2]
Singles3 = Annotated[NDArray[np.float32], np.float32, 3]
Singles4 = Annotated[NDArray[np.float32], np.float32, 4]
Floats1 = Annotated[NDArray[np.float64], np.float64, 1]
Floats2 = Annotated[NDArray[np.float64], np.float64, 2]
Ints1 = Annotated[NDArray[np.int64], np.int64, 1]
Ints2 = Annotated[NDArray[np.int64], np.int64, 2]
Flags1 = Annotated[NDArray[np.bool_], np.bool_, 1]
Flags2 = Annotated[NDArray[np.bool_], np.bool_, 2]


def compiled(function: Function) -> Function:
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    arrays = [get_args(hint)[1:] for hint in hints.values()]
    signature = tuple(
        numba.types.Array(numba.from_dtype(array[0]), array[1], "C", readonly=True)
        if array
        else numba.from_dtype(np.dtype(hint))
        for hint, array in zip(hints.values(), arrays, strict=True)
    )
    jit = numba.njit(error_model="numpy")
    dispatcher = jit(function)
    with suppress(Exception):  # no folder to write to, a full disk, a damaged file
        function.__qualname__ += f"_{_digest(function)}"  # the cache's files are named after it
        dispatcher.enable_caching()
        dispatcher.compile(signature)
    if not dispatcher.signatures:
        try:
            dispatcher.recompile()  # which empties its cache
            dispatcher.compile(signature)
        except Exception:
            dispatcher = jit(function)
            dispatcher.compile(signature)
    dispatcher.disable_compile()

    @wraps(function)
    def call(*arguments: Any) -> Any:
        pairs = zip(arguments, arrays, strict=True)
        return dispatcher(*[np.ascontiguousarray(each) if array else each for each, array in pairs])

    return cast(Function, call)


def shared(function: Function) -> Function:
    """A part that compiled functions can call. It must stand above them, in their file."""
    numba.extending.register_jitable(error_model="numpy")(function)
    return function


def _digest(function: Callable[..., Any]) -> str:
    """Of all that goes into its machine code.

    numba's own check misses imported constants. It also renews its index before the code, so that
    a crash between the two would leave the old code in use.
    """
    sources = [Path(file).read_bytes() for file in (__file__, inspect.getfile(function))]
    constants = {
        name: value
        for name, value in function.__globals__.items()
        if name.isupper() and isinstance(value, int | float | tuple | np.ndarray)
    }
    return hashlib.sha256(repr((numba.__version__, sources, constants)).encode()).hexdigest()[:12]
