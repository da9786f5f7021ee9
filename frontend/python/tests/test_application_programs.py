"""The benchmark tables `applications`, `fresh` and `operations`, at their small sizes."""

import importlib
import logging
from pathlib import Path

import numpy
import pytest

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[3] / "benches/peers")
    applications, fresh, operations, engines, rows, trials = map(
        importlib.import_module,
        ["applications", "fresh", "operations", "harness.engines", "harness.rows", "harness.trials"],
    )

# At the small size, the products of one type are all the same.
OPERATIONS = {
    f"product_{row.dtype}": row for row in (operations.PRODUCTS | operations.HALF_PRODUCTS).values()
}
ROWS = applications.ROWS | fresh.ROWS | OPERATIONS | operations.OTHERS


@pytest.mark.parametrize("name", ROWS)
def test_a_row_gives_numpys_results_and_keeps_its_inputs(name, device, caplog):
    row = ROWS[name]
    hosts = row.hosts("small")
    with caplog.at_level(logging.INFO, "fusewire"):
        ours = row.trial(engines.Fusewire(device), hosts)
    assert not caplog.messages, "the call must be compiled as a whole"
    wanted = row.trial(engines.NumPy(), hosts).fetched()
    assert trials.difference(ours.fetched(), wanted) <= rows.TOLERANCES[row.dtype] / 10
    assert all(map(numpy.array_equal, ours.arguments, hosts))
    assert row.flops(*row.cpu) <= row.flops(*row.gpu)


def test_devices_share_one_timing_of_the_peers(capsys):
    applications.TABLE.print(["cpu", "reference"], 1, 0, ["correlations"], ["numpy"])
    _, _, headings, _, first, second, mean, *_ = (
        [cell.strip() for cell in line.split("|")] for line in capsys.readouterr().out.splitlines()
    )
    assert [line[1:3] for line in (first, second, mean)] == [
        ["correlations", "cpu"],
        ["correlations", "reference"],
        ["geometric mean", "cpu"],
    ]
    peer, ratio = headings.index("numpy ms"), headings.index("speed-up")
    assert first[peer] == second[peer] and first[ratio] == mean[ratio]


@pytest.mark.parametrize(
    "spoil",
    [lambda x: x * 1.01, lambda x: x * numpy.nan, lambda x: x[None], lambda x: x.astype("float64")],
    ids=["values", "nan", "shape", "type"],
)
def test_a_wrong_result_fails_the_table(spoil):
    row = operations.OTHERS["power"]._replace(program=lambda on, x: x + 1 if on.xp is numpy else spoil(x + 1))
    with pytest.raises(SystemExit, match="wrong on cpu: its results differ"):
        operations.TABLE._replace(rows={"wrong": row}).print(["cpu"], 1, 0, peer_names=[])
