"""What a program is told when it names something that is not here."""

from types import ModuleType


def absent(theirs: ModuleType, name: str) -> AttributeError:
    """`theirs` is NumPy's module of the same name."""
    message = f"module 'fusewire.{theirs.__name__}' has no attribute {name!r}"
    if name.startswith("_") or name not in dir(theirs):
        return AttributeError(message)
    return AttributeError(
        f"{message}. To go through NumPy, which computes on the host, `import numpy` and use "
        f"`{theirs.__name__}.{name}`: `numpy.asarray` gives it a copy of an array, and "
        "`fusewire.numpy.asarray` brings a result back"
    )
