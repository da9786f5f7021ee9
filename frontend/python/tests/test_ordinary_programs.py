"""Runs the programs of the benchmark table `numpy` at small sizes, with only their import changed."""

import runpy
import sys
from pathlib import Path

import fusewire as fw
import pytest

ROOT = Path(__file__).parents[3]
TABLE = runpy.run_path(str(ROOT / "benches/peers/unchanged.py"))
PROGRAMS = {program.name: program for program in TABLE["PROGRAMS"]}
EXAMPLES = sorted((ROOT / "frontend/python/examples").glob("*.py"))


def compare(name, device):
    program = PROGRAMS[name]
    given = TABLE["inputs"](program, program.small)
    _, wanted = TABLE["run"](program, "numpy", given)
    with fw.default_device(device):
        _, got = TABLE["run"](program, "fusewire.numpy", given)
    TABLE["check"](program, program.small, got, wanted)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, device):
    compare(name, device)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_with_lazy_arrays(name, deferred):
    compare(name, "cpu")


@pytest.mark.parametrize("name", ["black_scholes", "life"])
def test_program_on_a_gpu(name, gpu):
    compare(name, gpu)


def test_the_table_is_printed(capsys):
    TABLE["print_table"]("cpu", 1, 0.5, ["life", "binomial_tree"])
    *_, everything, large = capsys.readouterr().out.splitlines()
    assert "geometric mean of 2" in everything and "geometric mean of 1" in large


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path))
    monkeypatch.setenv("MPLBACKEND", "agg")
    import matplotlib.pyplot as plt

    output = tmp_path / "picture.png"
    monkeypatch.setattr(sys, "argv", [example.name, "--size=24", "--steps=20", f"--output={output}"])
    runpy.run_path(str(example), run_name="__main__")
    field = plt.gcf().axes[0].images[0].get_array()
    assert len(field) == 24 and field.std() > 0 and plt.imread(output).std() > 0
    plt.close()
