"""Takes hold of any array in host memory."""

from types import FunctionType
from typing import Any

from rankwire._core import Array


def hold(array: Any, *, writable: bool) -> Array:
    """Its owner cannot free or resize the memory until the result's `with` block ends."""
    if isinstance(getattr(type(array), "__dlpack__", None), FunctionType):
        array = _exported(array)
    return Array(array, writable)


def _exported(array: Any) -> object:
    """`Array` could ask for this itself, but would lose a KeyboardInterrupt that came meanwhile."""
    if hasattr(array, "is_neg"):  # a tensor of torch
        if array.is_neg():
            raise TypeError("a negative view does not hold its own values in memory; pass its resolve_neg()")
        array = array.detach()
    try:
        try:
            return array.__dlpack__(max_version=(1, 0))
        except TypeError:  # it predates versions
            return array.__dlpack__()
    except BufferError:
        return array  # which may have a buffer instead
