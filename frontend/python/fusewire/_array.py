"""The array class, which is native. `_interface` adds the methods that need the namespace's functions."""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._interface import Array
else:
    from ._core import Array

__all__ = ["Array", "_unpickle"]


def _unpickle(host: Any, device: str | None, is_scalar: bool = False) -> Any:
    """Saved pickles name it by this module."""
    return sys.modules["fusewire"].asarray(host, device=device)._as_scalar(is_scalar)
