"""What the library and its devices can do."""

from ._devices import find, targets
from ._dtypes import STANDARD, DType, complex128, float64, int64, isdtype


class Info:
    """The standard's inspection API."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        return find(None).name

    def devices(self) -> tuple[str, ...]:
        return tuple(targets())

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        find(device)
        return {
            "real floating": float64,
            "complex floating": complex128,
            "integral": int64,
            "indexing": int64,
        }

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Those of the standard, which every device has. Each also has the halves, which the standard does not name."""
        find(device)
        return {dtype.name: dtype for dtype in STANDARD if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """What the library and its devices can do."""
    return Info()
