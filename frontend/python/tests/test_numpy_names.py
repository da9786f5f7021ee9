"""Which names `fusewire.numpy` has. Run as a program, this writes docs/numpy-coverage.md."""

import inspect
import re
from pathlib import Path

import fusewire as fw
import fusewire.numpy as fnp
import numpy
import pytest
from checks import run_script

TESTS = Path(__file__).parent
PAGE = TESTS.parents[2] / "docs/numpy-coverage.md"

# The names that `jax.numpy` has from NumPy, and we lack.
LEFT_OUT = {
    "frompyfunc": "NumPy's gives arrays of Python objects. `vectorize` gives numbers",
}
# Each of NumPy's namespaces, and ours.
NAMESPACES = {
    "numpy": (numpy, fnp),
    "numpy.linalg": (numpy.linalg, fnp.linalg),
    "numpy.fft": (numpy.fft, fnp.fft),
    "numpy.random": (numpy.random, fnp.random),
    "numpy.random.Generator": (numpy.random.Generator, fnp.random.Generator),
    "numpy.lib.stride_tricks": (numpy.lib.stride_tricks, fnp.lib.stride_tricks),
    "numpy.ndarray": (numpy.ndarray, fw.Array),
}
# These depend on the platform.
IGNORED = {"complex192", "complex256", "float96", "float128", "test"}


def public(namespace):
    names = getattr(namespace, "__all__", None) or dir(namespace)
    return sorted(
        {name for name in names if not name.startswith("_")} - IGNORED, key=lambda name: (name.lower(), name)
    )


def kinds(theirs, ours):
    """The names that are Fusewire's, that are NumPy's own, and that are absent."""
    present = [name for name in public(theirs) if hasattr(ours, name)]
    shared = [name for name in present if getattr(ours, name) is getattr(theirs, name)]
    return (
        [name for name in present if name not in shared],
        shared,
        [n for n in public(theirs) if n not in present],
    )


def coverage():
    version = ".".join(numpy.__version__.split(".")[:2])
    lines = [
        "# What `fusewire.numpy` covers",
        "",
        f"Every public name of NumPy {version}. [NumPy programs](numpy.md) has the differences in behaviour.",
        "`python frontend/python/tests/test_numpy_names.py` writes this page.",
        "",
        "| Namespace | Fusewire's | NumPy's own | Absent |",
        "|---|---|---|---|",
    ]
    tables = {title: kinds(*pair) for title, pair in NAMESPACES.items()}
    lines += [
        f"| `{title}` | {' | '.join(str(len(names)) for names in table)} |" for title, table in tables.items()
    ]
    lines += [
        "",
        "Of the names that `jax.numpy` takes from NumPy, these are absent.",
        "",
        "| Name | Reason |",
        "|---|---|",
    ]
    lines += [f"| `{name}` | {reason} |" for name, reason in LEFT_OUT.items()]
    for title, table in tables.items():
        lines += ["", f"## `{title}`", "", "| Kind | Names |", "|---|---|"]
        rows = zip(("Fusewire's", "NumPy's own", "Absent"), table, strict=True)
        lines += [f"| {kind} | {', '.join(f'`{name}`' for name in names)} |" for kind, names in rows if names]
    return "\n".join(lines) + "\n"


def has(namespace, path):
    first, _, rest = path.partition(".")
    return hasattr(namespace, first) and (not rest or has(getattr(namespace, first), rest))


def test_the_names_of_jax_are_here():
    names = (TESTS / "jax_names.txt").read_text("utf-8").partition("\n")[2].split()
    assert len(names) > 400 and len(LEFT_OUT) <= 20
    assert {name for name in names if not has(fnp, name)} == set(LEFT_OUT)


def test_the_coverage_page_is_current():
    if f"numpy=={numpy.__version__}" not in (TESTS / "requirements.txt").read_text("utf-8"):
        pytest.skip("the page is for the NumPy that the tests pin")
    assert PAGE.read_text("utf-8") == coverage(), f"run {Path(__file__).name} to write it again"


def functions():
    for title in ("numpy", "numpy.linalg", "numpy.fft"):
        theirs, ours = NAMESPACES[title]
        for name in kinds(theirs, ours)[0]:
            if inspect.isfunction(getattr(ours, name)):
                yield name, getattr(theirs, name), getattr(ours, name)


def test_every_function_is_documented_and_tested():
    texts = "".join(path.read_text("utf-8") for path in TESTS.glob("*numpy_*.py"))
    words = set(re.findall(r"\w+", texts))
    tested = {ours for name, _, ours in functions() if name in words}
    assert [name for name, _, ours in functions() if not ours.__doc__ or ours not in tested] == []


def positional(function):
    """The names of the parameters that go by position. One that cannot go by name has none."""
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name if p.kind == p.POSITIONAL_OR_KEYWORD else None
        for p in parameters
        if p.kind <= p.POSITIONAL_OR_KEYWORD
    ]


def test_parameters_have_numpys_names_and_order():
    wrong = []
    for name, theirs, ours in functions():
        if isinstance(theirs, numpy.ufunc) or "args" in inspect.signature(ours).parameters:
            continue
        try:
            wanted, own = positional(theirs), positional(ours)
        except ValueError:
            continue
        if len(own) < len(wanted) or any(a not in (None, b) for a, b in zip(wanted, own, strict=False)):
            wrong.append((name, wanted, own))
    assert wrong == []


@pytest.mark.parametrize(("namespace", "name"), [(fnp, "matrix"), (fnp, "polynomial"), (fnp.lib, "scimath")])
def test_an_absent_name_says_how_to_go_through_numpy(namespace, name):
    with pytest.raises(AttributeError, match=rf"no attribute '{name}'.*use `numpy[.\w]*\.{name}`"):
        getattr(namespace, name)
    with pytest.raises(AttributeError, match="no attribute 'nothing'$"):
        _ = namespace.nothing


def test_importing_leaves_the_slow_parts_for_later():
    run_script(
        """
        import sys
        import numpy
        before = set(sys.modules)
        import fusewire.numpy as np
        added = set(sys.modules) - before
        slow = {"logging", "hashlib", "pathlib", "fusewire._jit", "fusewire.linalg", "fusewire.numpy.random"}
        assert not added & slow, added & slow
        import fusewire as fw
        calls = fw.jit(lambda x: np.fft.fft(x).real)
        assert calls(np.ones(2)).tolist() == [2, 0]
        from fusewire.numpy import *
        assert linalg.norm(array([3, 4])) == 5 and random.rand(2).shape == (2,)
        """
    )


if __name__ == "__main__":
    PAGE.write_text(coverage(), "utf-8")
