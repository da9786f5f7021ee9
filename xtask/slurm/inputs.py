"""Writes the module and the grid that the manual's batch script runs."""

import fusewire as fw
import numpy


def heat(t: fw.Array) -> fw.Array:
    for _ in range(5):
        t = (fw.roll(t, 1, axis=0) + t + fw.roll(t, -1, axis=0)) / 3
    return t


grid = numpy.random.default_rng(1).random((501, 300), dtype=numpy.float32)
numpy.save("grid.npy", grid)
fw.save("heat.fwm", {"heat": (heat, fw.asarray(grid))})
