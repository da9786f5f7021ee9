"""Electromagnetic, quantum and seismic waves."""

import numpy as np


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
