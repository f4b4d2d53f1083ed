"""Exact collectives on proven links. `Comm` works on any array; `rankwire.torch` is the torch.distributed backend."""

try:
    from rankwire._core import version as _version
except ImportError as error:
    raise ImportError(
        f"{error}. A plain `pip wheel` needs the libraries of the system that built it. "
        "Install them, or use the wheel from `make wheel`, which holds them."
    ) from error

from rankwire.comm import Comm, Op, Store
from rankwire.errors import Error, Status

__all__ = ["Comm", "Error", "Op", "Status", "Store"]
__version__ = _version()
