"""What the library and its devices can do."""

from ._devices import find, targets
from ._dtypes import STANDARD, DType, isdtype, real_type


class Info:
    """The standard's inspection API."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        return find(None).name

    def devices(self) -> tuple[str, ...]:
        return tuple(targets())

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        home = find(device)
        return {
            "real floating": home.real,
            "complex floating": home.complex,
            "integral": home.integer,
            "indexing": home.integer,
        }

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Those of the standard that a device has. Each also has the halves, which the standard does not name."""
        plain = find(device).target.dtypes
        present = (dtype for dtype in STANDARD if real_type(dtype) in plain)
        return {dtype.name: dtype for dtype in present if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """What the library and its devices can do."""
    return Info()
