"""Spins, cells and fractals."""

import numpy as np


def ising(start: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Metropolis sweeps over a checkerboard, one for each plane of `chances`. Returns spins and magnetisation."""
    beta = 0.44
    spins = np.where(start < 0.5, -1, 1)
    i, j = np.indices(spins.shape)
    magnetisation = []
    for chance in chances:
        for colour in (0, 1):
            neighbours = (
                np.roll(spins, 1, 0) + np.roll(spins, -1, 0) + np.roll(spins, 1, 1) + np.roll(spins, -1, 1)
            )
            cost = 2 * spins * neighbours
            flip = ((i + j) % 2 == colour) & (chance < np.exp(-beta * cost))
            spins[flip] *= -1
        magnetisation.append(spins.mean())
    return spins, np.array(magnetisation)


def mandelbrot(n: int, limit: int) -> np.ndarray:
    """How many steps each point takes to escape, iterating only those that have not."""
    y, x = np.ogrid[-1.25 : 1.25 : n * 1j, -2.1 : 0.7 : n * 1j]
    c = x + 1j * y
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=int)
    alive = np.full(c.shape, True)
    for i in range(limit):
        z[alive] = z[alive] ** 2 + c[alive]
        alive[np.abs(z) > 2] = False
        counts[alive] = i + 1
    return counts


def life(steps: int, start: np.ndarray) -> tuple[np.ndarray, int]:
    """Conway's game on a torus. Returns the board and its population."""
    board = (start < 0.3).astype(np.uint8)
    for _ in range(steps):
        neighbours = sum(
            np.roll(np.roll(board, i, 0), j, 1) for i in (-1, 0, 1) for j in (-1, 0, 1) if (i, j) != (0, 0)
        )
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)
    return board, int(np.count_nonzero(board))
