"""How kernels are compiled: once each, on first use, and cached on disk."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.jit_cache import install_locator

install_locator()

Function = TypeVar("Function", bound=Callable[..., Any])

# One type for whole, cropped and read-only batches, so that one compilation serves them all.
BATCH = numba.types.Array(numba.float32, 4, "A", readonly=True)

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL_OPTIONS = {**_OPTIONS, "cache": True, "nogil": True}
# Without numba's runtime there is no reference counting, which would stall the inner loops.
_HELPER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False}


def as_batch(pixels: Pixels) -> Floats:
    """`pixels` as a `BATCH`: float32 with contiguous rows. Copies only if they are not so yet."""
    if pixels.dtype == np.float32 and pixels.strides[-1] == 4 and pixels.flags.aligned:
        return pixels
    with np.errstate(over="ignore"):
        return pixels.astype(np.float32, order="C")


def kernel(*argument_types: Any) -> Callable[[Function], Function]:
    """Compile a function that Python calls, for these numba types alone."""

    def decorate(function: Function) -> Function:
        @cache
        def compiled() -> Any:
            return numba.njit(argument_types, **_KERNEL_OPTIONS)(function)

        return cast(Function, wraps(function)(lambda *arguments: compiled()(*arguments)))

    return decorate


def fast_kernel(function: Function) -> Function:
    """Compile a function of finite numbers that Python or other kernels call, for any types.

    Sums are not reordered, so a pixel's value is the same from a loop's vector and scalar forms.
    """
    liberties = {"contract", "nnan", "ninf", "nsz"}
    return cast(Function, numba.njit(fastmath=liberties, **_KERNEL_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call, into its callers. It cannot allocate."""
    return cast(Function, numba.njit(forceinline=True, **_HELPER_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Like `inlined`, for a large function: LLVM may keep it apart, with its own registers."""
    return cast(Function, numba.njit(**_HELPER_OPTIONS)(function))


def allocating(function: Function) -> Function:
    """Like `subroutine`, for a function off the hot path that makes arrays of its own."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def row_loop(function: Function) -> Function:
    """Like `subroutine`, for a plain loop over finite numbers, whose sums LLVM may regroup."""
    return cast(Function, numba.njit(fastmath=True, **_HELPER_OPTIONS)(function))
