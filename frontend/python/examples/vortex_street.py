"""Vortices shed by a cylinder. It is a NumPy program but for its import.

python vortex_street.py [--size N] [--steps N] [--output FILE]
"""

import argparse

import fusewire.numpy as np


def lattice_boltzmann(ny: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Flow past a cylinder on a D2Q9 lattice. Returns the density and the vorticity."""
    nx = 4 * ny
    inflow, tau = 0.1, 0.56
    cxs = np.array([0, 0, 1, 1, 1, 0, -1, -1, -1])
    cys = np.array([0, 1, 1, 0, -1, -1, -1, 0, 1])
    weights = np.array([4 / 9, 1 / 9, 1 / 36, 1 / 9, 1 / 36, 1 / 9, 1 / 36, 1 / 9, 1 / 36])
    opposite = [0, 5, 6, 7, 8, 1, 2, 3, 4]

    x, y = np.meshgrid(np.arange(nx), np.arange(ny))
    cylinder = (x - nx / 5) ** 2 + (y - ny / 2 - 1) ** 2 < (ny / 9) ** 2

    def equilibrium(rho: np.ndarray, ux: np.ndarray, uy: np.ndarray) -> np.ndarray:
        feq = np.zeros((9, ny, nx))
        usq = ux**2 + uy**2
        for i, (cx, cy, w) in enumerate(zip(cxs, cys, weights, strict=True)):
            cu = cx * ux + cy * uy
            feq[i] = rho * w * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * usq)
        return feq

    rho = np.ones((ny, nx))
    ux = np.full((ny, nx), inflow)
    uy = 0.02 * np.sin(2 * np.pi * x / nx)
    f = equilibrium(rho, ux, uy)
    inlet = f[:, :, 0].copy()

    for _ in range(steps):
        for i in range(9):
            f[i] = np.roll(f[i], (cys[i], cxs[i]), axis=(0, 1))
        f[:, :, 0] = inlet
        f[:, :, -1] = f[:, :, -2]
        bounced = f[:, cylinder][opposite]

        rho = f.sum(axis=0)
        ux = np.sum(f * cxs[:, None, None], 0) / rho
        uy = np.sum(f * cys[:, None, None], 0) / rho
        f += (equilibrium(rho, ux, uy) - f) / tau
        f[:, cylinder] = bounced

    ux[cylinder] = 0
    uy[cylinder] = 0
    return rho, np.gradient(uy, axis=1) - np.gradient(ux, axis=0)


def main() -> None:
    import matplotlib.pyplot as plt

    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=72)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--output", default="vortex_street.png")
    options = parser.parse_args()

    _, vorticity = lattice_boltzmann(options.size, options.steps)
    limit = float(np.percentile(np.abs(vorticity), 98))
    figure, axes = plt.subplots(figsize=(10, 3), layout="constrained")
    figure.colorbar(axes.imshow(vorticity, cmap="RdBu_r", vmin=-limit, vmax=limit), shrink=0.7)
    axes.set_title(f"Vorticity after {options.steps} steps")
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
