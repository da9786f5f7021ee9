"""DLPack, through NumPy. That has no `bfloat16`, so those elements pass through it as `uint16`."""

from __future__ import annotations

from typing import Any

import numpy

from ._core import mark_dlpack_copied, relabel_dlpack
from ._dtypes import is_bfloat16, to_dtype, uint16

CPU = (1, 0)


def to_capsule(host: numpy.ndarray[Any, Any], **options: Any) -> Any:
    """The array is a copy that nothing else holds."""
    if is_bfloat16(host.dtype):
        capsule = host.view(uint16).__dlpack__(**options)
        relabel_dlpack(capsule, to_bfloat=True)
    else:
        capsule = host.__dlpack__(**options)
    mark_dlpack_copied(capsule)
    return capsule


class _Relabelling:
    """Another library's array, as NumPy is shown it."""

    def __init__(self, source: Any) -> None:
        self.source, self.was_bfloat16 = source, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options)
        self.was_bfloat16 = relabel_dlpack(capsule, to_bfloat=False)
        return capsule


def to_host(x: Any) -> numpy.ndarray[Any, Any]:
    shown: Any = _Relabelling(x)
    host = numpy.from_dlpack(shown, device=None if x.__dlpack_device__()[0] == CPU[0] else "cpu")
    return host.view(to_dtype("bfloat16")) if shown.was_bfloat16 else host
