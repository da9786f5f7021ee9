"""Quantum and seismic waves."""

import numpy as np


def split_step(n: int, steps: int) -> tuple[np.ndarray, float]:
    """A wave packet meets a barrier. Returns the density, and the share that has passed."""
    dt = 0.005
    x = np.linspace(-40, 40, n, endpoint=False)
    k = 2 * np.pi * np.fft.fftfreq(n, d=80 / n)
    potential = 8.0 * (np.abs(x) < 0.45)
    psi = np.exp(-((x + 4) ** 2) / 4 + 4j * x)
    psi /= np.sqrt(np.trapezoid(np.abs(psi) ** 2, x))

    half_kick = np.exp(-0.5j * potential * dt)
    drift = np.exp(-0.5j * k**2 * dt)
    for _ in range(steps):
        psi *= half_kick
        psi = np.fft.ifft(drift * np.fft.fft(psi))
        psi *= half_kick
    density = (psi * psi.conj()).real
    return density, float(np.trapezoid(density[x > 0], x[x > 0]))


def seismic(n: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """A Ricker pulse in layered rock, in three dimensions and single precision. Returns the field and traces."""
    dx, dt, frequency = 10.0, 1e-3, 60.0
    velocity = np.full((n, n, n), 1500.0, dtype=np.float32)
    velocity[n // 2 :] = 2500.0
    c2 = (velocity * dt / dx) ** 2
    a = (np.pi * frequency * (np.arange(steps) * dt - 1 / frequency)) ** 2
    wavelet = (1 - 2 * a) * np.exp(-a)

    previous = np.zeros((n, n, n), np.float32)
    current = np.zeros_like(previous)
    inner = np.s_[1:-1, 1:-1, 1:-1]
    traces = []
    for t in range(steps):
        laplacian = (
            current[2:, 1:-1, 1:-1]
            + current[:-2, 1:-1, 1:-1]
            + current[1:-1, 2:, 1:-1]
            + current[1:-1, :-2, 1:-1]
            + current[1:-1, 1:-1, 2:]
            + current[1:-1, 1:-1, :-2]
            - 6 * current[inner]
        )
        previous[inner] = 2 * current[inner] - previous[inner] + c2[inner] * laplacian
        previous[4, n // 2, n // 2] += wavelet[t]
        previous, current = current, previous
        traces.append(current[2, n // 2, :].copy())
    return current, np.array(traces)
