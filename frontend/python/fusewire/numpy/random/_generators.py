"""`Generator` and `RandomState`, which have NumPy's two sets of names for the same streams."""

from __future__ import annotations

import operator
from typing import Any

import numpy

from ..._array import Array
from ..._dtypes import DTypeLike
from ..._numbers import passes
from .._arguments import ArrayLike, Out, to_array, writing
from . import _choices
from ._distributions import Distributions
from ._draws import Size, State, draw, draw_number
from ._parameters import hashed_seed, to_seed

NAME = "fusewire"
FIELDS = ("seed", "position", "spawned")


class Stream:
    """What a generator has in place of NumPy's bit generator. Generators that are made from one share its state."""

    __module__ = "fusewire.numpy.random"
    _is_its_attributes = True

    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def state(self) -> dict[str, Any]:
        """Plain numbers. Assigning them again takes the stream back to this point."""
        return {"bit_generator": NAME, "state": dict(zip(FIELDS, self._state, strict=True))}

    @state.setter
    def state(self, saved: dict[str, Any]) -> None:
        if not isinstance(saved, dict) or saved.get("bit_generator") != NAME:
            raise ValueError(
                "this is not the state of one of Fusewire's generators, whose streams are not NumPy's"
            )
        self._state[:] = [operator.index(saved["state"][field]) for field in FIELDS]


def _state_of(seed: Any) -> State:
    return seed._state if isinstance(seed, Stream | Distributions) else [to_seed(seed), 0, 0]


class Generator(Distributions):
    """NumPy's generator, with streams of Fusewire's own. One of NumPy's bit generators only gives it a seed."""

    __module__ = "fusewire.numpy.random"
    _is_its_attributes = True

    def __init__(self, bit_generator: Any) -> None:
        self._state = _state_of(bit_generator)

    def __repr__(self) -> str:
        return "Generator(Philox)"

    @property
    def bit_generator(self) -> Stream:
        return Stream(self._state)

    def spawn(self, n_children: int) -> list[Generator]:
        """Independent generators, which are others on each call."""
        seed, first = self._state[0] % 2**64, self._state[2]
        numbers = range(first, first + operator.index(n_children))
        self._state[2] = first + len(numbers)
        sequences = (numpy.random.SeedSequence(int(seed), spawn_key=(number,)) for number in numbers)
        return [Generator(Stream([hashed_seed(sequence), 0, 0])) for sequence in sequences]

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._uniform(low, high, size, may_fall=False)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike = None,
        size: Size = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
    ) -> Any:
        """From `low` up to but not including `high`, or from 0 up to `low`."""
        return _choices.integers(self._state, low, high, size, dtype, endpoint)

    def choice(
        self,
        a: ArrayLike,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Items of `a`, or integers under it. Their order is random whatever `shuffle` says."""
        return _choices.choice(self._state, a, size, replace, p, axis)

    def permutation(self, x: ArrayLike, axis: int = 0) -> Any:
        return _choices.permutation(self._state, x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        _choices.shuffle(self._state, x, axis)

    def permuted(self, x: ArrayLike, *, axis: int | None = None, out: Out = None) -> Any:
        """Each line along the axis in an order of its own."""
        mixed: Array = _choices.permuted(self._state, to_array(x), axis)
        if out is None:
            return mixed
        with writing(out) as target:
            if target.shape != mixed.shape:
                raise ValueError(f"`out` must have the shape {mixed.shape}, not {target.shape}")
            target[...] = mixed
        return out


def default_rng(seed: Any = None) -> Generator:
    """A generator from an integer, a sequence of them or a `SeedSequence`. With none, the system gives a seed."""
    return seed if isinstance(seed, Generator) else Generator(seed)


class RandomState(Distributions):
    """NumPy's older generator. The functions of this module are the methods of one."""

    __module__ = "fusewire.numpy.random"
    _is_its_attributes = True

    def __init__(self, seed: Any = None) -> None:
        self._state = _state_of(_short(seed))

    def __repr__(self) -> str:
        return "RandomState(Philox)"

    def seed(self, seed: Any = None) -> None:
        self._state[:] = [to_seed(_short(seed)), 0, 0]

    def get_state(self, legacy: bool = True) -> dict[str, Any]:
        return Stream(self._state).state

    def set_state(self, state: dict[str, Any]) -> None:
        Stream(self._state).state = state

    def random_sample(self, size: Size = None) -> Any:
        return draw(self._state, "uniform", float, size)

    def rand(self, *args: int) -> Any:
        return (
            draw(self._state, "uniform", float, args)
            if args
            else draw_number(self._state, "uniform", float, ())
        )

    def randn(self, *args: int) -> Any:
        return (
            draw(self._state, "normal", float, args)
            if args
            else draw_number(self._state, "normal", float, ())
        )

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._uniform(low, high, size, may_fall=True)

    def randint(
        self, low: ArrayLike, high: ArrayLike = None, size: Size = None, dtype: DTypeLike = int
    ) -> Any:
        """From `low` up to but not including `high`, or from 0 up to `low`."""
        return _choices.integers(self._state, low, high, size, dtype, False)

    def random_integers(self, low: ArrayLike, high: ArrayLike = None, size: Size = None) -> Any:
        """From `low` to `high`, or from 1 to `low`."""
        first, last = (1, low) if high is None else (low, high)
        return _choices.integers(self._state, first, last, size, int, True)

    def choice(self, a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike = None) -> Any:
        if isinstance(a, Array | numpy.ndarray) and a.ndim > 1:
            raise ValueError(f"`a` must have one axis, not {a.ndim}")
        return _choices.choice(self._state, a, size, replace, p, 0)

    def permutation(self, x: ArrayLike) -> Any:
        return _choices.permutation(self._state, x, 0)

    def shuffle(self, x: Any) -> None:
        _choices.shuffle(self._state, x, 0)


def _short(seed: Any) -> Any:
    if isinstance(seed, int | numpy.integer) and not passes(lambda given: 0 <= given < 2**32, seed):
        raise ValueError(f"a seed is from 0 to 2^32 - 1, not {seed}")
    return seed
