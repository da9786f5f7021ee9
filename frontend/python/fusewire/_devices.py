"""Devices. Users know one by its target's name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from . import _core
from ._looks import looks


class Device:
    """An open target. There are two for each, whatever name it was asked for by.

    The one that roams is for arrays that were given no device. They join the device of any array that they meet.
    """

    __slots__ = ("name", "pinned", "roaming", "roams", "target")

    def __init__(self, name: str, target: _core.Target, pinned: "Device | None" = None) -> None:
        self.name, self.target, self.roams = name, target, pinned is not None
        self.pinned: Device = pinned or self
        self.roaming: Device = self if pinned else Device(name, target, self)

    def is_lost(self) -> bool:
        """Whether it has failed for good. Its name then opens a new one."""
        return self.name != "cpu" and self.target.is_lost


_opened: dict[str | None, Device] = {}
chosen_default: ContextVar[Device | None] = ContextVar("fusewire.default_device", default=None)


def _usual_name(name: str) -> str:
    plain, plus, mode = name.partition("+")
    return ("cpu" if plain == _core.Target("cpu").name else plain.removesuffix(":0")) + plus + mode


def _forget_lost() -> None:
    for name, device in list(_opened.items()):
        if device.is_lost():
            _opened.pop(name, None)


def find(name: str | None) -> Device:
    """With no name: that of `default_device`, or the one that FUSEWIRE_TARGET names, or else the CPU."""
    if name is None:
        if (chosen := chosen_default.get()) is not None:
            return chosen
        if (usual_device := _opened.get(None)) is not None and not usual_device.is_lost():
            return usual_device.roaming
    elif not isinstance(name, str):
        raise TypeError(f"a device is a name such as 'cpu' or 'opencl', not {name!r}")
    device = _opened.get(name)
    if device is None or device.is_lost():
        _forget_lost()
        target = _core.Target(name)
        usual = _usual_name(target.name)
        device = _opened.setdefault(usual, Device(usual, target))
        if usual == "cpu":
            _core.set_cpu(device.target, device, device.roaming)
        _opened[name] = device
    return device.roaming if name is None else device


def joined(a: Device, b: Device) -> Device:
    """Where work on arrays of two devices is done."""
    if a is b or b.roams:
        return a
    if a.roams:
        return b
    if a.is_lost() or b.is_lost():
        raise RuntimeError(f"an array was lost when {(a if a.is_lost() else b).name!r} failed; make it again")
    raise ValueError(f"the arrays are on {a.name!r} and {b.name!r}; move one with its `to_device` method")


@contextmanager
def default_device(device: str) -> Iterator[None]:
    """Within a `with` block, arrays that are made with no `device=` are on this one. It holds for one thread or task."""
    token = chosen_default.set(find(device))
    try:
        yield
    finally:
        chosen_default.reset(token)


def targets() -> list[str]:
    """The names of the devices on this machine, starting with "cpu"."""
    return list(dict.fromkeys(["cpu", *map(_usual_name, _core.Target.available())]))


def stats(device: str | None = None) -> dict[str, int]:
    """Counts of the work done so far on a device, or on all together.

    The keys are `plans`, `compiles`, `loads`, `launches`, `allocations`, `bytes_made`, `bytes_live` and `bytes_peak`.
    """
    looks.count += 1
    devices = {find("cpu"), *_opened.values()} if device is None else {find(device)}
    # A device's modes share its counts.
    counts = [each.target.stats() for each in {it.name.partition("+")[0]: it for it in devices}.values()]
    return {key: sum(count[key] for count in counts) for key in counts[0]}


def clear_caches(device: str | None = None) -> None:
    """Forgets the compiled code that a device holds in memory, or that all do."""
    looks.count += 1
    _forget_lost()
    for each in set(_opened.values()) if device is None else {find(device)}:
        each.target.clear_caches(missing_ok=device is None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_core.before_fork,
        after_in_parent=lambda: _core.after_fork(in_child=False),
        after_in_child=lambda: _core.after_fork(in_child=True),
    )
