"""Light through a ball of glass, by Maxwell's equations. It is a NumPy program but for its import.

python lens.py [--size N] [--steps N] [--output FILE]
"""

import argparse

import fusewire.numpy as np


def fdtd(n: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """A point source beside a glass lens, on Yee's grid. Returns the field, and its history at a probe."""
    courant = 0.7
    y, x = np.ogrid[:n, :n]
    permittivity = np.ones((n, n))
    permittivity[(x - 0.6 * n) ** 2 + (y - 0.5 * n) ** 2 < (0.15 * n) ** 2] = 2.25
    from_edge = np.minimum(np.minimum(x, n - 1 - x), np.minimum(y, n - 1 - y))
    damping = 1 - 0.1 * np.clip(1 - from_edge / (0.1 * n), 0, None) ** 2

    ez = np.zeros((n, n))
    hx = np.zeros((n - 1, n))
    hy = np.zeros((n, n - 1))
    probe = np.zeros(steps)
    for t in range(steps):
        hx -= courant * (ez[1:, :] - ez[:-1, :])
        hy += courant * (ez[:, 1:] - ez[:, :-1])
        curl = (hy[1:-1, 1:] - hy[1:-1, :-1]) - (hx[1:, 1:-1] - hx[:-1, 1:-1])
        ez[1:-1, 1:-1] += courant / permittivity[1:-1, 1:-1] * curl
        ez[n // 2, n // 4] += np.sin(2 * np.pi * t / 30) * (1 - np.exp(-t / 20))
        ez *= damping
        probe[t] = ez[n // 2, n // 4 + 3]
    return ez, probe


def main() -> None:
    import matplotlib.pyplot as plt

    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=600)
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--output", default="lens.png")
    options = parser.parse_args()

    field, probe = fdtd(options.size, options.steps)
    limit = float(np.percentile(np.abs(field), 99.5))
    figure, (picture, history) = plt.subplots(2, figsize=(7, 8), height_ratios=[4, 1], layout="constrained")
    figure.colorbar(picture.imshow(field, cmap="RdBu_r", vmin=-limit, vmax=limit))
    picture.set_title(f"Electric field after {options.steps} steps")
    history.plot(probe[:300])
    history.set(xlabel="step", ylabel="field near the source")
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
