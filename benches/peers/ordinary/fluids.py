"""Fluid dynamics."""

import numpy as np


def shallow_water(n: int, steps: int) -> tuple[np.ndarray, float]:
    """A drop in a square basin, on a staggered grid with upwind fluxes. Returns the surface and its volume."""
    g, depth, length = 9.81, 100.0, 1e6
    dx = length / (n - 1)
    dt = 0.1 * dx / np.sqrt(g * depth)
    x, y = np.meshgrid(np.linspace(-0.5, 0.5, n), np.linspace(-0.5, 0.5, n), indexing="ij")
    eta = np.exp(-((x - 0.1) ** 2 + (y + 0.2) ** 2) / (2 * 0.05**2))
    u = np.zeros((n + 1, n))
    v = np.zeros((n, n + 1))
    flux_x = np.zeros_like(u)
    flux_y = np.zeros_like(v)

    for _ in range(steps):
        u[1:-1, :] -= g * dt / dx * (eta[1:, :] - eta[:-1, :])
        v[:, 1:-1] -= g * dt / dx * (eta[:, 1:] - eta[:, :-1])
        flux_x[1:-1, :] = u[1:-1, :] * (depth + np.where(u[1:-1, :] > 0, eta[:-1, :], eta[1:, :]))
        flux_y[:, 1:-1] = v[:, 1:-1] * (depth + np.where(v[:, 1:-1] > 0, eta[:, :-1], eta[:, 1:]))
        eta -= dt / dx * (np.diff(flux_x, axis=0) + np.diff(flux_y, axis=1))
    return eta, float(eta.sum() * dx**2)


def cavity_flow(n: int, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lid-driven cavity, by projection with Jacobi sweeps for the pressure."""
    rho, nu = 1.0, 0.1
    h = 2 / (n - 1)
    dt = 0.1 * h**2 / nu
    u = np.zeros((n, n))
    v = np.zeros((n, n))
    p = np.zeros((n, n))
    b = np.zeros((n, n))

    for _ in range(steps):
        un = u.copy()
        vn = v.copy()
        dudx = (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * h)
        dudy = (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * h)
        dvdx = (v[1:-1, 2:] - v[1:-1, :-2]) / (2 * h)
        dvdy = (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * h)
        b[1:-1, 1:-1] = rho * ((dudx + dvdy) / dt - dudx**2 - 2 * dudy * dvdx - dvdy**2)

        for _ in range(50):
            pn = p.copy()
            p[1:-1, 1:-1] = (
                pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1] - h**2 * b[1:-1, 1:-1]
            ) / 4
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0

        u[1:-1, 1:-1] = (
            un[1:-1, 1:-1]
            - un[1:-1, 1:-1] * dt / h * (un[1:-1, 1:-1] - un[1:-1, :-2])
            - vn[1:-1, 1:-1] * dt / h * (un[1:-1, 1:-1] - un[:-2, 1:-1])
            - dt / (2 * rho * h) * (p[1:-1, 2:] - p[1:-1, :-2])
            + nu
            * dt
            / h**2
            * (un[1:-1, 2:] + un[1:-1, :-2] + un[2:, 1:-1] + un[:-2, 1:-1] - 4 * un[1:-1, 1:-1])
        )
        v[1:-1, 1:-1] = (
            vn[1:-1, 1:-1]
            - un[1:-1, 1:-1] * dt / h * (vn[1:-1, 1:-1] - vn[1:-1, :-2])
            - vn[1:-1, 1:-1] * dt / h * (vn[1:-1, 1:-1] - vn[:-2, 1:-1])
            - dt / (2 * rho * h) * (p[2:, 1:-1] - p[:-2, 1:-1])
            + nu
            * dt
            / h**2
            * (vn[1:-1, 2:] + vn[1:-1, :-2] + vn[2:, 1:-1] + vn[:-2, 1:-1] - 4 * vn[1:-1, 1:-1])
        )
        u[0, :] = u[:, 0] = u[:, -1] = 0
        u[-1, :] = 1
        v[0, :] = v[-1, :] = v[:, 0] = v[:, -1] = 0
    return u, v, p


def spectral_vorticity(n: int, steps: int) -> np.ndarray:
    """A double shear layer in a periodic box, by a dealiased pseudo-spectral method."""
    nu, dt = 1e-3, 0.5 / n
    x, y = np.mgrid[0:n, 0:n] * (2 * np.pi / n)
    w = np.exp(-20 * (y - np.pi / 2) ** 2) - np.exp(-20 * (y - 3 * np.pi / 2) ** 2) + 0.05 * np.cos(x)
    kx = np.fft.fftfreq(n, 1 / n)[:, np.newaxis]
    ky = np.fft.rfftfreq(n, 1 / n)[np.newaxis, :]
    k2 = kx**2 + ky**2
    inverse_k2 = np.zeros_like(k2)
    inverse_k2[k2 != 0] = 1.0 / k2[k2 != 0]
    dealias = (np.abs(kx) < n / 3) & (np.abs(ky) < n / 3)

    w_hat = np.fft.rfft2(w)
    for _ in range(steps):
        psi_hat = w_hat * inverse_k2
        u = np.fft.irfft2(1j * ky * psi_hat)
        v = np.fft.irfft2(-1j * kx * psi_hat)
        wx = np.fft.irfft2(1j * kx * w_hat)
        wy = np.fft.irfft2(1j * ky * w_hat)
        advection = np.fft.rfft2(u * wx + v * wy) * dealias
        w_hat = ((1 - 0.5 * dt * nu * k2) * w_hat - dt * advection) / (1 + 0.5 * dt * nu * k2)
    return np.fft.irfft2(w_hat)


def shock_tube(n: int) -> tuple[np.ndarray, int]:
    """Sod's problem, with Rusanov fluxes and a step chosen by the fastest wave."""
    gamma, dx = 1.4, 1 / n
    x = (np.arange(n) + 0.5) * dx
    state = np.vstack([np.where(x < 0.5, 1.0, 0.125), np.zeros(n), np.where(x < 0.5, 1.0, 0.1) / (gamma - 1)])
    t, steps = 0.0, 0
    while t < 0.2:
        q = np.pad(state, ((0, 0), (1, 1)), mode="edge")
        rho, momentum, energy = q
        u = momentum / rho
        p = (gamma - 1) * (energy - 0.5 * rho * u**2)
        speed = np.abs(u) + np.sqrt(gamma * p / rho)
        dt = min(0.8 * dx / speed.max(), 0.2 - t)
        f = np.array([momentum, momentum * u + p, (energy + p) * u])
        flux = 0.5 * (f[:, 1:] + f[:, :-1]) - 0.5 * np.maximum(speed[1:], speed[:-1]) * (q[:, 1:] - q[:, :-1])
        state -= dt / dx * (flux[:, 1:] - flux[:, :-1])
        t += dt
        steps += 1
    return state, steps
