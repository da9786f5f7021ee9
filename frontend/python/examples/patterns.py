"""Patterns that two reacting chemicals grow. It is a NumPy program but for its import.

python patterns.py [--size N] [--steps N] [--output FILE]
"""

import argparse

import fusewire.numpy as np


def reaction_diffusion(n: int, steps: int) -> np.ndarray:
    """The Gray-Scott model, grown from a few seeds. Returns the concentration of the second species."""
    du, dv, feed, kill = 0.16, 0.08, 0.035, 0.06
    u = np.ones((n + 2, n + 2))
    v = np.zeros((n + 2, n + 2))
    for row, column in ((n // 2, n // 2), (n // 4, n // 3), (2 * n // 3, n // 5), (n // 3, 3 * n // 4)):
        u[row : row + 8, column : column + 12] = 0.5
        v[row : row + 8, column : column + 12] = 0.25

    def laplacian(z: np.ndarray) -> np.ndarray:
        z[0, :], z[-1, :] = z[-2, :], z[1, :]
        z[:, 0], z[:, -1] = z[:, -2], z[:, 1]
        return np.asarray(z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[1:-1, 1:-1])

    inner_u, inner_v = u[1:-1, 1:-1], v[1:-1, 1:-1]
    for _ in range(steps):
        lu, lv = laplacian(u), laplacian(v)
        reaction = inner_u * inner_v * inner_v
        inner_u += du * lu - reaction + feed * (1 - inner_u)
        inner_v += dv * lv + reaction - (feed + kill) * inner_v
    return inner_v


def main() -> None:
    import matplotlib.pyplot as plt

    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=300)
    parser.add_argument("--steps", type=int, default=10000)
    parser.add_argument("--output", default="patterns.png")
    options = parser.parse_args()

    concentration = reaction_diffusion(options.size, options.steps)
    figure, axes = plt.subplots(figsize=(7, 6), layout="constrained")
    figure.colorbar(axes.imshow(concentration, cmap="magma"))
    axes.set_title(f"Concentration after {options.steps} steps")
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
