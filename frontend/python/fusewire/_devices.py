"""Devices. Users know one by its target's name."""

import os

from . import _core
from ._dtypes import float32, float64, int32, int64
from ._looks import looks


class Device:
    """An open target. There is one for each, whatever name it was asked for by."""

    __slots__ = ("integer", "name", "real", "target")

    def __init__(self, name: str, target: _core.Target) -> None:
        self.name, self.target = name, target
        self.real = float64 if float64 in target.dtypes else float32
        self.integer = int64 if int64 in target.dtypes else int32


_opened: dict[str | None, Device] = {}


def _usual_name(name: str) -> str:
    return "cpu" if name == _core.Target("cpu").name else name.removesuffix(":0")


def find(name: str | None) -> Device:
    """With no name, the one that FUSEWIRE_TARGET names when it is first asked for, or else the CPU."""
    if name is not None and not isinstance(name, str):
        raise TypeError(f"a device is a name such as 'cpu' or 'opencl', not {name!r}")
    if name not in _opened:
        target = _core.Target(name)
        usual = _usual_name(target.name)
        _opened[name] = _opened.setdefault(usual, Device(usual, target))
    return _opened[name]


def targets() -> list[str]:
    """The names of the devices on this machine, starting with "cpu"."""
    return list(dict.fromkeys(["cpu", *map(_usual_name, _core.Target.available())]))


def stats(device: str | None = None) -> dict[str, int]:
    """Counts of the work done so far on a device, or on all together.

    The keys are `plans`, `compiles`, `loads`, `launches`, `allocations` and `bytes_live`.
    """
    looks.count += 1
    devices = {find("cpu"), *_opened.values()} if device is None else {find(device)}
    counts = [each.target.stats() for each in devices]
    return {key: sum(count[key] for count in counts) for key in counts[0]}


def clear_caches(device: str | None = None) -> None:
    """Forgets the compiled code that a device holds in memory, or that all do."""
    looks.count += 1
    for each in set(_opened.values()) if device is None else {find(device)}:
        each.target.clear_caches(missing_ok=device is None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_core.before_fork,
        after_in_parent=lambda: _core.after_fork(in_child=False),
        after_in_child=lambda: _core.after_fork(in_child=True),
    )
