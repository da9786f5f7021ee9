"""Writes the Python function that stands for a trace.

Its text is made only of this package's templates and of numbered names. The program's names and values are constants
in its namespace.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from .purity import same

# What a script gives for a call that it does not serve.
MISS: Any = object()
# What a read gives for a name or a key that is not there.
ABSENT: Any = object()
# A function that reads more than this is quicker to run than to check.
MAX_READS = 20_000

Run = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]


class Untraceable(BaseException):
    """The function has to be run as it is. It is no `Exception`, so that the function does not catch it."""


class Source:
    """Where a value is found: a variable of the script, and a path that is the same in each trace."""

    __slots__ = ("name", "path", "value")

    def __init__(self, name: str, path: object, value: Any) -> None:
        self.name, self.path, self.value = name, path, value


@functools.cache
def _reader(template: str, operands: int) -> Callable[..., Any]:
    names = [f"v{place}" for place in range(operands)]
    reader: Callable[..., Any] = eval(f"lambda {', '.join(names)}: {template.format(*names)}", {})
    return reader


class Script:
    """A template has a pair of braces for each operand, which is a `Source` or else a constant."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        given = {"function": function, "args": args, "kwargs": kwargs}
        self._sources: dict[object, Source] = {name: Source(name, name, x) for name, x in given.items()}
        self.function, self.args, self.kwargs = self._sources.values()
        self._namespace: dict[str, Any] = {"MISS": MISS}
        self._variables = 0
        # The checks change nothing, and if one fails or raises, the script does not serve the call.
        self._checks: dict[str, None] = {}
        self._actions: list[str] = []
        # Why the function is untraceable. It is kept, since the function may catch even a `BaseException`.
        self.refusal: str | None = None

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise Untraceable(reason)

    def _name(self, operand: Any) -> str:
        if type(operand) is Source:
            return operand.name
        name = f"c{id(operand)}"
        self._namespace[name] = operand
        return name

    def _text(self, template: str, operands: Iterable[Any]) -> str:
        return template.format(*map(self._name, operands))

    def variable(self) -> Source:
        self._variables += 1
        return Source(f"v{self._variables}", None, None)

    def read(self, template: str, *operands: Any) -> Source:
        """Reads something now, and on each call."""
        path = (template, *(each.path if type(each) is Source else each for each in operands))
        if path not in self._sources:
            if len(self._sources) > MAX_READS:
                self.refuse(f"it reads more than {MAX_READS} values")
            values = (each.value if type(each) is Source else each for each in operands)
            value = _reader(template, len(operands))(*values)
            source = self._sources[path] = self.compute(template, *operands)
            source.path, source.value = path, value
        return self._sources[path]

    def weakly(self, x: Any) -> Source:
        """One of the program's classes, which the script must not keep alive."""
        return self.read("{}()", weakref.ref(x))

    def compute(self, template: str, *operands: Any) -> Source:
        """Computes something among the checks."""
        source = self.variable()
        self._checks[f"{source.name} = {self._text(template, operands)}"] = None
        return source

    def require(self, template: str, *operands: Any) -> None:
        self._checks[f"if not ({self._text(template, operands)}): return MISS"] = None

    def require_same(self, source: Source, constant: Any) -> None:
        self.require("{0} is {1} or {2}({0}, {1})", source, constant, same)

    def pin(self, source: Source) -> Any:
        """The source's value, a constant, which each call must find again."""
        self.require_same(source, source.value)
        return source.value

    def require_distinct(self, sources: list[Source]) -> None:
        if len(sources) > 1:
            self.require("len({{" + "id({}), " * len(sources) + "}}) == {}", *sources, len(sources))

    def do(self, template: str, *operands: Any) -> None:
        """A statement that runs once all the checks have passed."""
        self._actions.append(self._text(template, operands))

    def make(self, template: str, *operands: Any) -> Source:
        source = self.variable()
        self.do(f"{source.name} = {template}", *operands)
        return source

    def finish(self, result: Any) -> Run:
        lines = [
            "def script(function, args, kwargs):",
            " try:",
            *(f"  {line}" for line in self._checks),
            " except Exception: return MISS",
            *(f" {line}" for line in self._actions),
            f" return {self._name(result)}",
        ]
        exec(compile("\n".join(lines), "<fusewire.jit>", "exec"), self._namespace)  # noqa: S102
        run: Run = self._namespace.pop("script")
        return run

    def finish_plainly(self) -> Run:
        """A script that runs the function itself, for calls that would go as this trace has so far."""
        self._actions.clear()
        return self.finish(self.make("function(*args, **kwargs)"))

    def close(self) -> None:
        """Lets go of the program's objects, since twins have cycles and outlive the trace."""
        for source in self._sources.values():
            source.value = None
        self._sources.clear()
