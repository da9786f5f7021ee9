"""Runs a function on twins until its parameters are known, and gives the script."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from .._array import Array
from .._core import Function, Value
from .._devices import Device, chosen_default
from .._history import evaluate, tracing
from .._looks import StandInError, looks
from .inputs import Changes, Inputs, Role, example, is_parameter
from .outcome import Formulas, Outcome
from .script import Run, Script, Source, Untraceable
from .world import World

# Two are usual. A number that Python computes takes one more, as does an array that must be known to be reached twice.
MAX_ATTEMPTS = 8


class Traced(NamedTuple):
    run: Run
    # Why the script runs the function as it is, if it does.
    refusal: str | None = None
    # Otherwise what it calls, on which device, and with what parameters it was traced.
    call: tuple[Function, Device, list[Any]] | None = None


def _any_overlap(targets: list[Array], arrays: list[Array]) -> bool:
    return any(target is not x and target._may_overlap(x) for target in targets for x in arrays)


class Attempt:
    """One run on twins. `foreseen` has the value of each parameter, by its path."""

    def __init__(self, script: Script, foreseen: dict[object, Any], changes: Changes, shares: bool) -> None:
        self.script, self.inputs = script, Inputs(script, foreseen, changes)
        self.world = World(script, self.inputs, shares)
        self.outcome: Outcome | None = None
        self.formulas: Formulas | None = None
        self.has_begun = False

    def run(self) -> Function:
        inputs = self.inputs
        evaluate([x for x in inputs.foreseen.values() if type(x) is Array])
        with tracing(is_function=True):
            return Function([example(x, inputs.device) for x in inputs.foreseen.values()], self._body)

    def _body(self, forms: list[Any]) -> list[Value]:
        script, world, looks_before = self.script, self.world, looks.count
        self.inputs.start(forms)
        self.has_begun, looks.class_of_array = True, False
        args, kwargs = arguments(script)
        given = [world.enter(source, Role.ARGUMENT) for source in args]
        named = {name: world.enter(source, Role.ARGUMENT) for name, source in kwargs.items()}
        returned = world.enter(script.function, Role.CAPTURED)(*given, **named)
        if looks.count != looks_before or self.inputs.observations.has_failed:
            script.refuse(
                "it prints a stand-in, awaits an error that comes of one, or uses Fusewire's own state"
            )
        if world.converts and looks.class_of_array:
            script.refuse("it asks for the class of an array that may be NumPy's")
        if script.refusal:
            script.refuse(script.refusal)
        if not self.is_complete():
            return []
        self.formulas = Formulas(world)
        # These come first, since a formula for a result may be safe to compute only if they hold.
        self.formulas.require_observations()
        self.outcome = Outcome(world, self.formulas, returned)
        return self.outcome.values()

    def is_complete(self) -> bool:
        """Whether just the parameters that were used had stand-ins, and no array had two that could be told apart."""
        return self.inputs.used.keys() == self.inputs.foreseen.keys() and not self.needs_sharing()

    def _tells_arrays_apart(self) -> bool:
        return self.world.compares_identities or bool(self.inputs.assigned())

    def _arrays(self) -> list[Any]:
        """The sources of the arrays that have a twin each."""
        return [source for source, _ in self.world.arrays.values()]

    def _may_overlap(self) -> tuple[list[Source], list[Source]]:
        """The arrays that it assigns to, and all that it uses. One twin would not see a write to another."""
        targets = [source for source, _ in self.inputs.assigned() if type(source.value) is Array]
        return targets, [source for source in self._arrays() if type(source.value) is Array]

    def needs_sharing(self) -> bool:
        if self.world.compares_identities and self.world.splits_a_number:
            return True
        arrays = self._arrays()
        if self._tells_arrays_apart() and len({id(each.value) for each in arrays}) < len(arrays):
            return True
        return _any_overlap(*([each.value for each in sources] for sources in self._may_overlap()))

    def finish(self, function: Function) -> Traced:
        assert self.outcome is not None
        if self._tells_arrays_apart():
            self.script.require_distinct(self._arrays())
        targets, arrays = self._may_overlap()
        if targets and len(arrays) > 1:
            template = "not {}([" + "{}, " * len(targets) + "], [" + "{}, " * len(arrays) + "])"
            self.script.require(template, _any_overlap, *targets, *arrays)
        if self.world.compares_identities:
            self.world.require_distinct_numbers()
        self.world.require_distinct(self.outcome.has_effects)
        self.outcome.write(function)
        call = function, self.outcome.device, list(self.inputs.foreseen.values())
        return Traced(self.script.finish(self.outcome.result), call=call)

    def give_up(self, reason: str) -> Traced:
        if not self.has_begun:
            # A parameter could not be made, and there are no checks to say for which calls that is so.
            self.script.require("False")
        elif self.formulas is None and self.inputs.used.keys() >= self.inputs.foreseen.keys():
            Formulas(self.world).require_observations()
        return Traced(self.script.finish_plainly(), self.script.refusal or reason)


def arguments(script: Script) -> tuple[list[Any], dict[str, Any]]:
    """Their sources."""
    count, names = len(script.args.value), tuple(script.kwargs.value)
    script.require("len(args) == {} and " + ("tuple(kwargs) == {}" if names else "not kwargs"), count, names)
    script.require("{}.get() is {}", chosen_default, chosen_default.get())
    args = [script.read("{}[{}]", script.args, place) for place in range(count)]
    return args, {name: script.read("{}[{}]", script.kwargs, name) for name in names}


def trace(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], changes: Changes
) -> Traced:
    script = Script(function, args, kwargs)
    positional, named = arguments(script)
    given = (*positional, *named.values())
    foreseen = {
        each.path: each.value
        for each in given
        if isinstance(each.value, Array | numpy.ndarray) or is_parameter(each.value)
    }
    shares, number = False, 0
    while True:
        attempt = Attempt(Script(function, args, kwargs), foreseen, changes, shares)
        try:
            try:
                compiled, failure = attempt.run(), None
            except (Exception, Untraceable) as error:
                # Only an argument is known to be a stand-in. Any other array may be there to be looked at.
                if number == 0 and isinstance(error, StandInError) and not attempt.script.refusal:
                    raise
                # The function itself will raise it again, unless it came of a twin.
                failure = f"its trace raised {type(error).__name__}"
            if failure is None and attempt.is_complete():
                return attempt.finish(compiled)
            used = {path: source.value for path, source in attempt.inputs.used.items()}
            if (failure and used.keys() <= foreseen.keys()) or number == MAX_ATTEMPTS - 1:
                return attempt.give_up(failure or "it reads other things each time that it is traced")
            shares |= attempt.needs_sharing()
            foreseen, number = {**foreseen, **used} if failure else used, number + 1
        finally:
            attempt.world.close()
