"""Recovers the speed of sound in a body from waves that cross it, by differentiating the solver.

python tomography.py [--size N] [--steps N] [--rounds N] [--output FILE]
"""

import argparse

import fusewire as fw

SHOTS, RECEIVERS = 8, 48
# Speeds are in cells for each step. Above 0.7 the solver is unstable.
WATER, SLOWEST, FASTEST = 0.5, 0.4, 0.6


def distance(n: int, row: float, column: float) -> fw.Array:
    """From each cell to a point, in a square whose sides go from -1 to 1."""
    side = fw.linspace(-1, 1, n, dtype=fw.float32)
    return fw.hypot(side[:, None] - row, side - column)


def body(n: int) -> fw.Array:
    speed = fw.full((n, n), WATER, dtype=fw.float32)
    speed[distance(n, 0, 0) < 0.52] = 0.51
    speed[distance(n, -0.2, -0.18) < 0.17] = 0.54
    speed[distance(n, -0.15, 0.24) < 0.1] = 0.47
    speed[int(0.6 * n) : int(0.66 * n), int(0.38 * n) : int(0.64 * n)] = 0.475
    return speed


def ring(n: int, count: int) -> tuple[fw.Array, fw.Array]:
    """The rows and columns of points around the body."""
    angle = fw.arange(count, dtype=fw.float32) * (2 * fw.pi / count)
    row, column = (fw.astype(n / 2 + 0.36 * n * part(angle), fw.int32) for part in (fw.sin, fw.cos))
    return row, column


def shoot(speed: fw.Array, row: fw.Array, column: fw.Array, steps: int) -> fw.Array:
    """What each receiver hears at each step, after a pulse from one cell."""
    n = speed.shape[0]
    receivers = ring(n, RECEIVERS)
    phase = fw.arange(steps, dtype=fw.float32) * (12 / n) - 3
    pulse = (1 - 2 * phase**2) * fw.exp(-(phase**2))
    # Waves fade outside the ring, so that the walls give little echo.
    damping = 1 - fw.clip(distance(n, 0, 0) - 0.76, 0, 0.3) ** 2

    def step(i: fw.Array, state: tuple[fw.Array, ...]) -> tuple[fw.Array, ...]:
        before, u, traces = state
        around = fw.shift(u, (-1, 0)) + fw.shift(u, (1, 0)) + fw.shift(u, (0, -1)) + fw.shift(u, (0, 1))
        after = u + damping * (u - before) + speed**2 * (around - 4 * u)
        after[row, column] += pulse[i]
        traces[i] = after[receivers]
        return u, after, traces

    still = fw.zeros_like(speed)
    traces: fw.Array = fw.iterate(
        steps, (still, still, fw.zeros((steps, RECEIVERS), dtype=fw.float32)), step
    )[2]
    return traces


def survey(speed: fw.Array, steps: int) -> fw.Array:
    """The traces of every shot."""
    traces: fw.Array = fw.vmap(lambda row, column: shoot(speed, row, column, steps))(
        *ring(speed.shape[0], SHOTS)
    )
    return traces


def invert(n: int, heard: fw.Array, rounds: int) -> tuple[fw.Array, list[float]]:
    """Full-waveform inversion, from plain water. Returns the speeds, and the misfit before each round."""

    def misfit(speed: fw.Array) -> fw.Array:
        return fw.sum((survey(speed, heard.shape[1]) - heard) ** 2)

    @fw.jit
    def improve(speed: fw.Array, momentum: fw.Array, scale: fw.Array) -> tuple[fw.Array, ...]:
        error, slope = fw.value_and_grad(misfit)(speed)
        slope = fw.where(distance(n, 0, 0) < 0.62, slope, 0)
        # Steps are measured against the steepest slope so far, so they shrink as the fit improves.
        scale = fw.maximum(scale, fw.max(abs(slope)))
        momentum = 0.8 * momentum + slope / scale
        return fw.clip(speed - 0.01 * momentum, SLOWEST, FASTEST), momentum, scale, error

    speed, errors = fw.full((n, n), WATER, dtype=fw.float32), []
    momentum, scale = fw.zeros_like(speed), fw.asarray(1e-30, dtype=fw.float32)
    for _ in range(rounds):
        speed, momentum, scale, error = improve(speed, momentum, scale)
        errors.append(float(error))
    return speed, errors


def main() -> None:
    import matplotlib.pyplot as plt

    parser = argparse.ArgumentParser()
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--steps", type=int, default=240)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--output", default="tomography.png")
    options = parser.parse_args()

    truth = body(options.size)
    found, errors = invert(options.size, survey(truth, options.steps), options.rounds)
    figure, axes = plt.subplot_mosaic("ab;cc", figsize=(10, 6.5), height_ratios=[3, 1], layout="constrained")
    for key, speed, title in (("a", truth, "True speed"), ("b", found, f"After {options.rounds} rounds")):
        picture = axes[key].imshow(speed, cmap="RdBu_r", vmin=WATER - 0.045, vmax=WATER + 0.045)
        axes[key].plot(*ring(options.size, RECEIVERS)[::-1], "k.", *ring(options.size, SHOTS)[::-1], "k*")
        axes[key].set_title(title)
    figure.colorbar(picture)
    axes["c"].semilogy(errors)
    axes["c"].set(xlabel="round", ylabel="misfit of the traces")
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
