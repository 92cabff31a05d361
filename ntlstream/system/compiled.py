"""Compiles loops over arrays with numba, where numpy would need many calls or many passes.

A function is compiled as it is imported, for the types that it is annotated with, so that no row
ever waits for the compiler. The result is cached until the function's own file changes: after
changing a constant that it takes from another file, touch its file too.

Indices are not checked. Arithmetic is numpy's, in the written order, but a Python number makes a
32-bit float a 64-bit one.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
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
    dispatcher = numba.njit(error_model="numpy")(function)
    with suppress(RuntimeError):  # there is no folder that it may write to
        dispatcher.enable_caching()
    dispatcher.compile(signature)
    dispatcher.disable_compile()

    @wraps(function)
    def call(*arguments: Any) -> Any:
        pairs = zip(arguments, arrays, strict=True)
        return dispatcher(*[np.ascontiguousarray(each) if array else each for each, array in pairs])

    return cast(Function, call)


def shared(function: Function) -> Function:
    """A part that compiled functions can call. It must stand above them."""
    numba.extending.register_jitable(error_model="numpy")(function)
    return function
